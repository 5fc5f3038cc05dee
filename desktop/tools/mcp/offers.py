"""A server's prompts and resources, as the person picks them and as they arrive."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec


class Argument(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    description: str = ""
    required: bool = False


class Offer(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["prompt", "resource", "template"]
    key: str  # a prompt's name, a URI, or a URI template
    title: str
    description: str = ""
    arguments: tuple[Argument, ...] = ()

    def missing(self, values: Mapping[str, str]) -> list[str]:
        return [a.name for a in self.arguments if a.required and not values.get(a.name, "").strip()]


class Listing(NamedTuple):
    offers: list[Offer]
    notes: list[str]  # on what is left out


class File(NamedTuple):
    name: str
    data: bytes
    encoding: str = ""  # if it is known, whatever the file says of itself


class Fetched(NamedTuple):
    """What goes in the composer."""

    text: str
    files: list[File]
