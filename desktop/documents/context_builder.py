"""Decides which attachments go in whole, and turns them into text and images for the engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, ImagePart, Message, Part, TextPart
from backends.protocol.requests import CountPart, reply_room
from desktop.documents import wording
from desktop.inference.chat_runner import ChatRunner
from desktop.store.blobs import Blobs
from desktop.store.records import Project

_CHARACTERS_PER_TOKEN_AT_MOST = 8  # past this many for each of the context's, a sample is counted
_SAMPLE = 40_000
_TEMPLATE_SHARE = 0.03
_MOST_FOR_PASSAGES = 2400  # tokens
_PROJECT_SHARE = 0.55  # of the context, for its instructions, its files and their passages


@dataclass(frozen=True)
class Inclusion:
    text_tokens: int = 0
    image_tokens: int = 0
    is_searched: bool = False
    images: int = 0  # how many of its images are shown
    problem: str = ""
    schema: str = ""  # of a table, in place of its text

    @property
    def tokens(self) -> int:
        return self.text_tokens + self.image_tokens

    @property
    def prompt_tokens(self) -> int:
        return self.image_tokens + self.text_tokens * (not self.is_searched)


Inclusions = dict[tuple[int, AttachmentPart], Inclusion]  # by the message's index
Schemas = Mapping[AttachmentPart, str]
NO_SCHEMAS: Schemas = MappingProxyType({})


@dataclass(frozen=True)
class ProjectPrefix:
    """What all of a project's chats begin with."""

    parts: tuple[Part, ...] = ()
    tokens: int = 0
    uses: dict[AttachmentPart, Inclusion] = field(default_factory=dict)

    @property
    def searched(self) -> list[AttachmentPart]:
        return [part for part, use in self.uses.items() if use.is_searched]


def searched_in(uses: Inclusions) -> list[AttachmentPart]:
    return list(dict.fromkeys(part for (_, part), use in uses.items() if use.is_searched))


