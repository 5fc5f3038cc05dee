"""What is known about a model before it is fetched or loaded: its abilities and its variants."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from backends.common.files import paths_in
from backends.common.units import parameters_text, tokens_text
from backends.formats.convertible import architecture_after, gguf_architecture
from backends.formats.metadata import read_config
from backends.formats.model_config import Layer, ModelConfig
from backends.formats.model_folder import ModelFolder
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.protocol.options import EngineName, LoadOptions
from desktop.models import catalogue, quantisations, scan, variants
from desktop.models.model import EngineChoice, Model, ModelChoice, default_engine, title_of
from desktop.models.reference import RepositoryReference, parse_local, tidied
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import find_installed, reference_for, refuse_if_another_apps
from desktop.models.variants import ModelFile, VariantFiles

_REASONING = re.compile(r"think|<\|channel|reasoning_content", re.IGNORECASE)
_AUTOMATIC = LoadOptions()
_CONVERSIONS = ("Q8_0", "Q4_K_M", "F16")


@dataclass(frozen=True)
class ModelVariant:
    """One quantisation of a model, for one engine."""

    label: str
    choice: ModelChoice
    engine: EngineName
    download_size: int
    config: ModelConfig
    files: int = 1
    is_default: bool = False
    own_options: LoadOptions = _AUTOMATIC  # those that another app keeps with it


@dataclass
class Overview:
    name: str
    variants: list[ModelVariant] = field(default_factory=list)
    config: ModelConfig | None = None  # None if the header could not be read
    licence: str | None = None
    gated: bool = False
    companions: list[str] = field(default_factory=list)
    card: str = ""
    problem: Failure | None = None
    model: Model | None = None  # if it is on this computer

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def abilities(self) -> list[str]:
        template = (self.config and self.config.template) or ""
        has_projector = any("mmproj" in name.lower() for name in self.companions)
        found = {
            "reasoning": _REASONING.search(template),
            "tools": re.search(r"\btools\b", template),
            "images": has_projector
            or (self.config and (self.config.has_vision or self.config.projector_bytes)),
        }
        return [name for name, has in found.items() if has]

    @property
    def traits(self) -> list[str]:
        """A few words each, for a line under the model's name."""
        shape = []
        if config := self.config:
            shape = [
                f"{parameters_text(config.parameters)} parameters",
                f"{tokens_text(config.trained_context)} context",
                "Mixture of experts" * (config.expert_share < 1),
            ]
        abilities = [ability.capitalize() for ability in self.abilities]
        return list(filter(None, [*shape, *abilities, self.licence, "Gated" * self.gated]))


def overview_of(choice: ModelChoice, registry: ModelRegistry, cancel: CancelToken) -> Overview:
    """A path or an installed model's name is read from the disk, and anything else from the hub."""
    text = tidied(choice.text)
    if local := parse_local(text):
        found = [] if local.path.is_file() else list(scan.models_in(local.path, ""))
        found = [model for model in found if model.kind == "chat"]
        path = found[0].path if found else str(local.path)
        engine: EngineName = "mlx" if Path(path).is_dir() else "llama.cpp"
        return local_overview(Model(path, path, engine), choice.engine)
    if model := find_installed(text, registry):
        return local_overview(model, choice.engine)
    refuse_if_another_apps(text, registry.library)
    return repository_overview(reference_for(choice), choice.engine, cancel)


def rough_config(
    size: float, active_size: float, label: str | None, engine: EngineName
) -> ModelConfig:
    """A typical recent model of this size, for when its header has not been read."""
    count, experts = 32, max(0.0, size - active_size / 2) * (active_size < size)
    layer = Layer(round(size / count), 1024, 0, 0, round(experts / count), 1536)
    width = min(5120, round(size**0.5 / 20))
    return ModelConfig(
        *("", label or "", 32768, width, 150_000, (layer,) * count, 0),
        expert_share=active_size / 2 / experts if experts else 1,
        formats={quantisations.number_format(label, engine): 1.0},
    )


def starter_overview(entry: catalogue.CatalogueEntry) -> Overview:
    """From the catalogue alone, with no network."""
    engine, label, scale = default_engine(), entry.quantisation, 1e9
    if engine == "mlx":
        label = f"{quantisations.bits(label) or 16}-bit"
    elif label is None:  # it is converted from 16 bits
        label, scale = "Q8_0", 1e9 * 8.5 / 16
    config = rough_config(entry.gb * scale, (entry.active_gb or entry.gb) * scale, label, engine)
    variant = ModelVariant(
        label, ModelChoice(entry.name), engine, round(entry.gb * 1e9), config, 1, True
    )
    return Overview(entry.reference(engine).repository, [variant])


