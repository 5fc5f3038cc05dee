"""The blocks of one of Claude's messages, as thoughts, words, artifacts and tool calls."""

import html
import json
import re
from collections import deque
from typing import Any

from backends.protocol.messages import CallPart, Part, ReasoningPart, ResultPart, TextPart
from desktop.chat.transfer.builder import absence_note, field, items, joined, words
from desktop.chat.transfer.claude_artifacts import Artifact, Artifacts
from desktop.common.text_input import well_formed
from desktop.markdown.escaping import link
from desktop.store.merge import IMAGE_NOTE, file_note

_UNSEEN = ("token_budget", "injected_prompt_block", "flag", "redacted_thinking", "tool_result")
# Before there were blocks, these were written into the text.
_TAGGED = re.compile(r"<(antThinking|antArtifact)\b([^<>]*)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_ATTRIBUTE = re.compile(r'\b(\w{1,20})="([^"]*)"')
_PLACEHOLDER = re.compile(r"```\s?This block is not supported on your current device yet\.\s?```")


class Content:
    """`steps` are the rounds that end in a call. `reasoning` and `text` are the last round's."""

    def __init__(self, message: Any, is_reply: bool, artifacts: Artifacts) -> None:
        self.artifacts, self._is_reply = artifacts, is_reply
        self._steps: list[Part] = []
        self._thoughts: list[str] = []
        self._texts: list[str] = []
        self._places: dict[str, int] = {}  # of this round's artifacts, in its texts
        blocks = items(message, "content")
        results = _results_by_call(blocks)
        for number, block in enumerate(blocks):
            self._take(block, f"{words(message, 'uuid')[-12:]}-{number}", results.get(number))
        # The message's own `text` is a flattened copy, and all that an old export has.
        if not (self._steps or joined(*self._thoughts, *self._texts)):
            flat = words(message, "text") or words(message, "content")
            self._say(_PLACEHOLDER.sub(absence_note("a tool step"), flat) if is_reply else flat)
        self.steps = tuple(self._steps)
        self.reasoning, self.text = joined(*self._thoughts), joined(*self._texts)

    def _take(self, block: Any, call_id: str, result: Any) -> None:
        kind = words(block, "type")
        if kind == "thinking":
            summaries = (words(each, "summary") for each in items(block, "summaries"))
            self._thoughts.append(words(block, "thinking").strip() or joined(*summaries))
        elif kind == "tool_use" and self._is_reply:
            self._call(block, call_id, result)
        elif kind == "image":
            self._texts.append(IMAGE_NOTE)
        elif kind not in _UNSEEN:
            self._say(words(block, "text") or ("" if kind in ("text", "") else absence_note(kind)))
            self._texts.append(_sources(items(block, "citations")))

    def _say(self, text: str) -> None:
        if not self._is_reply:
            self._texts.append(text)
            return
        start = 0
        for found in _TAGGED.finditer(text):
            self._texts.append(text[start : found.start()].strip())
            start, inside = found.end(), found[3].strip("\n")
            named = {key: html.unescape(value) for key, value in _ATTRIBUTE.findall(found[2])}
            arguments = named | {"id": named.get("identifier"), "content": inside}
            if found[1] == "antThinking":
                self._thoughts.append(inside)
            elif artifact := self.artifacts.made_by("artifacts", arguments):
                self._show(artifact)
            else:
                self._texts.append(inside)
        self._texts.append(re.sub(r"\A\n*(?: (?! ))?", "", text[start:].rstrip()))

    def _show(self, artifact: Artifact) -> None:
        """Of a run of edits, only the outcome is shown."""
        self.artifacts = self.artifacts.including(artifact)
        if artifact.key in self._places:
            self._texts[self._places[artifact.key]] = ""
        self._places[artifact.key] = len(self._texts)
        self._texts.append(artifact.markdown)

    def _call(self, block: Any, call_id: str, result: Any) -> None:
        name, arguments = words(block, "name"), field(block, "input")
        has_failed = field(result, "is_error") is True
        if not has_failed and (artifact := self.artifacts.made_by(name, arguments)):
            self._show(artifact)
            self._texts.append(_sources(items(arguments, "md_citations")))
            return
        if thoughts := joined(*self._thoughts):
            self._steps.append(ReasoningPart(thoughts))
        if text := joined(*self._texts):
            self._steps.append(TextPart(text))
        self._thoughts, self._texts, self._places = [], [], {}
        server = words(block, "integration_name")
        self._steps.append(CallPart(call_id, name, _storable(arguments), server=server))
        if result is not None:
            told = joined(words(result, "content"), *map(_result_text, items(result, "content")))
            self._steps.append(ResultPart(call_id, told, "failed" if has_failed else "done"))


def _results_by_call(blocks: list[Any]) -> dict[int, Any]:
    """By the call's place. Older exports have no ids, and answer a tool's calls in order."""
    waiting: dict[str, deque[int]] = {}
    results = {}
    for number, block in enumerate(blocks):
        if words(block, "type") == "tool_use":
            waiting.setdefault(words(block, "id") or words(block, "name"), deque()).append(number)
        elif words(block, "type") == "tool_result" and (
            calls := waiting.get(words(block, "tool_use_id")) or waiting.get(words(block, "name"))
        ):
            results[calls.popleft()] = block
    return results


def _result_text(item: Any) -> str:
    match words(item, "type"):
        case "image":
            return IMAGE_NOTE
        case "local_resource":
            return file_note(words(item, "name") or words(item, "file_path"))
        case "knowledge" if address := words(item, "url"):
            # Claude shows only the link, and whole web pages would fill a local model's context.
            return f"{words(item, 'title')}\n{address}".strip()
        case kind:
            return words(item, "text") or (absence_note(kind) if kind not in ("text", "") else "")


def _storable(arguments: Any) -> dict[str, Any]:
    """Python's JSON allows lone surrogates and NaN, which the store's does not."""
    given = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    text = well_formed(json.dumps(given, ensure_ascii=False))
    return dict(json.loads(text, parse_constant=str))


def _sources(citations: list[Any]) -> str:
    addresses = (words(each, "details", "url") or words(each, "url") for each in citations)
    links = [link("", address) for address in dict.fromkeys(addresses) if address]
    return f"Sources: {', '.join(links)}" if links else ""
