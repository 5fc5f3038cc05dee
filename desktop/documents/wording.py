"""Attachments and passages, word for word as the model gets them."""

import json
from collections.abc import Iterable, Iterator

from backends.protocol.messages import AttachmentPart, Message, TextPart
from desktop.store.attachments import StoredImage
from desktop.store.blobs import Blobs
from desktop.store.records import Passage, Sources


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


def searched(part: AttachmentPart) -> str:
    return _file(part.name, "[Too long to include. Passages from it come with each question.]")


def unavailable(part: AttachmentPart) -> str:
    return _file(part.name, "[This cannot be shown.]")


def missing(names: Iterable[str]) -> str:
    """For the person, not the model."""
    return f"Missing or damaged in the attachments folder: {', '.join(dict.fromkeys(names))}."


def scanned(part: AttachmentPart, picture: StoredImage) -> str:
    return f"{part.name}, {picture.place}:\n"


def passage(found: Passage) -> str:
    fields = {"file": found.file, "place": found.place, "under": found.heading}
    named = " ".join(f"{key}={_quoted(value)}" for key, value in fields.items() if value)
    return f"<passage {named}>\n{found.text}\n</passage>\n\n"


def with_sources(question: Message, sources: Sources | None) -> Message:
    """They stay with their question in later turns too, so those turns' cache holds."""
    if not sources:
        return question
    quoted = TextPart("".join(map(passage, sources.passages)))
    return Message(question.role, (*question.parts[:-1], quoted, *question.parts[-1:]))


def source_line(found: Passage) -> str:
    return f"{found.file}, {found.place}"


def how_searched(sources: Sources) -> str:
    way = "keyword and meaning" if sources.by_meaning else "keyword"
    return f"Searched {', '.join(sources.searched)} by {way}. The model saw only these passages:"