def local_overview(model: Model, engine: EngineChoice = "auto") -> Overview:
    path = Path(model.path)
    overview = Overview(model.name, model=model)
    try:
        overview.config = config = read_config(path, model.projector)
    except (HomespunError, OSError) as error:
        overview.problem = failure_from(error)
        return overview
    label = model.quantisation or config.quantisation
    overview.variants = [
        ModelVariant(label, model.choice, model.engine, 0, config, 1, True, model.defaults.load)
    ]
    if path.is_file():
        overview.companions = [
            f.name for f in paths_in(path.parent, "*.gguf") if variants.is_companion(f.name)
        ]
    elif (default_engine() if engine == "auto" else engine) != "mlx" and _converts(path):
        overview.variants = _conversions(model.name, config, 0)[:1]
    return overview


def _converts(folder: Path) -> bool:
    try:
        return bool(gguf_architecture(ModelFolder(folder).config, str(folder)))
    except HomespunError:
        return False


def repository_overview(
    reference: RepositoryReference, engine: EngineChoice, cancel: CancelToken
) -> Overview:
    """Reads one header. The other quantisations are the same model at another size."""
    from desktop.models.hub import api, remote

    listing = api.list_files(reference.repository, reference.revision, cancel)
    name = reference.repository
    overview = Overview(name, licence=listing.licence, gated=listing.gated)
    overview.companions = [f.path for f in listing.files if variants.is_companion(f.name)]
    ggufs = [variant for variant in variants.gguf_variants(listing.files) if not variant.missing]
    weights = variants.safetensors_variant(listing.files)
    on_mlx = (default_engine() if engine == "auto" else engine) == "mlx"
    default = variants.pick(ggufs, reference.quantisation, reference.file) or variants.pick(
        ggufs, None
    )

    with remote.reading(listing, cancel) as reader:
        overview.card = reader.card()
        try:
            if weights and (on_mlx or not default):
                weights.require_complete(name)
                overview.config, unconvertible = reader.safetensors(weights)
                overview.problem = None if on_mlx else unconvertible
                if not overview.problem:
                    overview.variants = _safetensors_variants(
                        name, overview.config, weights, on_mlx
                    )
                return overview
            if not default:
                raise variants.nothing_to_run(name)
            overview.config = reader.gguf(default)
        except HomespunError as error:
            overview.problem = error.failure
    if overview.config or (overview.problem and overview.problem.kind in ("access", "network")):
        projector = variants.projector_in(listing.files)
        ggufs.sort(key=lambda variant: variant.size)
        overview.variants = [
            _gguf_variant(name, each, each is default, overview.config, projector) for each in ggufs
        ]
    return overview


def _gguf_variant(
    name: str,
    variant: VariantFiles,
    is_default: bool,
    read: ModelConfig | None,
    projector: tuple[ModelFile, ...],
) -> ModelVariant:
    label = variant.label or ""
    config = read or rough_config(variant.size, variant.size, label, "llama.cpp")
    if not is_default:
        config = config.requantised(
            variant.size, label, quantisations.number_format(label, "llama.cpp")
        )
    config = replace(config, projector_bytes=sum(file.size for file in projector))
    choice = ModelChoice(f"{name}:{label}")
    fetched = VariantFiles(label, variant.files + projector)
    return ModelVariant(
        label, choice, "llama.cpp", fetched.size, config, len(fetched.files), is_default
    )


def _safetensors_variants(
    name: str, config: ModelConfig, weights: VariantFiles, on_mlx: bool
) -> list[ModelVariant]:
    if not on_mlx:
        return _conversions(name, config, weights.size)
    choice, files = ModelChoice(name, "mlx"), _count_weights(weights.files)
    return [
        ModelVariant(
            config.quantisation, choice, "mlx", weights.size, config, files, is_default=True
        )
    ]


def _count_weights(files: tuple[ModelFile, ...]) -> int:
    return sum(file.path.endswith(".safetensors") for file in files)


def _conversions(name: str, config: ModelConfig, download_size: int) -> list[ModelVariant]:
    found: list[ModelVariant] = []
    config = replace(config, architecture=architecture_after(config.architecture))
    for label in _CONVERSIONS:
        bits, number_format = quantisations.converted(label, config.width)
        converted = config.requantised(round(config.parameters * bits / 8), label, number_format)
        choice = ModelChoice(f"{name}:{label}")
        found.append(
            ModelVariant(label, choice, "llama.cpp", download_size, converted, 1, not found)
        )
    return found
