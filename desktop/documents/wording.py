"""Attachments and passages, word for word as the model gets them."""

import json
from collections.abc import Iterable, Iterator, Sequence

from backends.common.units import count_text
from backends.protocol.messages import AttachmentPart, Message, TextPart
from desktop.store.attachments import StoredImage
from desktop.store.blobs import Blobs
from desktop.store.records import Coverage, Passage, Sources

NOTE_TAKER = "You take brief, exact notes on documents. You add nothing that is not in the text."


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _file(name: str, text: str) -> str:
    return f"<file name={_quoted(name)}>\n{text.rstrip()}\n</file>\n\n"


def whole(part: AttachmentPart, blobs: Blobs) -> Iterator[str]:
    contents = blobs.contents(part)
    for file in contents.files:
        text = "".join(section.text for section in blobs.sections(file))
        if part.kind != "document":
            yield _file(f"{part.name}/{file.name}", text)
        else:  # so that it does not make up what it was not given
            notes = (f"[Not included. {note}]" for note in contents.left_out)
            yield _file(part.name, "\n".join([text.rstrip(), *notes]))


def table(part: AttachmentPart, description: str) -> str:
    return _file(part.name, description)


def searched(part: AttachmentPart) -> str:
    return _file(part.name, "[Too long to include. Passages from it come with each question.]")


def unavailable(part: AttachmentPart) -> str:
    return _file(part.name, "[This cannot be shown.]")


def missing(names: Iterable[str]) -> str:
    """For the person, not the model."""
    return f"Missing or damaged in the attachments folder: {', '.join(dict.fromkeys(names))}."


def scanned(part: AttachmentPart, picture: StoredImage) -> str:
    return f"{part.name}, {picture.place}:\n"


def _tagged(tag: str, found: Passage) -> str:
    fields = {"file": found.file, "place": found.place, "under": found.heading}
    named = " ".join(f"{key}={_quoted(value)}" for key, value in fields.items() if value)
    return f"<{tag} {named}>\n{found.text}\n</{tag}>\n\n"


def passage(found: Passage) -> str:
    return _tagged("passage", found)


def notes(taken: Passage) -> str:
    return _tagged("notes", taken)


def excerpt(name: str, passages: Sequence[Passage]) -> str:
    """Passages that follow each other, of which the first may begin under a heading."""
    first = passages[0]
    under = [f"[Under: {first.heading}]"] * bool(first.heading and first.heading not in first.text)
    return _file(name, "\n\n".join([*under, *(each.text for each in passages)]))


def ask_for_notes(text: str, request: str, number: int, count: int, words: int) -> str:
    return (
        f"{text}Above is part {number} of {count} of a longer text. Someone who cannot read it "
        f"asks this about the whole:\n\n{request.strip() or 'What does it say?'}\n\n"
        f"Write notes on this part alone, in at most {words} words and in its language. Keep the "
        "facts, names, numbers and page numbers that bear on the request. Write only the notes."
    )


def ask_for_a_guess(question: str, near: Sequence[Passage]) -> str:
    headings = "\n".join(dict.fromkeys(f"- {(each.heading or each.file)[:80]}" for each in near))
    return (
        f"A document has sections such as these:\n{headings}\n\nWrite two sentences from it that "
        f"answer this question, using its technical terms.\n\n{question}"
    )


def with_sources(question: Message, sources: Sources | None) -> Message:
    """They stay with their question in later turns too, so those turns' cache holds."""
    if not sources:
        return question
    text = "".join(map(passage, sources.passages))
    if sources.coverage and sources.notes:
        share = _share(sources.coverage)
        text += f"[Notes on {share} of the attached text, in order. Answer from all of them.]\n\n"
        text += "".join(map(notes, sources.notes))
    return Message(question.role, (*question.parts[:-1], TextPart(text), *question.parts[-1:]))


def _share(coverage: Coverage) -> str:
    if coverage.parts_read == coverage.parts:
        return "all"
    percent = 100 * coverage.characters_read // max(1, coverage.characters)
    return f"{percent}%" if percent or not coverage.parts_read else "under 1%"


def source_line(found: Passage) -> str:
    return ", ".join(filter(None, [found.file, found.place]))


def by_source(sources: Sources) -> dict[str, list[Passage]]:
    """Passages from one place share a line."""
    lines: dict[str, list[Passage]] = {}
    for each in (*sources.passages, *sources.notes):
        lines.setdefault(source_line(each), []).append(each)
    return lines


def how_found(sources: Sources) -> str:
    names = ", ".join(sources.searched)
    if not (coverage := sources.coverage):
        way = "keyword and meaning" if sources.by_meaning else "keyword"
        way += ", and reranked" * sources.reranked
        return f"Searched {names} by {way}. The model saw only these passages:"
    parts = count_text(coverage.parts, "part")
    if coverage.parts_read < coverage.parts:
        parts = f"{coverage.parts_read:,} of {parts}{', evenly spread' * bool(sources.notes)}"
    answer = " The model answered from its notes on:" * bool(sources.notes)
    return f"Read {_share(coverage)} of {names}: {parts}.{answer}"
