"""Decides which attachments go in whole, and turns them into text and pictures for the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from backends.cancel import CancelToken
from backends.failure import HomespunError
from backends.messages import AttachmentPart, Message, Part, PicturePart, TextPart
from backends.requests import Measure, reply_room
from desktop.documents import wording
from desktop.documents.blobs import Blobs
from desktop.host import LoadedModel

_CHARACTERS_PER_TOKEN_AT_MOST = 8  # past this many for each of the context's, a sample is counted
_SAMPLE = 40_000
_TEMPLATE_SHARE = 0.03
_MOST_FOR_PASSAGES = 2400  # tokens


@dataclass(frozen=True)
class Use:
    text_tokens: int = 0
    picture_tokens: int = 0
    is_searched: bool = False
    pictures: int = 0  # how many of its pictures are shown
    problem: str = ""

    @property
    def tokens(self) -> int:
        return self.text_tokens + self.picture_tokens


Uses = dict[tuple[int, AttachmentPart], Use]  # by the message's index


def searched_in(uses: Uses) -> list[AttachmentPart]:
    return list(dict.fromkeys(part for (_, part), use in uses.items() if use.is_searched))


def passage_room(context: int) -> int:
    return min(_MOST_FOR_PASSAGES, context // 4)


def rough_tokens(text: str) -> int:
    return len(text.encode()) // 3 + 4


class Briefing:
    """Any thread may call it."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._costs: dict[tuple[str, int, str, str], tuple[int, list[int]]] = {}

    def plan(self, messages: Sequence[Message], loaded: LoadedModel, cancel: CancelToken) -> Uses:
        """An attachment stays whole for as long as it fits with everything said after it."""
        if not any(message.attachments for message in messages):
            return {}
        context = loaded.info.context
        room = int(context * (1 - _TEMPLATE_SHARE)) - reply_room(context)
        room -= sum(rough_tokens(each.text) for each in messages if each.role == "system")
        uses = self._plan(messages, room, loaded, cancel)
        if searched_in(uses):
            return self._plan(messages, room - passage_room(context), loaded, cancel)
        return uses

    def _plan(
        self, messages: Sequence[Message], room: int, loaded: LoadedModel, cancel: CancelToken
    ) -> Uses:
        uses: Uses = {}
        for at, message in reversed(list(enumerate(messages))):
            room -= rough_tokens(message.text) * (message.role != "system")
            for part in sorted(message.attachments, key=lambda part: part.kind != "picture"):
                use = uses[at, part] = self._use(part, room, loaded, cancel)
                room -= use.picture_tokens + use.text_tokens * (not use.is_searched)
        return uses

    def _use(
        self, part: AttachmentPart, room: int, loaded: LoadedModel, cancel: CancelToken
    ) -> Use:
        try:
            self._blobs.require(part)  # its cost may be remembered from before it was lost
            text, pictures = self._cost(part, loaded, cancel)
        except HomespunError as error:
            if error.failure.kind != "input":
                raise
            return Use(problem=str(error))
        is_searched = bool(text) and (text > room or part.kind == "collection")
        room -= text * (not is_searched)
        while part.kind != "picture" and pictures and sum(pictures) > room:
            pictures = pictures[:-1]
        return Use(text, sum(pictures), is_searched, len(pictures))

    def _cost(
        self, part: AttachmentPart, loaded: LoadedModel, cancel: CancelToken
    ) -> tuple[int, list[int]]:
        def measure(piece: TextPart | PicturePart) -> int:
            return cast(int, loaded.process.run(Measure(piece), lambda _: None, cancel))

        if (
            key := (loaded.model.path, loaded.info.context, part.name, part.contents)
        ) not in self._costs:
            contents, text = self._blobs.contents(part), ""
            is_vast = contents.characters > loaded.info.context * _CHARACTERS_PER_TOKEN_AT_MOST
            for piece in wording.whole(part, self._blobs):
                text += piece
                if is_vast and len(text) > _SAMPLE:
                    text = text[:_SAMPLE]
                    break
            tokens = measure(TextPart(text)) if text else 0
            tokens = tokens * contents.characters // len(text) if is_vast and text else tokens
            shown = contents.pictures if loaded.info.sees else ()
            self._costs[key] = (
                tokens,
                [measure(PicturePart(self._blobs.get(p.digest))) for p in shown],
            )
        return self._costs[key]

    def expand(self, messages: Sequence[Message], uses: Uses) -> list[Message]:
        def parts(at: int, message: Message) -> Iterator[Part]:
            for part in message.parts:
                if isinstance(part, AttachmentPart):
                    yield from self._parts(part, uses[at, part])
                else:
                    yield part

        return [
            Message(message.role, tuple(parts(at, message))) if message.attachments else message
            for at, message in enumerate(messages)
        ]

    def _parts(self, part: AttachmentPart, use: Use) -> Iterator[Part]:
        if not (use.text_tokens or use.pictures):
            yield TextPart(wording.unavailable(part))
            return
        if use.is_searched:
            yield TextPart(wording.searched(part))
        else:
            yield from map(TextPart, wording.whole(part, self._blobs))
        for picture in self._blobs.contents(part).pictures[: use.pictures]:
            if picture.place:
                yield TextPart(wording.scanned(part, picture))
            yield PicturePart(self._blobs.get(picture.digest))
