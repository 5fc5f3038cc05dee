"""Computers and splits in words, the same in the window and in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backends.common.units import count_text, size_text
from backends.protocol.options import Share

if TYPE_CHECKING:
    from desktop.cluster.peers import PeerStatus

TRUST = "A paired computer is fully trusted: it could run any program here. Pair only your own."
CODE_LIFE = "A code works once, within 10 minutes."
_STATES = {"ready": "Ready", "busy": "In use", "offline": "Offline", "refused": "Refused"}


def state(status: "PeerStatus") -> str:
    return _STATES[status.state]


def details(status: "PeerStatus") -> str:
    if status.problem:
        return str(status.problem)
    devices = [f"{each.name}, {size_text(each.free)} free" for each in status.devices if each.free]
    latency = 1000 * (status.latency_s or 0)
    return " · ".join([*(devices or ["No memory free"]), f"{latency:.{int(latency < 10)}f} ms"])


def shares(parts: Sequence[Share]) -> list[str]:
    names = ["This computer", *(share.name for share in parts[1:])]
    return [
        f"{name}: {count_text(share.layers, 'layer')}, {size_text(share.size)}"
        for name, share in zip(names, parts, strict=False)
    ]
