"""How each model family writes a tool call. A new family is a new row."""

import json
from dataclasses import dataclass
from typing import Any

from backends.runtime import tool_parsers as parsers

NAME = "\0"  # stands for the tool's or the argument's name


@dataclass(frozen=True)
class ToolCallFormat:
    parse: parsers.Parser
    opens: tuple[str, ...]
    closes: tuple[str, ...]  # with none, a call ends at the next, or with the turn
    # What a call looks like, for recognising a template and for forcing one.
    head: str
    tail: str
    field: tuple[str, str] | None = None  # around each argument, unless they are a JSON object
    between_fields: str = ""
    quote: str = ""  # around a field's value, if that is text
    json_values: bool = False  # a field's text is quoted and escaped, as in JSON
    is_pythonic: bool = False  # the family also writes calls as Python does
    signature: str = ""  # if the template writes another `head` than the model does
    bare_opens: tuple[str, ...] = ()  # a reply that starts so is a call, and they are part of it
    framing: tuple[str, ...] = ()
    ends_turn: tuple[str, ...] = ()
    hint: str = ""  # in a template of this family that shows tools, but leaves calls to the content

    @property
    def syntax(self) -> str:
        return "".join([self.head, self.tail, self.quote, *(self.field or ())])

    @property
    def inner(self) -> tuple[str, str]:
        """`head` and `tail` without the markers, which several calls may share."""
        head = next((self.head.partition(o)[2] for o in self.opens if o in self.head), self.head)
        tail = self.tail.partition(self.closes[0])[0] if self.closes else self.tail
        return head.lstrip("\n["), tail.rstrip("\n]")

    def written(self, name: str, arguments: dict[str, Any]) -> str:
        """For a form whose values are JSON."""
        body = json.dumps(arguments, ensure_ascii=False)
        if self.field:
            body = self.between_fields.join(
                self.field[0].replace(NAME, key) + json.dumps(value, ensure_ascii=False)
                for key, value in arguments.items()
            )
        return self.head.replace(NAME, name) + body + self.tail

    def is_written_in(self, prompt: str, name: str) -> bool:
        sign = (self.signature or self.head).replace(NAME, name)
        return "".join(sign.split()) in "".join(prompt.split())


def _json_in(opening: str, closing: str, around: tuple[str, str] = ("\n", "\n")) -> ToolCallFormat:
    head = f'{opening}{around[0]}{{"name": "{NAME}", "arguments": '
    return ToolCallFormat(parsers.objects, (opening,), (closing,), head, f"}}{around[1]}{closing}")


def _function_tags(tag: str, gap: str) -> ToolCallFormat:
    return ToolCallFormat(
        parsers.function_tags,
        (f"<{tag}>",),
        (f"</{tag}>",),
        f"<{tag}>\n<function={NAME}>\n",
        f"</function>\n</{tag}>",
        (f"<parameter={NAME}>{gap}", f"{gap}</parameter>\n"),
    )


def _invoke_tags(tag: str, prefix: str = "") -> ToolCallFormat:
    return ToolCallFormat(
        parsers.invoke_tags,
        (f"<{tag}>",),
        (f"</{tag}>",),
        f'<{tag}>\n<{prefix}invoke name="{NAME}">\n',
        f"</{prefix}invoke>\n</{tag}>",
        (f'<{prefix}parameter name="{NAME}">', f"</{prefix}parameter>\n"),
    )


def _mistral(head: str, tail: str = "", signature: str = "") -> ToolCallFormat:
    opening = "[TOOL_CALLS]"
    return ToolCallFormat(
        parsers.named_json, (opening,), (), opening + head, tail, signature=signature
    )


NO_CALLS = ToolCallFormat(parsers.objects, (), (), "", "")
JSON_IN_TAGS = _json_in("<tool_call>", "</tool_call>")  # Qwen 2.5 and 3, Hermes, Granite

TOOL_CALL_FORMATS = (
    JSON_IN_TAGS,
    _function_tags("tool_call", "\n"),  # Qwen 3.5 and Coder, Nemotron 3
    ToolCallFormat(  # Gemma 4
        parsers.gemma,
        ("<|tool_call>",),
        ("<tool_call|>",),
        f"<|tool_call>call:{NAME}{{",
        "}<tool_call|>",
        (f"{NAME}:", ""),
        between_fields=",",
        quote='<|"|>',
        ends_turn=("<|tool_response>",),
    ),
    ToolCallFormat(  # gpt-oss
        parsers.named_json,
        ("<|channel|>commentary to=", "<|channel|>analysis to=", "to=functions."),
        ("<|end|>",),
        f"<|channel|>commentary to=functions.{NAME} <|constrain|>json<|message|>",
        "",
        signature=f"to=functions.{NAME}<|channel|>",
        ends_turn=("<|call|>",),
    ),
    _mistral(f"{NAME}[ARGS]"),
    _mistral(f"{NAME}[CALL_ID]call00001[ARGS]", signature=f"[TOOL_CALLS]{NAME}[CALL_ID]"),
    _mistral(f'[{{"name": "{NAME}", "arguments": ', "}]"),
    ToolCallFormat(  # Llama 3 and 4
        parsers.objects,
        ("<|python_tag|>",),
        (),
        f'{{"name": "{NAME}", "parameters": ',
        "}",
        is_pythonic=True,
        bare_opens=('{"name"', '{"type": "function"'),
        ends_turn=("<|eom_id|>",),
    ),
    ToolCallFormat(  # GLM
        parsers.key_value_tags,
        ("<tool_call>",),
        ("</tool_call>",),
        f"<tool_call>{NAME}",
        "</tool_call>",
        (f"<arg_key>{NAME}</arg_key><arg_value>", "</arg_value>"),
        signature=f"<tool_call>{NAME}<arg_key>",
        ends_turn=("<|observation|>",),
    ),
    ToolCallFormat(  # Kimi K2
        parsers.named_json,
        ("<|tool_call_begin|>",),
        ("<|tool_call_end|>",),
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.{NAME}:0"
        "<|tool_call_argument_begin|>",
        "<|tool_call_end|><|tool_calls_section_end|>",
        framing=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ),
    _function_tags("seed:tool_call", ""),
    _invoke_tags("minimax:tool_call"),
    _invoke_tags("｜DSML｜function_calls", "｜DSML｜"),  # DeepSeek
    _invoke_tags("｜DSML｜tool_calls", "｜DSML｜"),
    _json_in("<tool_calls>", "</tool_calls>"),
    _json_in("<tool_calls>", "</tool_calls>", ("[", "]")),
    _json_in("<TOOLCALL>", "</TOOLCALL>", ("[", "]")),
    ToolCallFormat(  # LFM2 and 2.5
        parsers.python_calls,
        ("<|tool_call_start|>",),
        ("<|tool_call_end|>",),
        f"<|tool_call_start|>[{NAME}(",
        ")]<|tool_call_end|>",
        (f"{NAME}=", ""),
        between_fields=", ",
        json_values=True,
        is_pythonic=True,
        hint="List of tools: ",
    ),
)
