"""The fields that Ollama's requests share: `options` and `keep_alive`."""

import math
import re
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from desktop.api import request

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(f"({_NUMBER})({'|'.join(_UNITS_S)}|$)", re.ASCII)
_LONGEST_DURATION = 64  # characters
_CENTURY_S = 100 * 365 * 24 * 3600
_REPETITION_WINDOW = 64  # the sampler's


def duration_s(value: object) -> float | None:
    """Seconds, or a duration as Go writes it, such as `1h30m`. A negative one is for ever."""
    if value is None or value == "":
        return None
    if isinstance(value, str) and len(value) <= _LONGEST_DURATION:
        unsigned = value[1:] if value[0] in "+-" else value
        terms = _TERM.findall(unsigned)
        if terms and "".join(map("".join, terms)) == unsigned:
            total = sum(float(number) * _UNITS_S.get(unit, 1) for number, unit in terms)
            value = -total if value[0] == "-" else total
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("give seconds, or a duration such as 90s, 10m or 1h30m")
    return float(value) if 0 <= value < _CENTURY_S else math.inf


def _whole(value: object) -> object:
    """Ollama drops a fraction, and so some apps' sliders send one."""
    return int(value) if isinstance(value, float) and math.isfinite(value) else value


Whole = Annotated[int | None, BeforeValidator(_whole)]


class Options(request.RequestBody):
    """Those that only tune the speed, such as `num_gpu` and `num_thread`, are left to the plan."""

    num_ctx: Whole = None
    num_predict: Whole = None
    stop: request.Stops = []
    repeat_last_n: Whole = None
    typical_p: float | None = None
    tfs_z: float | None = None
    mirostat: Whole = None

    @field_validator("seed")
    @classmethod
    def _negative_is_random(cls, seed: int | None) -> int | None:
        return None if seed is None or seed < 0 else seed

    @field_validator("typical_p", "tfs_z")
    @classmethod
    def _keeps_every_token(cls, share: float | None) -> float | None:
        if share and share < 1:
            raise ValueError("Homespun has no such sampler, so set it to 1, and use min_p")
        return share

    @field_validator("mirostat")
    @classmethod
    def _is_off(cls, version: int | None) -> int | None:
        if version:
            raise ValueError("Homespun has no such sampler, so set it to 0, and use min_p")
        return version

    @model_validator(mode="after")
    def _has_our_window(self) -> Self:
        if self.repeat_last_n == 0:
            self.repetition_penalty = 1
        is_other = self.repeat_last_n not in (None, _REPETITION_WINDOW)
        if is_other and self.repetition_penalty not in (None, 1):
            raise ValueError(f"repeat_last_n must be {_REPETITION_WINDOW}, or 0 for no penalty")
        return self

    @property
    def least_context(self) -> int | None:
        return max(0, self.num_ctx or 0) or None


class ModelRequest(BaseModel):
    model: str | None = None
    keep_alive: Annotated[
        float | None, BeforeValidator(duration_s, json_schema_input_type=float | str | None)
    ] = None


class NamingRequest(BaseModel):
    """`name` is the older spelling. Go's client sends both, one of them empty."""

    model: str | None = Field(None, max_length=1000)
    name: str | None = Field(None, max_length=1000)

    @property
    def named(self) -> str:
        return self.model or self.name or ""
