"""Images in a request. They come inline, and are preprocessed as attachments are."""

from collections.abc import Sequence

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, Part, TextPart
from desktop.api.errors import ApiError
from desktop.api.readings import ReadingCache, base64_bytes, inline_data, left_out
from desktop.documents.formats.images import is_image

MAX_IMAGES = 64


class IncidentalImage(ImagePart, frozen=True):
    """From a tool or a scanned page. Nobody chose to send it, so it never fails a request."""


def from_url(url: str | None) -> ImagePart:
    if (data := inline_data(url or "")) is None:
        raise ApiError(
            "A picture must be inline, as data:image/png;base64,… No address is fetched."
        )
    return _checked(data)


def from_base64(text: str | None) -> ImagePart:
    return _checked(base64_bytes(text or ""))


def _checked(data: bytes) -> ImagePart:
    if not is_image(data):
        raise ApiError("A picture is not PNG, JPEG, WebP, HEIC, AVIF or GIF in base64.")
    return ImagePart(data)


def without_incidental(messages: Sequence[Message]) -> tuple[Message, ...]:
    """For a model that cannot see."""
    note = TextPart(left_out("A picture, which this model cannot see.") + "\n")
    return tuple(
        Message(each.role, tuple(note if isinstance(p, IncidentalImage) else p for p in each.parts))
        for each in messages
    )


class ImageCache(ReadingCache):
    def prepared(self, messages: Sequence[Message], cancel: CancelToken) -> tuple[Message, ...]:
        """Only an image in the last message is refused. An earlier one would end the chat."""
        count = sum(isinstance(part, ImagePart) for each in messages for part in each.parts)
        if not count:
            return tuple(messages)
        with self.reading(cancel) as read:

            def prepare(part: Part, is_last: bool) -> Part:
                nonlocal count
                if not isinstance(part, ImagePart):
                    return part
                count -= 1
                try:
                    if count >= MAX_IMAGES:
                        message = f"That is over {MAX_IMAGES} pictures."
                        raise HomespunError("input", message, "Send fewer.")
                    return type(part)(read("A picture", part.data).images[0][1])
                except HomespunError as error:
                    if is_last and not isinstance(part, IncidentalImage):
                        raise
                    return TextPart(left_out(error.failure.message) + "\n")

            return tuple(
                Message(each.role, tuple(prepare(p, each is messages[-1]) for p in each.parts))
                for each in messages
            )
