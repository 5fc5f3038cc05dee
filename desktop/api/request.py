"""What every dialect's request comes down to, and the fields that they share."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from backends.protocol.messages import (
    CallPart,
    ImagePart,
    Message,
    Part,
    ResultPart,
    Role,
    TextPart,
    Tool,
)
from backends.protocol.options import MAX_CONTEXT, TemplateName
from backends.protocol.requests import Constraint, Generate, Outputs, Priority, RawPrompt
from backends.protocol.sampling_params import SAMPLING_PARAMS
from backends.sampling import schemas
from desktop.api.errors import ApiError
from desktop.api.middleware import check_depth
from desktop.chat.conversation import make_request
from desktop.inference.runner import LoadedModel
from desktop.store.records import ReplyOptions

MOST_CHOICES = 16
MOST_TOOLS = 256
MOST_STOPS = 32
MOST_LOGPROBS = 20


def _listed(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str) else value


def as_parts(kind: str) -> BeforeValidator:
    """Content is a text or a list of parts. With one shape, an error can name its place."""

    def parts(value: object) -> object:
        return [{"type": kind, "text": value}] if isinstance(value, str) else _listed(value)

    return BeforeValidator(parts)


def _param(name: str, *aliases: str, lowest: float | None = None) -> Any:
    param, names = SAMPLING_PARAMS[name], AliasChoices(name, *aliases)
    return Field(None, ge=lowest or param.low, le=param.high, validation_alias=names)


Stops = Annotated[
    list[Annotated[str, Field(max_length=1000)]],
    Field(max_length=MOST_STOPS),
    BeforeValidator(_listed),
]
TokenLimit = Annotated[int, Field(ge=-1)] | None  # -1 is none, as in other local servers
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
Alternatives = Annotated[int, Field(ge=0, le=MOST_LOGPROBS)] | None
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class TemplateSwitches(BaseModel):
    enable_thinking: bool | None = None


class Body(BaseModel):
    """Fields that we do not know are ignored, as clients send many that concern only a cloud."""

    model: str | None = None
    stream: bool | None = None
    seed: int | None = None
    temperature: float | None = _param("temperature")
    top_p: float | None = _param("top_p")
    min_p: float | None = _param("min_p")
    top_k: int | None = _param("top_k", lowest=-1)
    repetition_penalty: float | None = _param("repetition_penalty", "repeat_penalty")
    presence_penalty: float | None = _param("presence_penalty")
    frequency_penalty: float | None = _param("frequency_penalty")
    logit_bias: (
        dict[Annotated[int, Field(ge=0, le=MAX_CONTEXT)], Annotated[float, Field(ge=-100, le=100)]]
        | None
    ) = None
    chat_template_kwargs: TemplateSwitches | None = None

    def options(
        self,
        max_tokens: int | None,
        stop: Sequence[str] = (),
        think: bool | None = None,
        schema: dict[str, Any] | None = None,
    ) -> ReplyOptions:
        if max_tokens == 0:
            raise ApiError("The token limit is 0. Use 1 or more.", param="max_tokens")
        sampling = {
            name: value for name in SAMPLING_PARAMS if (value := getattr(self, name)) is not None
        }
        if sampling.get("top_k") == -1:
            sampling["top_k"] = 0
        if think is None and self.chat_template_kwargs:
            think = self.chat_template_kwargs.enable_thinking
        return ReplyOptions(
            sampling,
            seed=self.seed,
            max_tokens=min(max_tokens, MAX_CONTEXT) if max_tokens and max_tokens > 0 else None,
            stop=tuple(stop),
            think=think,
            schema=None if schema is None else msgspec.json.encode(schema).decode(),
        )


@dataclass(frozen=True)
class ToolUse:
    tools: tuple[Tool, ...] = ()
    must_call: tuple[str, ...] = ()
    one_call: bool = False


def tool_use(tools: Sequence[Tool], mode: str, named: str | None, one_call: bool) -> ToolUse:
    """A `mode` other than none or required leaves the choice to the model."""
    names = tuple(tool.name for tool in tools)
    if len(set(names)) < len(names):
        raise ApiError("Two tools have the same name. Rename one.", param="tools")
    if mode == "required" and (not tools or named not in (None, *names)):
        raise ApiError("tool_choice asks for a tool that is not in tools.", param="tool_choice")
    if mode == "none":
        return ToolUse()
    must_call = ((named,) if named else names) if mode == "required" else ()
    return ToolUse(tuple(tools), must_call, one_call)


@dataclass(frozen=True)
class CompletionRequest:
    body: Body
    options: ReplyOptions
    messages: tuple[Message, ...] = ()
    use: ToolUse = field(default_factory=ToolUse)
    prompts: tuple[RawPrompt, ...] = ()  # in place of the messages, each answered apart
    start: Message | None = None
    each: int = 1  # replies to each prompt
    logprobs: int | None = None

    def __post_init__(self) -> None:
        if not self.messages and not self.prompts:
            raise ApiError("There is nothing to answer. Send at least one message.")
        if self.choices > MOST_CHOICES:
            raise ApiError(f"That is over {MOST_CHOICES} replies. Ask for fewer.", param="n")

    @property
    def choices(self) -> int:
        return self.each * max(1, len(self.prompts))

    def check(self) -> None:
        """What needs no model, so that none is loaded in vain. It may take a moment."""
        if self.options.schema:
            schemas.check(self.options.schema)

    def request(self, loaded: LoadedModel, template: TemplateName | None, index: int) -> Generate:
        request = make_request(loaded, self.messages, self.options, template)
        chat = replace(request.prompt, tools=self.use.tools, drops_messages=False)
        return replace(
            request,
            sampling=replace(request.sampling, logit_bias=self.body.logit_bias or {}),
            seed=request.seed + index % self.each,
            priority=Priority.API,
            prompt=self.prompts[index // self.each] if self.prompts else chat,
            prefix=self.start,
            constraint=Constraint(self.options.schema, self.use.must_call, self.use.one_call),
            outputs=Outputs(logprobs=self.logprobs, echo_prefix=False),
        )


def content_of(pieces: Iterable[str | ImagePart]) -> list[Part]:
    """Neighbouring texts get a line each."""
    parts: list[Part] = []
    for piece in pieces:
        if isinstance(piece, ImagePart):
            parts.append(piece)
        elif parts and isinstance(last := parts[-1], TextPart):
            parts[-1] = TextPart(f"{last.text}\n{piece}")
        else:
            parts.append(TextPart(piece))
    return parts or [TextPart("")]


class History:
    """Gathers a chat. Calls, their results and the words after them become one message."""

    def __init__(self, earlier: Iterable[Message] = ()) -> None:
        self._messages = list(earlier)

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self._messages)

    def add(self, role: Role, parts: Iterable[Part], joins: bool = False) -> None:
        """`joins` is for a dialect in which one turn of the model's comes as several items."""
        last = self._messages[-1] if self._messages else None
        if last and last.role == role == "assistant" and (joins or last.calls):
            self._messages[-1] = Message(role, (*last.parts, *parts))
        else:
            self._messages.append(Message(role, tuple(parts)))

    def add_result(self, call_id: str | None, parts: Sequence[Part]) -> None:
        """Some clients leave ids out or repeat them, so a result goes to the first that fits."""
        text = Message("user", tuple(parts)).text
        for at in reversed(range(len(self._messages))):
            if calls := (message := self._messages[at]).calls:
                answered = message.results
                waiting = [call.id for call in calls if call.id not in answered]
                fitting = [each for each in waiting if each.partition(" ")[2] == call_id]
                if found := fitting or (waiting if not call_id else []):
                    result = ResultPart(found[0], text)
                    self._messages[at] = Message(message.role, (*message.parts, result))
                    # Templates take only text as a result, so its pictures follow from the user.
                    if images := [part for part in parts if isinstance(part, ImagePart)]:
                        self.add("user", images)
                    return
                break
        raise ApiError(f"No call with the id “{(call_id or '')[:80]}” is waiting for a result.")


def past_call(call_id: str | None, name: str, arguments: str | dict[str, Any] | None) -> CallPart:
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            raise ApiError(
                f"The arguments of a call of {name[:80]} are not a JSON object."
            ) from None
    check_depth(arguments)
    return CallPart(f"{secrets.token_hex(4)} {call_id}", name, arguments or {})


def unsupported_part(kind: str) -> ApiError:
    return ApiError(f"Content of the type “{kind[:40]}” is not supported there. Send text.")
