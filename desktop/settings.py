"""The window's settings. A key is part of the stored format, and is never renamed."""

from typing import Literal

from desktop.conversation import ReplyOptions
from desktop.models.model import ModelChoice
from desktop.store.settings import Setting

REPLY_OPTIONS = Setting("reply.options", ReplyOptions, ReplyOptions())
SYSTEM_PROMPT = Setting("chat.system_prompt", str, "")  # what a new chat starts with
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
