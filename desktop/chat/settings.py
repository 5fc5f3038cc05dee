"""The settings that concern chats. A key is part of the stored format, and is never renamed."""

from desktop.chat.presets import Preset
from desktop.models.model import ModelChoice
from desktop.store.records import ReplyOptions
from desktop.store.settings import Setting

REPLY_OPTIONS = Setting("reply.options", ReplyOptions, ReplyOptions())
SYSTEM_PROMPT = Setting("chat.system_prompt", str, "")  # what a new chat starts with
PRESETS = Setting[dict[str, Preset]]("reply.presets", dict[str, Preset], {})
SAVED_PROMPTS = Setting[dict[str, str]]("chat.saved_prompts", dict[str, str], {})
WRITE_TITLES = Setting("chat.write_titles", bool, True)
CLOSED_FOLDERS = Setting[list[str]]("chat.closed_folders", list[str], [])
NEW_CHAT_DRAFT = Setting("chat.new_draft", str, "")
NEW_CHAT_PROMPT = Setting[str | None]("chat.new_prompt", str | None, None)  # for the next one only
NEW_CHAT_PROJECT = Setting("chat.new_project", str, "")  # its id
OPEN_CHAT = Setting[str | None]("chat.open", str | None, None)
# The replies that wait for a model, each with its chat.
WAITING = Setting[dict[str, str]]("chat.waiting", dict[str, str], {})

MODEL = Setting[ModelChoice | None]("model.last", ModelChoice | None, None)
# Set while a model loads and after its engine dies, so that the next start does not repeat a crash.
SUSPECT_MODEL = Setting[str | None]("model.suspect", str | None, None)