def passage_room(context: int) -> int:
    return min(_MOST_FOR_PASSAGES, context // 4)


def rough_tokens(text: str) -> int:
    return len(text.encode()) // 3 + 4


class ContextBuilder:
    """Any thread may call it."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._costs: dict[tuple[str, int, str, str], tuple[int, list[int]]] = {}
        self._counted = ("", ""), 0  # the last instructions, which each prompt would count again

    def plan(
        self,
        messages: Sequence[Message],
        runner: ChatRunner,
        cancel: CancelToken,
        taken: int = 0,
        is_searching: bool = False,
        schemas: Schemas = NO_SCHEMAS,
    ) -> Inclusions:
        """An attachment stays whole for as long as it fits with everything said after it.

        A project has `taken` some tokens, and if it `is_searching` its passages need room too.
        """
        if not any(message.attachments for message in messages):
            return {}
        context = runner.info.context
        room = int(context * (1 - _TEMPLATE_SHARE)) - reply_room(context) - taken
        room -= sum(rough_tokens(each.text) for each in messages if each.role == "system")
        uses = self._plan(messages, room, runner, cancel, schemas)
        if is_searching or searched_in(uses):
            return self._plan(messages, room - passage_room(context), runner, cancel, schemas)
        return uses

    def plan_project(
        self,
        project: Project,
        runner: ChatRunner,
        cancel: CancelToken,
        schemas: Schemas = NO_SCHEMAS,
    ) -> dict[AttachmentPart, Inclusion]:
        """No chat has a say in it, so the prefix stays the same. The shortest go in first."""
        context = runner.info.context
        room = int(context * _PROJECT_SHARE) - self._count(project.system_prompt, runner, cancel)
        alone = {part: self._use(part, room, runner, cancel, schemas) for part in project.files}
        if sum(use.tokens for use in alone.values()) > room or ProjectPrefix(uses=alone).searched:
            room -= passage_room(context)
        uses = dict(alone)
        for part in sorted(alone, key=lambda part: (part.kind != "picture", alone[part].tokens)):
            use = self._use(part, room, runner, cancel, schemas)
            uses[part] = Inclusion() if use.image_tokens > max(0, room) else use
            room -= uses[part].prompt_tokens
        return uses

    def project_prefix(
        self,
        project: Project,
        runner: ChatRunner,
        cancel: CancelToken,
        schemas: Schemas = NO_SCHEMAS,
    ) -> ProjectPrefix:
        """Its files, and then its instructions, which a model follows best when they come last."""
        uses = self.plan_project(project, runner, cancel, schemas)
        parts = [piece for part, use in uses.items() for piece in self._parts(part, use)]
        if instructions := project.system_prompt.strip():
            parts.append(TextPart(instructions))
        elif parts and isinstance(parts[-1], TextPart):
            parts[-1] = TextPart(parts[-1].text.rstrip())
        tokens = self._count(project.system_prompt, runner, cancel)
        tokens += sum(use.prompt_tokens for use in uses.values())
        return ProjectPrefix(tuple(parts), tokens, uses)

    def has_text(self, part: AttachmentPart) -> bool:
        """So it can be searched."""
        try:
            self._blobs.require(part)
            return bool(self._blobs.contents(part).files)
        except HomespunError:
            return False

    def _count(self, text: str, runner: ChatRunner, cancel: CancelToken) -> int:
        key, counted = (runner.model.path, text), self._counted
        if text and counted[0] != key:
            tokens = runner.process.run(CountPart(TextPart(text)), lambda _: None, cancel)
            counted = self._counted = key, tokens
        return counted[1] if text else 0

    def _plan(
        self,
        messages: Sequence[Message],
        room: int,
        runner: ChatRunner,
        cancel: CancelToken,
        schemas: Schemas,
    ) -> Inclusions:
        uses: Inclusions = {}
        for at, message in reversed(list(enumerate(messages))):
            room -= rough_tokens(message.text) * (message.role != "system")
            for part in sorted(message.attachments, key=lambda part: part.kind != "picture"):
                use = uses[at, part] = self._use(part, room, runner, cancel, schemas)
                room -= use.prompt_tokens
        return uses

    def _use(
        self,
        part: AttachmentPart,
        room: int,
        runner: ChatRunner,
        cancel: CancelToken,
        schemas: Schemas,
    ) -> Inclusion:
        if schema := schemas.get(part):
            if (key := (runner.model.path, runner.info.context, "", schema)) not in self._costs:
                tokens = runner.process.run(CountPart(TextPart(schema)), lambda _: None, cancel)
                self._costs[key] = tokens, []
            return Inclusion(self._costs[key][0], schema=schema)
        try:
            self._blobs.require(part)  # its cost may be remembered from before it was lost
            text, images = self._cost(part, runner, cancel)
        except HomespunError as error:
            if error.failure.kind != "input":
                raise
            return Inclusion(problem=str(error))
        is_searched = bool(text) and (text > room or part.kind == "collection")
        room -= text * (not is_searched)
        while part.kind != "picture" and images and sum(images) > room:
            images = images[:-1]
        return Inclusion(text, sum(images), is_searched, len(images))

    def _cost(
        self, part: AttachmentPart, runner: ChatRunner, cancel: CancelToken
    ) -> tuple[int, list[int]]:
        def measure(piece: TextPart | ImagePart) -> int:
            return runner.process.run(CountPart(piece), lambda _: None, cancel)

        if (
            key := (runner.model.path, runner.info.context, part.name, part.contents)
        ) not in self._costs:
            contents, text = self._blobs.contents(part), ""
            is_vast = contents.characters > runner.info.context * _CHARACTERS_PER_TOKEN_AT_MOST
            for piece in wording.whole(part, self._blobs):
                text += piece
                if is_vast and len(text) > _SAMPLE:
                    text = text[:_SAMPLE]
                    break
            tokens = measure(TextPart(text)) if text else 0
            tokens = tokens * contents.characters // len(text) if is_vast and text else tokens
            shown = contents.images if runner.info.supports_vision else ()
            self._costs[key] = (
                tokens,
                [measure(ImagePart(self._blobs.get(p.digest))) for p in shown],
            )
        return self._costs[key]

    def expand(self, messages: Sequence[Message], uses: Inclusions) -> list[Message]:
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

    def _parts(self, part: AttachmentPart, use: Inclusion) -> Iterator[Part]:
        if not (use.text_tokens or use.images):
            yield TextPart(wording.unavailable(part))
            return
        if use.schema:
            yield TextPart(use.schema)
        elif use.is_searched:
            yield TextPart(wording.searched(part))
        else:
            yield from map(TextPart, wording.whole(part, self._blobs))
        for picture in self._blobs.contents(part).images[: use.images]:
            if picture.place:
                yield TextPart(wording.scanned(part, picture))
            yield ImagePart(self._blobs.get(picture.digest))
