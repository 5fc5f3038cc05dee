"""Reads a model's config and card from the hub, taking only the first bytes of its weights."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2

from backends.formats.convertible import gguf_architecture
from backends.formats.gguf_header import MAX_HEADER_BYTES, GgufHeader, parse_header
from backends.formats.metadata import folder_config, gguf_config
from backends.formats.model_config import ModelConfig
from backends.formats.model_folder import ModelFolder, Tensor, parse_tensors
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError
from desktop.models.hub import api
from desktop.models.variants import ModelFile, VariantFiles

_FIRST_REQUEST = 256 << 10
_LONGEST_CARD = 100_000
_SETTINGS_FILES = re.compile(r"(config|generation_config|tokenizer_config)\.json|chat_template\..*")


class _Start:
    """The start of a remote file, fetched in growing ranges as it is needed."""

    def __init__(self, reader: "RemoteReader", file: ModelFile) -> None:
        self._reader, self._file = reader, file
        self.data = bytearray()
        self._at = 0

    def extend(self, wanted: int) -> None:
        reader, held = self._reader, len(self.data)
        if wanted <= held:
            return
        end = min(self._file.size, max(wanted, 3 * held, _FIRST_REQUEST))
        with api.open_range(
            reader.client, reader.listing, self._file, held, end, reader.cancel
        ) as sent:
            del self.data[sent.position :]  # a server that ignores ranges starts again
            for block in sent.blocks:
                self.data += block
                if len(self.data) >= end:
                    break

    def read(self, count: int) -> bytes:
        start, self._at = self._at, min(self._at + count, self._file.size, MAX_HEADER_BYTES)
        self.extend(self._at)
        return bytes(self.data[start : self._at])


class RemoteReader:
    def __init__(
        self, client: httpx2.Client, listing: api.RepositoryListing, cancel: CancelToken
    ) -> None:
        self.client, self.listing, self.cancel = client, listing, cancel

    def gguf(self, variant: VariantFiles) -> ModelConfig:
        with api.explained(self.listing.repository):
            headers = [self._gguf_header(file) for file in variant.files]
        return gguf_config(headers, self._name(variant.files[0]))

    def safetensors(self, variant: VariantFiles) -> tuple[ModelConfig, Failure | None]:
        """The config, and why llama.cpp cannot have this model, if it cannot."""
        repository = self.listing.repository
        tensors: dict[str, Tensor] = {}
        with tempfile.TemporaryDirectory() as scratch:
            with api.explained(repository):
                for file in variant.files:
                    read = _Start(self, file).read
                    if _SETTINGS_FILES.fullmatch(file.path):
                        Path(scratch, file.path).write_bytes(read(file.size))
                    elif file.path.endswith(".safetensors"):
                        tensors |= parse_tensors(read, file.size, Path(self._name(file)))
            folder = ModelFolder(Path(scratch))
            config = folder_config(folder, tensors, repository)
        try:
            gguf_architecture(folder.config, repository)
        except HomespunError as error:
            return config, error.failure
        return config, None

    def card(self) -> str:
        for file in self.listing.files:
            if file.path == "README.md":
                with contextlib.suppress(HomespunError), api.explained(self.listing.repository):
                    return readable_card(_Start(self, file).read(_LONGEST_CARD))
        return ""

    def _gguf_header(self, file: ModelFile) -> GgufHeader:
        start = _Start(self, file)
        return parse_header(start.data, file.size, self._name(file), start.extend)

    def _name(self, file: ModelFile) -> str:
        return f"{self.listing.repository}/{file.path}"


@contextlib.contextmanager
def reading(listing: api.RepositoryListing, cancel: CancelToken) -> Iterator[RemoteReader]:
    with api.new_client() as client:
        yield RemoteReader(client, listing, cancel)


def settings_of(listing: api.RepositoryListing, cancel: CancelToken) -> dict[str, Any]:
    """Its config.json. Empty if it has none."""
    with reading(listing, cancel) as reader, tempfile.TemporaryDirectory() as scratch:
        for file in listing.files:
            if file.path == "config.json":
                with api.explained(listing.repository):
                    Path(scratch, file.path).write_bytes(_Start(reader, file).read(file.size))
                return ModelFolder(Path(scratch)).config
    return {}


def readable_card(data: bytes) -> str:
    """Without its front matter, badges and HTML tags, which would only be shown as text."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    text = re.sub(r"\A---\n.*?\n---\n", "", text, flags=re.DOTALL)
    markup = re.compile(
        r"<!--[^>]{0,2000}>|</?[a-zA-Z]\w*(\s[^<>]{0,2000})?/?>|!\[[^][]*\]\([^()]*\)"
    )
    parts = re.split(r"(```.*?```|`[^`\n]*`)", text, flags=re.DOTALL)
    for index in range(0, len(parts), 2):
        lines = parts[index].split("\n")
        # HTML is usually indented, and without its tags would pass for code.
        prose = "\n".join(
            line.lstrip() if line.lstrip().startswith("<") else line for line in lines
        )
        parts[index] = re.sub(r"\[\]\([^()]*\)", "", markup.sub("", prose))
    return "".join(parts).strip()
