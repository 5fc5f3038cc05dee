"""The window's own settings. A key is part of the stored format, and is never renamed."""

from typing import Annotated, Literal

import msgspec

from desktop.store.settings import Setting

Appearance = Literal["system", "light", "dark"]
APPEARANCE = Setting[Appearance]("window.appearance", Appearance, "system")
GEOMETRY = Setting("window.geometry", bytes, b"")
SHOW_CHATS = Setting("window.show_chats", bool, True)
SHOW_SAMPLING = Setting("window.show_sampling", bool, True)
ZOOM_STEPS = (80, 90, 100, 110, 125, 150, 175, 200)
ZOOM = Setting("window.zoom", Annotated[int, msgspec.Meta(ge=50, le=300)], 100)  # per cent
