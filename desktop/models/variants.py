"""Groups the files of a repository or folder into the models that they make."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from backends.formats import projectors
from backends.formats.gguf_header import SHARD_NAME, shard_names
from backends.protocol.failure import HomespunError

_QUANTISATION = re.compile(
    r"(?<![a-z0-9])((?:UD-)?(?:[IT]?Q\d(?:_[a-z0-9]{1,3}){1,3}|B?F16|F32|(?:MX|NV)FP4(?:_MOE)?))"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
_COMPANION = re.compile(r"^(mtp-|dflash-|eagle3-|imatrix)|mmproj|\.imatrix\.gguf$", re.IGNORECASE)
# About four bits a weight is the usual best trade of size against quality.
_PREFERRED = (
    "Q4_K_M", "UD-Q4_K_M", "UD-Q4_K_XL", "Q4_K_S", "Q4_0", "MXFP4", "MXFP4_MOE", "IQ4_XS",
    "IQ4_NL", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0", "F16", "BF16",
)  # fmt: skip
# Data only: a repository's code is never fetched.
_FOLDER_FILES = re.compile(
    r"(config|generation_config|tokenizer|tokenizer_config|special_tokens_map|chat_template"
    r"|preprocessor_config|processor_config|hf_quant_config|modules|model\.safetensors\.index)\.json"
    r"|chat_template\.jinja|model[\w.-]*\.safetensors"
)
_UNSAFE_PATH = re.compile(r'(^|/)\.{0,2}(/|$)|[\\:*?"<>|\x00-\x1f]')


@dataclass(frozen=True)
class ModelFile:
    path: str  # within the repository or folder, with forward slashes
    size: int
    sha256: str | None = None
    git_sha1: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


@dataclass(frozen=True)
class VariantFiles:
    """One GGUF quantisation with all its shards, or a safetensors model with no label."""

    label: str | None
    files: tuple[ModelFile, ...]
    missing: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def require_complete(self, source: str) -> None:
        if self.missing:
            message = f"{source} is incomplete: it has no {self.missing[0]}."
            raise HomespunError("bad_model", message, "Choose another quantisation or model.")


def is_companion(name: str) -> bool:
    """A GGUF file that goes with a model: its vision projector, or a draft model."""
    return name.lower().endswith(".gguf") and bool(_COMPANION.search(name))


def projector_in(files: Iterable[ModelFile]) -> tuple[ModelFile, ...]:
    """The one that goes with a repository's GGUF model, if it has any."""
    found = [
        f for f in files if projectors.is_projector(f.name) and not _UNSAFE_PATH.search(f.path)
    ]
    return tuple(sorted(found, key=lambda file: projectors.preference(file.name))[:1])


def nothing_to_run(source: str) -> HomespunError:
    remedy = "Look on huggingface.co for a version whose name ends in GGUF."
    return HomespunError("unsupported", f"{source} has no GGUF or safetensors model.", remedy)


def gguf_variants(files: Iterable[ModelFile]) -> list[VariantFiles]:
    present = {
        file.path: file
        for file in files
        if file.path.lower().endswith(".gguf")
        and not _UNSAFE_PATH.search(file.path)
        and not is_companion(file.name)
    }
    groups = {shard_names(path)[0]: shard_names(path) for path in sorted(present)}
    labels = {first: quantisation_in(first) for first in groups}
    uses = Counter(labels.values())
    return [
        VariantFiles(
            labels[first] if labels[first] and uses[labels[first]] == 1 else _stem(first),
            tuple(present[path] for path in paths if path in present),
            tuple(path for path in paths if path not in present),
        )
        for first, paths in groups.items()
    ]


def safetensors_variant(files: Iterable[ModelFile]) -> VariantFiles | None:
    wanted = tuple(file for file in files if _FOLDER_FILES.fullmatch(file.path))
    names = {file.path for file in wanted}
    weights = sorted(name for name in names if name.endswith(".safetensors"))
    if not weights:
        return None
    needed = ["config.json", "tokenizer.json"]
    if shard := re.fullmatch(r"(.*)-\d{5}-of-(\d{5,6})\.safetensors", weights[-1]):
        count = int(shard[2])
        if len(weights) < count:
            needed += [f"{shard[1]}-{n:05}-of-{shard[2]}.safetensors" for n in range(1, count + 1)]
    return VariantFiles(None, wanted, tuple(name for name in needed if name not in names))


def pick(
    variants: Sequence[VariantFiles], wanted: str | None, file: str | None = None
) -> VariantFiles | None:
    """The variant with that file or quantisation; with neither, the best default."""
    if file:
        return next((v for v in variants if file in (each.path for each in v.files)), None)
    if wanted:
        for name in (wanted.upper(), f"UD-{wanted.upper()}"):
            for variant in variants:
                if name in ((variant.label or "").upper(), quantisation_in(variant.label or "")):
                    return variant
        return None
    return min(variants, key=_default_order, default=None)


def _default_order(variant: VariantFiles) -> tuple[bool, int, int]:
    return bool(variant.missing), preference(variant.label), variant.size


def preference(label: str | None) -> int:
    quantisation = quantisation_in(label or "")
    return _PREFERRED.index(quantisation) if quantisation in _PREFERRED else len(_PREFERRED)


def quantisation_in(path: str) -> str | None:
    found = _QUANTISATION.findall(path)
    return found[-1].upper() if found else None


def _stem(path: str) -> str:
    shard = SHARD_NAME.fullmatch(path)
    return (shard["stem"] if shard else path[: -len(".gguf")]).replace("/", "-")
