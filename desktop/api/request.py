"""The dialect-neutral request, and the fields and helpers that dialects share to build it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec.structs import replace
from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from backends.protocol.messages import Message, Tool
from backends.protocol.options import MAX_CONTEXT, LoadOptions, TemplateName
from backends.protocol.requests import Constraint, Generate, Outputs, Priority, RawPrompt
from backends.protocol.sampling_params import SAMPLING_PARAMS, Sampling
from backends.sampling import gbnf, schemas
from desktop.api.errors import ApiError
from desktop.api.images import without_incidental
from desktop.chat.request import make_request
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

K = TypeVar("K")
T = TypeVar("T")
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


# pydantic holds the GIL until it calls Python, and would make an error for each of a million items.
Many = Annotated[list[Annotated[T, AfterValidator(lambda item: item)]], Field(fail_fast=True)]
Table = Annotated[dict[K, T], Field(fail_fast=True)]
Stops = Annotated[
    Many[Annotated[str, Field(max_length=1000)]],
    Field(max_length=MAX_STOPS),
    BeforeValidator(_listed),
]
TokenLimit = Annotated[int, Field(ge=-1)] | None  # -1 is none, as in other local servers
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
TopLogprobs = Annotated[int, Field(ge=0, le=MAX_LOGPROBS)] | None
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS = get_args(Effort)


class ChatTemplateKwargs(BaseModel):
    model_config = ConfigDict(extra="allow")

    enable_thinking: bool | None = None

    @property
    def think(self) -> bool | None:
        other = getattr(self, "thinking", None)  # DeepSeek's, Granite's and Kimi's name for it
        return (
            other if self.enable_thinking is None and type(other) is bool else self.enable_thinking
        )

    @property
    def effort(self) -> str | None:
        return effort if (effort := getattr(self, "reasoning_effort", None)) in EFFORTS else None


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
        Table[Annotated[int, Field(ge=0, le=MAX_CONTEXT)], Annotated[float, Field(ge=-100, le=100)]]
        | None
    ) = None
    chat_template_kwargs: ChatTemplateKwargs | None = None

    @property
    def template_variables(self) -> dict[str, Any]:
        """Without those that `think` and `effort` stand for, in the template's own words."""
        kwargs = self.chat_template_kwargs or ChatTemplateKwargs()
        variables = dict(kwargs.model_extra or {})
        if kwargs.effort:
            del variables["reasoning_effort"]
        return variables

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
            think = self.chat_template_kwargs.think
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
        wanted = f"“{named[:80]}”, which is" if named else "a tool that is"
        message = f"tool_choice asks for {wanted} not among the tools that the client runs."
        raise ApiError(message, param="tool_choice")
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
    ignores_end: bool = False  # the model's end tokens are never sampled
    _resolved: list[Sampling] = field(default_factory=list)  # a list, so that copies share it

    def __post_init__(self) -> None:
        if not self.messages and not self.prompts:
            raise ApiError("There is nothing to answer. Send at least one message.")
        if self.choice_count > MAX_CHOICES:
            raise ApiError(f"That is over {MAX_CHOICES} replies. Ask for fewer.", param="n")

    @property
    def choice_count(self) -> int:
        return self.n * max(1, len(self.prompts))

    @property
    def sampling(self) -> Sampling:
        """With the model's own settings, once a choice has started."""
        return self._resolved[0] if self._resolved else Sampling().updated(self.options.sampling)

    def check(self) -> None:
        """Validation that needs no model, so that none is loaded in vain. It may block."""
        if self.options.schema:
            schemas.check(self.options.schema)
        if self.grammar:
            gbnf.check(self.grammar)

    def to_generate(
        self, runner: ChatRunner, template: TemplateName | None, index: int
    ) -> Generate:
        sees = runner.info.supports_vision
        messages = self.messages if sees else without_incidental(self.messages)
        request = make_request(runner, messages, self.options, template)
        self._resolved.append(request.sampling)
        bias = self.body.logit_bias or {}
        if self.ignores_end:
            bias = bias | dict.fromkeys(runner.info.end_tokens, -100.0)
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
            sampling=replace(request.sampling, logit_bias=bias),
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
