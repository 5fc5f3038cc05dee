"""The chat that the window has open, which may be new, temporary or in the bin."""

from msgspec.structs import replace

from desktop.chat import settings
from desktop.chat.service import ChatService
from desktop.chat.unsent import Unsent, joined
from desktop.store.records import Chat, Project, ReplyOptions
from desktop.store.settings import Settings


class ChatStore:
    """Where chats and their drafts are kept: in the history, or in a temporary chat's memory."""

    def __init__(self, service: ChatService, stored: Settings) -> None:
        self.service, self.chats, self.settings = service, service.chats, stored
        self.unsent = Unsent(service.chats, stored)


class OpenChat:
    """A new chat has no id, and is saved with its first message. Until then, settings hold it."""

    def __init__(self, store: ChatStore, chat_id: str | None) -> None:
        self.store, self._chats, self._stored = store, store.chats, store.settings
        self.id = chat_id
        chat = self.saved
        self.id = chat.id if chat else None
        self.is_binned = bool(chat and not self._chats.get(chat.id))
        self.project = self.current_project()
        own = chat.options if chat else self.project and self.project.options
        self.options = own or self._stored.get(settings.REPLY_OPTIONS)
        self.model = chat.model if chat else self.project.model if self.project else ""

    @property
    def saved(self) -> Chat | None:
        return (self._chats.get(self.id) or self._chats.get_binned(self.id)) if self.id else None

    def current_project(self) -> Project | None:
        projects = self._chats.projects
        if chat := self.saved:
            return projects.get(chat.folder)
        wanted = self._stored.get(settings.NEW_CHAT_PROJECT)
        return (
            next((each for each in projects.all() if each.id == wanted), None) if wanted else None
        )

    @property
    def system_prompt(self) -> str:
        if chat := self.saved:
            return chat.system_prompt
        if (own := self._stored.get(settings.NEW_CHAT_PROMPT)) is not None:
            return own
        has_instructions = self.project and self.project.system_prompt.strip()
        return "" if has_instructions else self._stored.get(settings.SYSTEM_PROMPT)

    def set_system_prompt(self, text: str) -> None:
        if self.id:
            self._chats.set_system_prompt(self.id, text)
        else:
            is_usual = not self.project and text == self._stored.get(settings.SYSTEM_PROMPT)
            self._stored.set(settings.NEW_CHAT_PROMPT, None if is_usual else text)

    def set_options(self, options: ReplyOptions) -> None:
        """For new chats too, unless these began as a project's. Those start with no tools or
        schema, and decide for themselves about long files and summaries."""
        self.options = options
        if not (self.project and self.project.options):
            usual = replace(options, schema=None, tools=(), long_files=None, summarises=None)
            self._stored.set(settings.REPLY_OPTIONS, usual)
        if self.id:
            self._chats.set_options(self.id, options)

    def set_model(self, name: str) -> None:
        if name != self.model and not self.is_binned:
            self.model = name
            if self.id:
                self._chats.set_model(self.id, name)

    def create(self, title: str, model: str) -> Chat:
        project = self.current_project()
        name = project.name if project else ""
        return self._chats.create(title, self.system_prompt, self.options, name, model)

    def become(self, chat: Chat) -> None:
        """Once its first message is saved."""
        if self.id is None:
            self._stored.set(settings.NEW_CHAT_PROMPT, None)
            self._stored.set(settings.NEW_CHAT_PROJECT, "")
        self.id, self.model = chat.id, chat.model

    def become_new(self, chat: Chat) -> None:
        """Once its only message has been taken back, and the chat with it."""
        self.id = None
        self._stored.set(settings.NEW_CHAT_PROJECT, self.project.id if self.project else "")
        if chat.system_prompt != self.system_prompt:
            typed_since = self._stored.get(settings.NEW_CHAT_PROMPT) or ""
            self.set_system_prompt(joined([chat.system_prompt, typed_since]))
