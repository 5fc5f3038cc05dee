"""Images in a request. They come inline, and are preprocessed as attachments are."""

import base64
import hashlib
import re
import threading
from collections.abc import Sequence

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, Part
from desktop.api.errors import ApiError
from desktop.documents.formats.images import is_image
from desktop.documents.reader import FileReader

MAX_IMAGES = 64
_MAX_CACHED_BYTES = 64_000_000


def from_url(url: str | None) -> ImagePart:
    if not (found := re.match(r"data:[^,]{0,200};base64,", url or "")):
        raise ApiError(
            "A picture must be inline, as data:image/png;base64,… No address is fetched."
        )
    return from_base64((url or "")[found.end() :])


def from_base64(text: str | None) -> ImagePart:
    try:
        data = base64.b64decode(
            (text or "") + "==", b"-_" if re.search("[-_]", text or "") else None
        )
    except ValueError:
        data = b""
    if not is_image(data):
        raise ApiError("A picture is not PNG, JPEG, WebP, HEIC, AVIF or GIF in base64.")
    return ImagePart(data)


class ImageCache:
    """An LRU cache of preprocessed images, since a client resends every image with each turn."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._images: dict[bytes, bytes] = {}

    def prepared(self, messages: Sequence[Message], cancel: CancelToken) -> tuple[Message, ...]:
        count = sum(isinstance(part, ImagePart) for each in messages for part in each.parts)
        if count > MAX_IMAGES:
            raise HomespunError("input", f"That is over {MAX_IMAGES} pictures.", "Send fewer.")
        if not count:
            return tuple(messages)
        with self._lock, FileReader() as reader:
            return tuple(
                Message(each.role, tuple(self._part(part, reader, cancel) for part in each.parts))
                for each in messages
            )

    def _part(self, part: Part, reader: FileReader, cancel: CancelToken) -> Part:
        if not isinstance(part, ImagePart):
            return part
        key = hashlib.sha256(part.data).digest()
        cached = self._images.pop(key, None)
        data = cached or reader.read("A picture", part.data, cancel).images[0][1]
        self._images[key] = data
        while sum(map(len, self._images.values())) > _MAX_CACHED_BYTES:
            del self._images[next(iter(self._images))]
        return ImagePart(data)
