"""Labelled questions, and how a search's passages are scored against them."""

import json
import lzma
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from desktop.store.records import Passage

TOP, BUDGET = 5, 4500  # passages, and characters in all, so that longer passages gain nothing
_ANSWER_START = 60
_DOCUMENTS_RANKED, _PASSAGES_FOR_THEM = 10, 60


class Question(NamedTuple):
    text: str
    score: Callable[[Sequence[Passage]], float]


class QuestionSet(NamedTuple):
    name: str
    folder: Path
    questions: list[Question]
    measure: str = "in the top five"
    wanted: int = TOP  # passages


def sets_in(path: Path, workplace: Path, tuning: bool) -> Iterator[QuestionSet]:
    """`path` is the PostgreSQL manual's folder, or a public set as compressed JSON."""
    if path.is_dir():
        for which in ("tuning", "tuning-literal") if tuning else ("held-out",):
            yield QuestionSet(f"PostgreSQL, {which}", path, manual_questions(which))
        return
    record, name = json.loads(lzma.decompress(path.read_bytes())), path.name.partition(".")[0]
    (folder := workplace / name).mkdir(parents=True, exist_ok=True)
    for key, text in record["documents"].items():
        if not (file := folder / f"{key}.txt").exists():
            file.write_text(text, "utf-8")
    asked: list[dict[str, Any]] = record["questions"]
    if "split" in asked[0]:
        split = "train" if tuning else "test"
        claims = [
            Question(q["text"], partial(_ndcg, q["documents"]))
            for q in asked
            if q["split"] == split
        ]
        yield QuestionSet(f"{name}, {split}", folder, claims, "nDCG@10", _PASSAGES_FOR_THEM)
    elif not tuning:  # it has no part to tune on
        spans = [Question(q["text"], _has_answer(q["documents"], q["answer"])) for q in asked]
        yield QuestionSet(name, folder, spans)


def manual_questions(which: str) -> list[Question]:
    lines = (Path(__file__).parent / "questions" / f"{which}.tsv").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return [
        Question(text, partial(_hit, pages.split("|"), pattern, " "))
        for text, pages, pattern in rows
    ]


def _has_answer(documents: list[str], answer: str) -> Callable[[Sequence[Passage]], float]:
    return partial(_hit, documents, re.escape("".join(answer[:_ANSWER_START].split())), "")


def _hit(documents: list[str], pattern: str, space: str, passages: Sequence[Passage]) -> float:
    left = BUDGET
    for each in passages[:TOP]:
        text, left = space.join(each.text[: max(0, left)].split()), left - len(each.text)
        if Path(each.file).stem in documents and re.search(pattern, text):
            return 1
    return 0


def _ndcg(documents: list[str], passages: Sequence[Passage]) -> float:
    """A document ranks where its best passage does."""
    ranked = list(dict.fromkeys(Path(each.file).stem for each in passages))[:_DOCUMENTS_RANKED]
    gain = sum(1 / math.log2(rank) for rank, each in enumerate(ranked, 2) if each in documents)
    best = min(len(set(documents)), _DOCUMENTS_RANKED)
    return gain / sum(1 / math.log2(rank) for rank in range(2, best + 2))
