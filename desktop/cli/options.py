"""Options and parameter types that several commands share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args

import click

from backends.formats.metadata import MAX_LAYERS
from backends.protocol.cancel import CancelToken
from backends.protocol.options import (
    LARGEST_BATCH,
    MAX_CONTEXT,
    MAX_THREADS,
    SMALLEST_BATCH,
    CacheType,
    DeviceChoice,
    LoadOptions,
    SplitMode,
    TemplateName,
)
from backends.protocol.sampling_params import SAMPLING_PARAMS, SamplingParam
from desktop.cli.home import open_registry
from desktop.cli.output import Reporter
from desktop.cluster.trust import PEERS
from desktop.common.text_input import parse_number
from desktop.models.model import EngineChoice, ModelChoice
from desktop.models.resolve import resolve

Command = TypeVar("Command", bound=Callable[..., Any])


class ParamValue(click.ParamType[float]):
    name = "number"

    def __init__(self, param: SamplingParam) -> None:
        self._param = param

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            number = parse_number(str(value))
        except ValueError:
            number = float("nan")
        if not self._param.accepts(number):
            self.fail(f"{value} is out of range. Use {self._param.range_text}.", param, ctx)
        return number


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
engine_option = click.option(
    "--engine",
    is_eager=True,  # --draft-model needs it
    type=click.Choice(get_args(EngineChoice), case_sensitive=False),
    default="auto",
    help="auto is MLX on Apple silicon, and llama.cpp for GGUF files and elsewhere.",
)


context_option = click.option(
    "--context",
    type=click.IntRange(16, MAX_CONTEXT),
    metavar="N",
    help="Tokens that the model can see. Sized to this computer unless given.",
)
template_option = click.option(
    "--template",
    type=click.Choice(get_args(TemplateName)),
    help="A built-in chat template, in place of the model's own.",
)


def _path_of_model(context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    choice = ModelChoice(name, context.params.get("engine", "auto"))
    with open_registry() as registry, Reporter() as reporter:
        return resolve(choice, registry, reporter, CancelToken()).path


_LOAD_OPTIONS = (
    click.option(
        "--device",
        type=click.Choice([*get_args(DeviceChoice), "mps"], case_sensitive=False),
        default="auto",
        callback=lambda _context, _parameter, name: "metal" if name == "mps" else name,
        help="Where the model runs. mps means metal.",
    ),
    context_option,
    click.option(
        "--threads",
        type=click.IntRange(1, MAX_THREADS),
        metavar="N",
        help="CPU threads for llama.cpp.",
    ),
    click.option(
        "--gpu-layers",
        type=click.IntRange(0, MAX_LAYERS),
        metavar="N",
        help="Layers on the GPU, for llama.cpp. As many as fit unless given.",
    ),
    click.option(
        "--experts-on-cpu/--experts-on-gpu",
        default=None,
        help="Where llama.cpp keeps a mixture of experts.",
    ),
    click.option(
        "--cache-type",
        type=click.Choice(get_args(CacheType), case_sensitive=False),
        help="q8_0 halves the context's memory, and q4_0 quarters it.",
    ),
    click.option(
        "--lora",
        "adapter",
        type=click.Path(exists=True, resolve_path=True),
        help="A LoRA adapter: a PEFT folder, a GGUF file, or an mlx-lm folder.",
    ),
    click.option(
        "--draft-model",
        metavar="MODEL",
        callback=_path_of_model,
        help="A much smaller model of the same family, whose guesses speed replies up.",
    ),
    click.option(
        "--prompt-threads",
        type=click.IntRange(1, MAX_THREADS),
        metavar="N",
        help="CPU threads for reading a prompt, for llama.cpp.",
    ),
    click.option(
        "--batch",
        type=click.IntRange(SMALLEST_BATCH, LARGEST_BATCH),
        metavar="N",
        help="The most prompt tokens that are read in one pass.",
    ),
    click.option(
        "--flash-attention/--no-flash-attention",
        default=None,
        help="For llama.cpp. It is on where the device has it.",
    ),
    click.option(
        "--peer",
        "peers",
        multiple=True,
        metavar="NAME",
        help="Split the model with this paired computer, even if it fits here. Repeatable.",
    ),
    click.option("--local", is_flag=True, help="Never split the model."),
    click.option(
        "--split-mode",
        type=click.Choice(get_args(SplitMode), case_sensitive=False),
        help="For MLX: each computer has some layers, or a part of every layer.",
    ),
)


def load_options(command: Command) -> Command:
    for option in reversed(_LOAD_OPTIONS):
        command = option(command)
    return command


def load_options_in(flags: Mapping[str, Any]) -> LoadOptions:
    if flags["local"] and flags["peers"]:
        raise click.UsageError("--local and --peer contradict each other. Give one of them.")
    peers = tuple(PEERS.named(name).name for name in flags["peers"])
    given = {name: flags[name] for name in LoadOptions.__struct_fields__}
    given["peers"] = peers if peers or flags["local"] else None
    return LoadOptions(**given)


def sampling_options(command: Command) -> Command:
    for param in reversed(SAMPLING_PARAMS.values()):
        flags = [f"--{param.name.replace('_', '-')}"]
        if param.name == "temperature":
            flags.insert(0, "--temp")
        command = click.option(*flags, param.name, type=ParamValue(param), help=param.meaning)(
            command
        )
    return command
