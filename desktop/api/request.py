"""The dialect-neutral request, and the fields and helpers that dialects share to build it."""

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
from backends.protocol.options import MAX_CONTEXT, LoadOptions, TemplateName
from backends.protocol.requests import Constraint, Generate, Outputs, Priority, RawPrompt
from backends.protocol.sampling_params import SAMPLING_PARAMS
from backends.sampling import schemas
from desktop.api.errors import ApiError
from desktop.api.middleware import check_depth
from desktop.chat.request import make_request
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

MAX_CHOICES = 16
MAX_TOOLS = 256
MAX_STOPS = 32
MAX_LOGPROBS = 20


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
    Field(max_length=MAX_STOPS),
    BeforeValidator(_listed),
]
TokenLimit = Annotated[int, Field(ge=-1)] | None  # -1 is none, as in other local servers
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
TopLogprobs = Annotated[int, Field(ge=0, le=MAX_LOGPROBS)] | None
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class ChatTemplateKwargs(BaseModel):
    enable_thinking: bool | None = None


class RequestBody(BaseModel):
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
    chat_template_kwargs: ChatTemplateKwargs | None = None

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
class ToolConfig:
    tools: tuple[Tool, ...] = ()
    must_call: tuple[str, ...] = ()
    one_call: bool = False


def tool_config(tools: Sequence[Tool], mode: str, named: str | None, one_call: bool) -> ToolConfig:
    """Unless a tool is `named`, a `mode` other than none or required lets the model choose."""
    is_required = named is not None or mode == "required"
    names = tuple(tool.name for tool in tools)
    if len(set(names)) < len(names):
        raise ApiError("Two tools have the same name. Rename one.", param="tools")
    if is_required and (not tools or named not in (None, *names)):
        raise ApiError("tool_choice asks for a tool that is not in tools.", param="tool_choice")
    if mode == "none":
        return ToolConfig()
    must_call = ((named,) if named else names) if is_required else ()
    return ToolConfig(tuple(tools), must_call, one_call)


@dataclass(frozen=True)
class CompletionRequest:
    body: RequestBody
    options: ReplyOptions
    messages: tuple[Message, ...] = ()
    tool_config: ToolConfig = field(default_factory=ToolConfig)
    prompts: tuple[RawPrompt, ...] = ()  # in place of the messages, each completed separately
    prefix: Message | None = None  # an assistant message to continue
    n: int = 1  # choices for each prompt
    logprobs: int | None = None
    effort: str | None = None
    thinking_budget: int | None = None
    template_variables: dict[str, Any] = field(default_factory=dict)
    grammar: str | None = None
    truncates: bool = False  # old turns are left out if the prompt outgrows the context
    load: LoadOptions = field(default_factory=LoadOptions)  # over the model's own
    keep_alive_s: float | None = None  # infinite is for ever, and None follows the setting

    def __post_init__(self) -> None:
        if not self.messages and not self.prompts:
            raise ApiError("There is nothing to answer. Send at least one message.")
        if self.choice_count > MAX_CHOICES:
            raise ApiError(f"That is over {MAX_CHOICES} replies. Ask for fewer.", param="n")

    @property
    def choice_count(self) -> int:
        return self.n * max(1, len(self.prompts))

    def check(self) -> None:
        """Validation that needs no model, so that none is loaded in vain. It may block."""
        if self.options.schema:
            schemas.check(self.options.schema)

    def to_generate(
        self, runner: ChatRunner, template: TemplateName | None, index: int
    ) -> Generate:
        request = make_request(runner, self.messages, self.options, template)
        config = self.tool_config
        chat = replace(
            request.prompt,
            tools=config.tools,
            drops_messages=self.truncates,
            effort=self.effort,
            variables=self.template_variables,
        )
        return replace(
            request,
            sampling=replace(request.sampling, logit_bias=self.body.logit_bias or {}),
            seed=request.seed + index % self.n,
            priority=Priority.API,
            prompt=self.prompts[index // self.n] if self.prompts else chat,
            prefix=self.prefix,
            thinking_budget=self.thinking_budget,
            constraint=Constraint(
                self.options.schema, config.must_call, config.one_call, self.grammar
            ),
            outputs=Outputs(logprobs=self.logprobs, echo_prefix=False),
        )


def content_of(pieces: Iterable[str | ImagePart]) -> list[Part]:
    """Adjacent texts are joined with a newline."""
    parts: list[Part] = []
    for piece in pieces:
        if isinstance(piece, ImagePart):
            parts.append(piece)
        elif parts and isinstance(last := parts[-1], TextPart):
            parts[-1] = TextPart(f"{last.text}\n{piece}")
        else:
            parts.append(TextPart(piece))
    return parts or [TextPart("")]


class HistoryBuilder:
    """Tool calls, their results and the text after them become one assistant message."""

    def __init__(self, earlier: Iterable[Message] = ()) -> None:
        self._messages = list(earlier)

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self._messages)

    def add(self, role: Role, parts: Iterable[Part], joins: bool = False) -> None:
        """`joins` is for a dialect in which one assistant turn comes as several items."""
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
                results = message.results
                pending = [call.id for call in calls if call.id not in results]
                matching = [each for each in pending if each.partition(" ")[2] == call_id]
                if found := matching or (pending if not call_id else []):
                    result = ResultPart(found[0], text)
                    self._messages[at] = Message(message.role, (*message.parts, result))
                    # Templates take only text as a result, so images go in a user message.
                    if images := [part for part in parts if isinstance(part, ImagePart)]:
                        self.add("user", images)
                    return
                break
        raise ApiError(f"No call with the id “{(call_id or '')[:80]}” is waiting for a result.")


def history_call(
    call_id: str | None, name: str, arguments: str | dict[str, Any] | None
) -> CallPart:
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
