"""The pipe's format: one JSON line `[request id, value]` for each request or event."""

import msgspec

from backends.protocol.events import Event
from backends.protocol.requests import Request

_encoder = msgspec.json.Encoder()
decode_request = msgspec.json.Decoder(tuple[int, Request]).decode
decode_event = msgspec.json.Decoder(tuple[int, Event]).decode


def encode(request_id: int, value: Request | Event) -> bytes:
    return _encoder.encode((request_id, value)) + b"\n"
