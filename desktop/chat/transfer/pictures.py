"""Turns the notes that stand for another app's pictures into attachments."""

from collections.abc import Callable

import msgspec

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message
from desktop.chat.transfer.assets import UNREADABLE, Asset
from desktop.chat.transfer.builder import FoundChat, Picture
from desktop.documents.attach import from_reading
from desktop.documents.formats.images import is_image
from desktop.documents.reader import FileReader
from desktop.store.attachments import LARGEST_FILE
from desktop.store.blobs import Blobs
from desktop.store.records import SavedMessage, WholeChat


class Pictures:
    def __init__(
        self, blobs: Blobs, reader: FileReader, report: Callable[[str], None], cancel: CancelToken
    ) -> None:
        self._blobs, self._reader, self._report, self._cancel = blobs, reader, report, cancel

    def attached(self, found: FoundChat) -> WholeChat:
        title = found.whole.chat.title
        messages = [
            self._with(saved, found.pictures[saved.id], title)
            if saved.id in found.pictures
            else saved
            for saved in found.whole.messages
        ]
        return msgspec.structs.replace(found.whole, messages=messages)

    def _with(self, saved: SavedMessage, pictures: list[Picture], title: str) -> SavedMessage:
        message, parts = saved.message, []
        paragraphs = message.text.split("\n\n")
        for picture in pictures:
            if picture.file and (part := self._stored(picture.name, picture.file, title)):
                parts.append(part)
                # In a reply the note stays, and says at which step the picture was made.
                if message.role != "assistant" and picture.note in paragraphs:
                    paragraphs.remove(picture.note)
        text = "\n\n".join(paragraphs)
        whole = Message.of(message.role, text, message.reasoning, tuple(parts))
        return msgspec.structs.replace(saved, message=whole)

    def _stored(self, name: str, file: Asset, title: str) -> AttachmentPart | None:
        try:
            data = _bytes_of(name, file)
            reading = self._reader.read(name, data, self._cancel)
        except HomespunError as error:
            if error.failure.kind != "input":
                raise
            self._report(f"A picture in “{title[:80]}” is only a note: {error.failure.message}")
            return None
        return from_reading(name, data, reading, self._blobs)


def _bytes_of(name: str, asset: Asset) -> bytes:
    try:
        with asset.open() as file:
            data = file.read(LARGEST_FILE + 1)
    except (*UNREADABLE, ValueError) as error:
        problem = f"could not be read ({error})"
    else:
        if len(data) > LARGEST_FILE:
            problem = f"is over the limit of {size_text(LARGEST_FILE)}"
        elif is_image(data):
            return data
        else:
            problem = "is damaged, or of a kind that Homespun cannot read"
    raise HomespunError("input", f"{name} {problem}.", "Attach it by hand.")
