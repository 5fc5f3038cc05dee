"""Pictures in a request. They come inline, and are prepared just as attached ones are."""

import base64
import hashlib
import re
import threading
from collections.abc import Sequence

from backends.cancel import CancelToken
from backends.failure import HomespunError
from backends.messages import Message, Part, PicturePart
from desktop.api.errors import Refusal
from desktop.documents.formats.pictures import is_picture
from desktop.documents.reader import Reader

MOST_PICTURES = 64
_MOST_KEPT_BYTES = 64_000_000


def from_address(address: str | None) -> PicturePart:
    if not (found := re.match(r"data:[^,]{0,200};base64,", address or "")):
        raise Refusal("A picture must be inline, as data:image/png;base64,… No address is fetched.")
    return from_base64((address or "")[found.end() :])


def from_base64(text: str | None) -> PicturePart:
    try:
        data = base64.b64decode(
            (text or "") + "==", b"-_" if re.search("[-_]", text or "") else None
        )
    except ValueError:
        data = b""
    if not is_picture(data):
        raise Refusal("A picture is not PNG, JPEG, WebP, HEIC or GIF in base64.")
    return PicturePart(data)


class Darkroom:
    """It remembers the latest, since a client sends every picture again with each turn."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[bytes, bytes] = {}

    def prepared(self, messages: Sequence[Message], cancel: CancelToken) -> tuple[Message, ...]:
        count = sum(isinstance(part, PicturePart) for each in messages for part in each.parts)
        if count > MOST_PICTURES:
            raise HomespunError("input", f"That is over {MOST_PICTURES} pictures.", "Send fewer.")
        if not count:
            return tuple(messages)
        with self._lock, Reader() as reader:
            return tuple(
                Message(each.role, tuple(self._one(part, reader, cancel) for part in each.parts))
                for each in messages
            )

    def _one(self, part: Part, reader: Reader, cancel: CancelToken) -> Part:
        if not isinstance(part, PicturePart):
            return part
        key = hashlib.sha256(part.data).digest()
        data = (
            self._kept.pop(key, None) or reader.read("A picture", part.data, cancel).pictures[0][1]
        )
        self._kept[key] = data
        while sum(map(len, self._kept.values())) > _MOST_KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return PicturePart(data)
