"""A scripted engine with Qwen3.5's vocabulary and template, so that token counts are real ones.

Its model is a JSON file: the paths of those two, and of a log of prompts. Asked to read the note,
it calls the agent's shell tool. It answers with the code word only if that is in its prompt.
"""

import json
import re
from dataclasses import replace
from pathlib import Path

import llama_cpp
import numpy as np

from backends.engines.base import Engine, Placement
from backends.engines.llama.library import open_model
from backends.engines.llama.vocabulary import LlamaVocabulary
from backends.engines.placement import load_with_fallback
from backends.formats.model_config import Layer, ModelConfig
from backends.planning.memory_plan import Plan
from backends.protocol.events import Listener
from backends.protocol.requests import Load, Probe
from backends.protocol.results import EngineReport
from backends.sampling.sampler import SamplerState, sample
from tests.support.dummy_engine import Behaviour, DummyEngine

FIRST, SECOND, SEARCH = "Read the note.", "What was the code word?", "Look a tool up."
_SHELL_TOOLS = {"Bash": "command", "bash": "command", "exec_command": "cmd"}
_HEADER = "<|im_start|>assistant\n"


def probe(request: Probe) -> EngineReport:
    return EngineReport("1", ["cpu"], [])


def read_config(path: Path) -> ModelConfig:
    template = Path(json.loads(path.read_bytes())["template"]).read_text()
    return ModelConfig("dummy", "", 262_144, 8, 248_320, (Layer(1000, 16),) * 4, 1000, template)


def load(request: Load, emit: Listener) -> Engine:
    config, script = read_config(Path(request.path)), json.loads(Path(request.path).read_bytes())
    return load_with_fallback(
        request, config, [], lambda plan, _: _ScriptedEngine(script, config, plan), emit
    )


def _reply(prompt: str) -> str:
    tool = next((name for name in _SHELL_TOOLS if f'"name": "{name}"' in prompt), None)
    if not tool:
        return '{"title": "A note"}'
    if SEARCH in prompt:
        if "<tool_response>" not in prompt.rpartition(SEARCH)[2]:
            return _call("ToolSearch", query="select:WebFetch", max_results="1")
        return "It is offered." if '"name": "WebFetch"' in prompt else "It is missing."
    if word := re.search(r"code word is (\w+-\d+)", prompt):
        return f"It was {word[1]}." if SECOND in prompt else f"It says {word[1]}."
    if "<tool_response>" in prompt.rpartition(FIRST)[2]:
        return "The call failed."
    return _call(tool, **{_SHELL_TOOLS[tool]: "cat note.txt"})


def _call(tool: str, **arguments: str) -> str:
    values = "".join(
        f"<parameter={key}>\n{each}\n</parameter>\n" for key, each in arguments.items()
    )
    return f"<tool_call>\n<function={tool}>\n{values}</function>\n</tool_call>"


class _ScriptedEngine(DummyEngine):  # type: ignore[misc]
    chunk_range = (512, 2048)

    def __init__(self, script: dict[str, str], config: ModelConfig, plan: Plan) -> None:
        super().__init__(Behaviour(), config, plan, Placement())
        params = llama_cpp.llama_model_default_params()
        params.vocab_only = True
        self.vocabulary = LlamaVocabulary(open_model(Path(script["vocabulary"]), params))
        self.config = replace(config, vocabulary_size=self.vocabulary.size)
        self._log = Path(script["log"])

    def _sample(self, tokens: list[int], sampler: SamplerState) -> int:
        def text(part: list[int]) -> str:
            return b"".join(map(self.vocabulary.token_bytes, part)).decode(errors="replace")

        prompt = text(tokens[: len(tokens) - sampler.position])
        if not sampler.position:
            with self._log.open("a") as log:
                print(json.dumps(prompt), file=log)
        is_thinking = prompt.endswith(f"{_HEADER}<think>\n")
        whole = "I will see.\n</think>\n\n" * is_thinking + _reply(prompt) + "<|im_end|>"
        script = self.vocabulary.encode(whole)
        logits = np.zeros(self.vocabulary.size, np.float32)
        logits[script[min(sampler.position, len(script) - 1)]] = 60
        return sample(logits, sampler)
