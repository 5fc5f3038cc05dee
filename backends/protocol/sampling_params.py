"""Sampling settings and their ranges, declared once for the window, the flags and the engines."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from backends.protocol.failure import HomespunError


@dataclass(frozen=True)
class SamplingParam:
    name: str
    label: str
    low: float
    high: float
    meaning: str
    whole: bool = False

    def accepts(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return False
        return self.low <= value <= self.high and (not self.whole or value == int(value))

    @property
    def range_text(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        return f"{kind} from {self.low:.10g} to {self.high:.10g}"


SAMPLING_PARAMS = {
    param.name: param
    for param in (
        SamplingParam("temperature", "Temperature", 0, 5, "Low is steady, high is surprising."),
        SamplingParam("top_p", "Top-p", 0, 1, "Keeps the likeliest share of words."),
        SamplingParam("min_p", "Min-p", 0, 1, "Drops words far behind the best one."),
        SamplingParam(
            "top_k", "Top-k", 0, 1_000_000, "Keeps at most this many words. 0 is off.", True
        ),
        SamplingParam(
            "repetition_penalty", "Repetition", 0.5, 3, "Holds back recent words. 1 is off."
        ),
        SamplingParam(
            "presence_penalty", "Presence", -2, 2, "Holds back any word the reply has used."
        ),
        SamplingParam(
            "frequency_penalty", "Frequency", -2, 2, "Holds a word back more with every use."
        ),
    )
}


class Sampling(msgspec.Struct, frozen=True):
    temperature: float = 0.8
    top_p: float = 0.95
    min_p: float = 0.05
    top_k: int = 0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    temperature_last: bool = False
    logit_bias: dict[int, float] = {}

    def __post_init__(self) -> None:
        for param in SAMPLING_PARAMS.values():
            value = getattr(self, param.name)
            if not param.accepts(value):
                raise HomespunError(
                    "usage", f"{param.label} cannot be {value}.", f"Use {param.range_text}."
                )

    @property
    def filter_temperature(self) -> float:
        """The temperature at which min-p and top-p judge the probabilities."""
        return 1.0 if self.temperature_last else self.temperature

    def updated(self, values: Mapping[str, float]) -> "Sampling":
        return msgspec.structs.replace(self, **usable_values(values))


def usable_values(values: Mapping[str, object]) -> dict[str, float]:
    """The entries that name a sampling parameter and are in range. Model files hold others too."""
    return {
        name: int(value) if SAMPLING_PARAMS[name].whole else float(value)
        for name, value in values.items()
        if name in SAMPLING_PARAMS
        and isinstance(value, int | float)
        and SAMPLING_PARAMS[name].accepts(value)
    }
