"""The pipe's format: one JSON line `[request id, value]` for each request or event."""

import functools
import operator
from typing import Any

import msgspec

from backends.protocol.events import Event
from backends.protocol.requests import Request

_encoder = msgspec.json.Encoder()
_AnyRequest: Any = functools.reduce(operator.or_, Request.__subclasses__())
decode_request = msgspec.json.Decoder(tuple[int, _AnyRequest]).decode
decode_event = msgspec.json.Decoder(tuple[int, Event]).decode


def encode(request_id: int, value: Request[Any] | Event) -> bytes:
    return _encoder.encode((request_id, value)) + b"\n"
