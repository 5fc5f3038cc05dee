"""The parts of a message, as chat completions and Responses both write them."""

import mimetypes
import re
from collections.abc import Iterable
from typing import Annotated

import msgspec
from pydantic import BaseModel

from backends.protocol.messages import Role
from desktop.api import images, request
from desktop.api.files import Files, Piece, not_inline, unsupported_part
from desktop.api.readings import base64_bytes, inline_data
from desktop.api.request import Many

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_TEXTS = ("text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text")
_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every computer


class ImageUrl(BaseModel):
    url: str


class InlineFile(BaseModel):
    filename: str | None = None
    file_data: str | None = None
    file_url: str | None = None

    def document(self, files: Files) -> list[Piece]:
        given = self.file_data or self.file_url or ""
        if (data := inline_data(given)) is None:
            if not self.file_data:
                raise not_inline("file_url" if self.file_url else "file_id")
            data = base64_bytes(given)
        media_type = re.match(r"(?:data:([\w./+-]{1,200}))?", given)
        suffix = _TYPES.guess_extension((media_type and media_type[1]) or "")
        return files.document(self.filename or f"file{suffix or ''}", data)


class ContentPart(InlineFile):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None
    file: InlineFile | None = None

    def pieces(self, files: Files) -> Iterable[Piece]:
        if self.type in _TEXTS:
            return [self.text or self.refusal or ""]
        if self.type in ("image_url", "input_image", "computer_screenshot"):
            given = self.image_url
            return [images.from_url(given.url if isinstance(given, ImageUrl) else given)]
        if self.type in ("file", "input_file"):
            return (self.file or self).document(files)
        raise unsupported_part(self.type)


ChatContent = Annotated[Many[ContentPart], request.as_parts("text")]


def as_output(value: object) -> object:
    """A tool's result may be any JSON, which the model reads as text."""

    def is_part(each: object) -> bool:
        return isinstance(each, dict) and isinstance(each.get("type"), str)

    if isinstance(value, str | None) or (isinstance(value, list) and all(map(is_part, value))):
        return value
    if isinstance(value, dict) and value.get("type") in (*_TEXTS, "computer_screenshot"):
        return [value]
    return msgspec.json.encode(value).decode()
