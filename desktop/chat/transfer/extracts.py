"""Turns the text that another app read from a file into an attachment."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from backends.protocol.messages import AttachmentPart
from desktop.chat.transfer.builder import Extract, FoundChat
from desktop.documents.attach import from_reading
from desktop.store.attachments import LONGEST_TEXT, Reading, Section
from desktop.store.blobs import Blobs
from desktop.store.records import SavedMessage, WholeChat


def with_extracts(
    whole: WholeChat, found: FoundChat, blobs: Blobs, report: Callable[[str], None]
) -> WholeChat:
    def stored(extracts: Sequence[Extract]) -> Iterator[AttachmentPart]:
        for name, text in extracts:
            notes = []
            if len(text) > LONGEST_TEXT:
                text, notes = text[:LONGEST_TEXT], ["Its end is left out."]
                report(f"{name} in “{whole.chat.title[:80]}” is cut at {len(text):,} characters.")
            reading = Reading([Section(text)], left_out=notes)
            yield from_reading(name, text.encode(), reading, blobs)

    def completed(saved: SavedMessage) -> SavedMessage:
        if saved.id not in found.extracts:
            return saved
        parts = (*stored(found.extracts[saved.id]), *saved.message.parts)
        return replace(saved, message=replace(saved.message, parts=parts))

    project = whole.project
    if project and project.id in found.extracts:
        project = replace(project, files=tuple(stored(found.extracts[project.id])))
    return replace(whole, messages=list(map(completed, whole.messages)), project=project)
