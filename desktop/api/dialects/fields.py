"""The fields that OpenAI's and Anthropic's routes share, with those of llama.cpp and vLLM."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from backends.protocol.messages import Message, TextPart
from backends.protocol.requests import RawPrompt
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.refused import refuse_unsupported
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, Many, ToolConfig

Budget = Annotated[int, Field(ge=-1, le=1 << 31)] | None  # -1 is none
Verbosity = Literal["low", "medium", "high"]
_VERBOSITY = {"low": "Keep your answers brief.", "high": "Answer thoroughly and in detail."}
_FILTERS_OFF = {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "temperature": 1.0}


class OpenModel(BaseModel):
    """One of a family of objects that keeps growing. `raw` has the keys that are not declared."""

    raw: SkipJsonSchema[Any] = None

    @model_validator(mode="before")
    @classmethod
    def _keep_raw(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {key: each for key, each in value.items() if each is not None} | {"raw": value}


class JsonSchemaField(BaseModel):
    schema_: Json | None = Field(None, alias="schema")
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class ResponseFormat(JsonSchemaField):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaField | None = None

    @property
    def output_schema(self) -> Json | None:
        schema = (self.json_schema or self).schema_
        if self.type == "json_schema" and schema is None:
            raise ApiError("The format is json_schema, and has no schema.")
        if self.type == "text":
            return None
        return {"type": "object"} if schema is None else schema


class ReasoningConfig(BaseModel):
    effort: request.Effort | None = None
    summary: Literal["auto", "concise", "detailed", "none"] | None = None
    enabled: bool | None = None
    max_tokens: Budget = None
    mode: Literal["standard"] | None = None


class ThinkingConfig(BaseModel):
    type: str
    budget_tokens: Budget = None


class StructuredOutputs(BaseModel):
    json_: Json | None = Field(None, alias="json")
    json_object: bool | None = None
    choice: Many[str] | None = None
    grammar: str | None = None
    regex: None = None
    structural_tag: None = None


def _named(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


class GenerationBody(request.RequestBody):
    """Gateways mix the dialects' names, so each route takes them all."""

    model_config = ConfigDict(extra="allow")

    max_tokens: request.TokenLimit = None
    max_completion_tokens: request.TokenLimit = None
    max_output_tokens: request.TokenLimit = None
    n_predict: request.TokenLimit = None
    stop: request.Stops = []
    stop_sequences: request.Stops = []
    ignore_eos: bool | None = None
    samplers: Many[str] | None = None
    response_format: ResponseFormat | None = None
    json_schema: Json | None = _named("json_schema", "guided_json")
    grammar: str | None = _named("grammar", "guided_grammar")
    guided_choice: Many[str] | None = None
    structured_outputs: StructuredOutputs | None = None
    reasoning_effort: request.Effort | None = None
    reasoning: ReasoningConfig | None = None
    thinking: ThinkingConfig | None = None
    enable_thinking: bool | None = _named("enable_thinking", "think")
    thinking_budget: Budget = _named(
        "thinking_budget", "thinking_budget_tokens", "thinking_token_budget", "reasoning_budget"
    )
    truncation: Literal["auto", "disabled"] | None = None
    verbosity: Verbosity | None = None

    @property
    def limit(self) -> int | None:
        names = ("max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict")
        return next((limit for name in names if (limit := getattr(self, name)) is not None), None)

    def completion(
        self,
        messages: Sequence[Message] = (),
        prefix: Message | None = None,
        tools: ToolConfig | None = None,
        *,
        prompts: Iterable[RawPrompt] = (),
        schema: Json | None = None,
        effort: str | None = None,
        verbosity: Verbosity | None = None,
        thinks_on_request: bool = False,
        **fields: Any,
    ) -> CompletionRequest:
        """The arguments are what the dialect has in fields of its own."""
        refuse_unsupported(self.model_extra or {}, self.repetition_penalty)
        schema, grammar = self._constraint(schema)
        think, effort, budget = self._reasoning(effort, thinks_on_request)
        options = self.options(self.limit, [*self.stop, *self.stop_sequences], think, schema)
        made = CompletionRequest(
            self,
            options,
            _with_instruction(messages, _VERBOSITY.get(verbosity or self.verbosity or "")),
            tools or ToolConfig(),
            tuple(prompts),
            prefix,
            effort=effort,
            thinking_budget=budget,
            template_variables=self.template_variables,
            grammar=grammar,
            truncates=self.truncation == "auto",
            ignores_end=bool(self.ignore_eos),
            **fields,
        )
        return self._in_sampler_order(made) if self.samplers else made

    def _constraint(self, schema: Json | None) -> tuple[Json | None, str | None]:
        given = self.structured_outputs or StructuredOutputs.model_validate({})
        asked = self.response_format.output_schema if self.response_format else None
        schemas = [each for each in (schema, asked, self.json_schema, given.json_) if each]
        words = self.guided_choice or given.choice
        listed = words and "root ::= " + " | ".join(msgspec.json.encode(w).decode() for w in words)
        grammars = [each for each in (self.grammar, given.grammar, listed) if each]
        if len(schemas) > 1:  # "any object" only repeats what a schema says
            schemas = [each for each in schemas if each != {"type": "object"}] or schemas[:1]
        if any(each != schemas[0] for each in schemas) or len(schemas[:1] + grammars) > 1:
            message = "The answer can follow one of response_format, json_schema and grammar."
            raise ApiError(f"{message} Send only one.", param="grammar" if grammars else None)
        if grammars:
            return None, grammars[0]
        any_object = {"type": "object"} if given.json_object else None
        return _first(*schemas, schema, asked, self.json_schema, any_object), None

    def _reasoning(
        self, effort: str | None, on_request: bool
    ) -> tuple[bool | None, str | None, int | None]:
        """Whether to reason, how hard, and for how many tokens."""
        config, thinking = self.reasoning or ReasoningConfig(), self.thinking
        kwargs = self.chat_template_kwargs or request.ChatTemplateKwargs()
        asked = _first(self.reasoning_effort, config.effort, kwargs.effort)
        effort = effort or asked
        switching = asked if on_request else effort
        budget = _first(
            thinking.budget_tokens if thinking else None, config.max_tokens, self.thinking_budget
        )
        think = _first(
            thinking.type != "disabled" if thinking else None,
            kwargs.think,
            self.enable_thinking,
            config.enabled,
            switching != "none" if switching else None,
            False if on_request else None,
        )
        if effort == "none":
            think, effort = False, None
        return think, effort, None if budget == -1 else budget

    def _in_sampler_order(self, made: CompletionRequest) -> CompletionRequest:
        """llama.cpp's `samplers`: what it leaves out is off, and temperature may come last."""
        order = [name for name in self.samplers or () if name in _FILTERS_OFF]
        off = {name: value for name, value in _FILTERS_OFF.items() if name not in order}
        options = msgspec.structs.replace(
            made.options,
            sampling=made.options.sampling | off,
            temperature_last=order[-1:] == ["temperature"],
        )
        return replace(made, options=options)


def _with_instruction(messages: Sequence[Message], text: str | None) -> tuple[Message, ...]:
    if not (text and messages):
        return tuple(messages)
    first, *rest = messages
    if first.role != "system":
        return Message.of("system", text), *messages
    return Message("system", (*first.parts, TextPart(f"\n\n{text}"))), *rest
