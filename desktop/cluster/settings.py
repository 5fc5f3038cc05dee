"""The worker's settings. A key is part of the stored format, and is never renamed."""

import msgspec

from backends.common.addresses import EVERY_ADDRESS
from desktop.store.settings import Setting

DEFAULT_PORT = 7433


class Sharing(msgspec.Struct, frozen=True, omit_defaults=True):
    host: str = EVERY_ADDRESS
    port: int = DEFAULT_PORT
    limit: int | None = None  # bytes; with none, whatever is free
    name: str = ""  # with none, the computer's own
    threads: int | None = None


SHARING = Setting("sharing.options", Sharing, Sharing())
SWITCHED_ON = Setting("sharing.on", bool, False)
