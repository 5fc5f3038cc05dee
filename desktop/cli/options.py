"""Options and parameter types that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from backends.requests import DeviceChoice
from backends.sampling import KNOBS, Knob
from desktop.models.model import EngineChoice
from desktop.text_input import parse_number

Command = TypeVar("Command", bound=Callable[..., Any])

MAX_CONTEXT = 1 << 24


class KnobValue(click.ParamType[float]):
    name = "number"

    def __init__(self, knob: Knob) -> None:
        self._knob = knob

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            number = parse_number(str(value))
        except ValueError:
            number = float("nan")
        if not self._knob.accepts(number):
            self.fail(f"{value} is out of range. Use {self._knob.range_text}.", param, ctx)
        return number


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
engine_option = click.option(
    "--engine",
    type=click.Choice(get_args(EngineChoice), case_sensitive=False),
    default="auto",
    help="auto is MLX on Apple silicon, and llama.cpp for GGUF files and elsewhere.",
)


def load_options(command: Command) -> Command:
    device = click.option(
        "--device",
        type=click.Choice([*get_args(DeviceChoice), "mps"], case_sensitive=False),
        default="auto",
        callback=lambda _context, _parameter, name: "metal" if name == "mps" else name,
        help="Where the model runs. mps means metal.",
    )
    context = click.option(
        "--context",
        type=click.IntRange(16, MAX_CONTEXT),
        metavar="N",
        help="Tokens that the model can see. Sized to this computer unless given.",
    )
    threads = click.option(
        "--threads", type=click.IntRange(1, 512), metavar="N", help="CPU threads for llama.cpp."
    )
    return engine_option(device(context(threads(command))))


def sampling_options(command: Command) -> Command:
    for knob in reversed(KNOBS.values()):
        flags = [f"--{knob.name.replace('_', '-')}"]
        if knob.name == "temperature":
            flags.insert(0, "--temp")
        command = click.option(*flags, knob.name, type=KnobValue(knob), help=knob.meaning)(command)
    return command
