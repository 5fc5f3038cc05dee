"""The window's settings. A key is part of the stored format, and is never renamed."""

from typing import Annotated, Literal

import msgspec

from desktop.models.model import ModelChoice
from desktop.store.records import ReplyOptions
from desktop.store.settings import Setting

REPLY_OPTIONS = Setting("reply.options", ReplyOptions, ReplyOptions())
SYSTEM_PROMPT = Setting("chat.system_prompt", str, "")  # what a new chat starts with
PRESETS = Setting[dict[str, ReplyOptions]]("reply.presets", dict[str, ReplyOptions], {})
SAVED_PROMPTS = Setting[dict[str, str]]("chat.saved_prompts", dict[str, str], {})
WRITE_TITLES = Setting("chat.write_titles", bool, True)
CLOSED_FOLDERS = Setting[list[str]]("chat.closed_folders", list[str], [])
NEW_CHAT_DRAFT = Setting("chat.new_draft", str, "")
OPEN_CHAT = Setting[str | None]("chat.open", str | None, None)

MODEL = Setting[ModelChoice | None]("model.last", ModelChoice | None, None)
# Set while a model loads and after its engine dies, so that the next start does not repeat a crash.
SUSPECT_MODEL = Setting[str | None]("model.suspect", str | None, None)

Appearance = Literal["system", "light", "dark"]
APPEARANCE = Setting[Appearance]("window.appearance", Appearance, "system")
GEOMETRY = Setting("window.geometry", bytes, b"")
SHOW_CHATS = Setting("window.show_chats", bool, True)
SHOW_SAMPLING = Setting("window.show_sampling", bool, True)
ZOOM_STEPS = (80, 90, 100, 110, 125, 150, 175, 200)
ZOOM = Setting("window.zoom", Annotated[int, msgspec.Meta(ge=50, le=300)], 100)  # per cent
