"""Reads a Hugging Face model folder: its JSON files and safetensors headers, never its code."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from backends.formats import idefics3
from backends.formats.gguf_header import FETCH_AGAIN, cut_short
from backends.protocol.failure import HomespunError

MAX_JSON_BYTES = 128 << 20


@dataclass(frozen=True)
class Tensor:
    file: Path
    dtype: str
    shape: tuple[int, ...]
    start: int
    size: int


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = self.json("config.json", required=True)
        self.generation_config = self.json("generation_config.json")
        self.tokenizer_config = self.json("special_tokens_map.json") | {
            key: value
            for key, value in self.json("tokenizer_config.json").items()
            if value is not None
        }

    @property
    def text_config(self) -> dict[str, Any]:
        """The language model's settings, which vision models nest."""
        if idefics3.is_idefics3(self.config):
            return idefics3.text_config(self.config)
        return self.config | (self.config.get("text_config") or {})

    def preprocessing(self, origin: str = "") -> idefics3.Preprocessing:
        """How an Idefics3 model's pictures are prepared. `origin` is its name in an error."""
        alone, combined = idefics3.PROCESSOR_FILES
        settings = self.json(combined).get("image_processor") or self.json(alone)
        try:
            return idefics3.preprocessing(settings, self.config)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            problem = "has an unusable" if settings else "has no"
            raise HomespunError(
                "bad_model",
                f"{origin or self.path} {problem} {alone}, which says how to prepare a picture.",
                "Use a complete copy of the model, or a GGUF version of it.",
                repr(error),
            ) from None

    def require(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise HomespunError(
                "bad_model",
                f"{self.path} is not a complete model: it has no {name}.",
                "Choose a .gguf file, or a folder with config.json, tokenizer.json and "
                "model.safetensors.",
            )
        return self.path / name

    def json(self, name: str, required: bool = False) -> dict[str, Any]:
        if not required and not (self.path / name).is_file():
            return {}
        with self.require(name).open("rb") as file:
            return parse_json(file.read(MAX_JSON_BYTES), self.path / name)

    def special_token(self, name: str) -> str | None:
        token = self.tokenizer_config.get(name)
        token = token.get("content") if isinstance(token, dict) else token
        return token if isinstance(token, str) else None

    def token_ids(self, key: str) -> list[int]:
        """The ids under `key` in every config, since they often disagree and all are meant."""
        found: list[int] = []
        for config in (self.generation_config, self.config, self.text_config):
            value = config.get(key)
            values = value if isinstance(value, list) else [value]
            found += [token for token in values if isinstance(token, int)]
        return list(dict.fromkeys(found))

    def template(self) -> str | None:
        if (file := self.path / "chat_template.jinja").is_file():
            return file.read_text(encoding="utf-8-sig", errors="replace")
        template = self.tokenizer_config.get("chat_template")
        template = template or self.json("chat_template.json").get("chat_template")
        if isinstance(template, list):
            named = {entry.get("name"): entry.get("template") for entry in template}
            template = named.get("default")
        return template if isinstance(template, str) else None

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        index = self.json("model.safetensors.index.json").get("weight_map", {})
        names = {Path(name).name for name in index.values()}
        present = {file.name for file in self.path.glob("model*.safetensors")}
        # Some quantised repositories keep the original's index, which names none of their files.
        wanted = names if names & present else present or {"model.safetensors"}
        return {
            name: tensor
            for file in sorted(wanted)
            for name, tensor in _read_tensors(self.require(file)).items()
        }


def parse_json(data: bytes, source: Path | str) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise HomespunError("bad_model", f"{source} is damaged: it is not valid JSON.", FETCH_AGAIN)
    return value


def _read_tensors(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        return parse_tensors(file.read, path.stat().st_size, path)


def parse_tensors(read: Callable[[int], bytes], size: int, path: Path) -> dict[str, Tensor]:
    """The header of a safetensors file of `size` bytes, which `read` gives from its start."""
    length = int.from_bytes(read(8), "little")
    if length > MAX_JSON_BYTES:
        raise HomespunError("bad_model", f"{path} is not a safetensors file.", FETCH_AGAIN)
    if 8 + length > size:
        raise cut_short(path)
    entries = parse_json(read(length), path)
    entries.pop("__metadata__", None)
    tensors = {}
    for name, entry in entries.items():
        start, end = entry["data_offsets"]
        if 8 + length + end > size:
            raise cut_short(path)
        shape = tuple(entry["shape"])
        tensors[name] = Tensor(path, entry["dtype"], shape, 8 + length + start, end - start)
    return tensors
