"""Comparing an engine with what `record_references.py` recorded."""

import contextlib
from itertools import takewhile

import pytest

from backends.convert.writer import convert
from backends.protocol.requests import Convert
from tests.support.idefics3 import asking, outline


@contextlib.contextmanager
def converted(source, folder, quantisation):
    """The files are deleted afterwards, since pytest keeps its folders."""
    target, projector = folder / "model.gguf", folder / "mmproj.gguf"
    try:
        convert(Convert(str(source), str(target), quantisation, str(projector)), lambda _: None)
        yield target
    finally:
        target.unlink(missing_ok=True)
        projector.unlink(missing_ok=True)


def check_case(rig, case, tolerance, longest=None):
    """The prompt, the first token's best logits, and the greedy reply up to its first near tie."""
    messages, expected = asking(case["content"]), case["first_logits"]
    done = rig.ask(messages, max_tokens=1, token_probs=True).done
    assert outline(done.prompt_tokens) == case["prompt"]
    best = done.closest_call
    logits = dict(zip(map(str, best.tokens), best.logits, strict=False))
    assert {token: logits[token] for token in expected} == pytest.approx(expected, abs=tolerance)

    certain = list(takewhile(lambda margin: margin > 2 * tolerance, case["margins"][:longest]))
    if len(certain) > 1:
        tokens = case["tokens"][: len(certain)]
        done = rig.ask(messages, max_tokens=len(tokens)).done
        ends = tokens[-1] in rig.engine.vocabulary.end_tokens
        assert (done.tokens, done.finish_reason == "stop") == (tokens[: len(tokens) - ends], ends)
