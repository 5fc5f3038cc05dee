"""The composition root: makes each part once, and gives it what it uses.

Parts are made, and their modules imported, on first use, so a command pays only for what it needs.
"""

import contextlib
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions
from desktop.common import paths
from desktop.models.model import Model
from desktop.models.registry import ModelRegistry
from desktop.models.settings import CACHE_LIMIT_GB, UNLOAD_AFTER_MINUTES
from desktop.store import layout
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.memory import MemoryDatabase
from desktop.store.settings import ForgivingSettings, Settings

if TYPE_CHECKING:
    from backends.protocol.requests import ChatCache
    from desktop.api.served_models import ServedModels
    from desktop.chat.service import ChatService
    from desktop.chat.temporary import TemporaryChat
    from desktop.documents.library import Documents
    from desktop.inference.estimator import Estimator
    from desktop.inference.pool import ModelPool
    from desktop.store.keys import Key
    from desktop.tools.builtin.provider import BuiltinProvider
    from desktop.tools.mcp.provider import McpProvider
    from desktop.tools.registry import ToolRegistry

MINUTE_S: float = 60


class App:
    def __init__(
        self,
        report: Callable[[str], None],
        report_unsaved: Callable[[Failure], None] | None = None,
        key: "Key | None" = None,
    ) -> None:
        """`report` is told of damaged data. With `report_unsaved`, settings work on a full disk."""
        self._parts = contextlib.ExitStack()
        self.database = database = Database(paths.database(), report, key)
        self._parts.callback(database.close)
        self.settings = (
            ForgivingSettings(database, report_unsaved) if report_unsaved else Settings(database)
        )
        self.chats = Chats(database)

    @cached_property
    def registry(self) -> ModelRegistry:
        return ModelRegistry(self.settings)

    @cached_property
    def pool(self) -> "ModelPool":
        from desktop.inference.pool import ModelPool

        pool = ModelPool(lambda: max(0, self.settings.get(UNLOAD_AFTER_MINUTES)) * MINUTE_S)
        sweeper = threading.Thread(target=pool.sweep_until_closed, daemon=True)
        sweeper.start()
        self._parts.callback(sweeper.join, 1)
        self._parts.callback(pool.close)
        return pool

    @cached_property
    def estimator(self) -> "Estimator":
        from desktop.inference.estimator import Estimator

        return Estimator(self.registry, self.pool)

    @cached_property
    def documents(self) -> "Documents":
        return self._documents_in(self.chats.blobs, self._parts)

    @cached_property
    def mcp(self) -> "McpProvider":
        from desktop.tools.mcp.provider import McpProvider

        return McpProvider(self.settings)

    @cached_property
    def builtin_tools(self) -> "BuiltinProvider":
        from desktop.tools.builtin.provider import BuiltinProvider

        return BuiltinProvider(self.settings)

    @cached_property
    def tools(self) -> "ToolRegistry":
        from desktop.tools.registry import ToolRegistry

        registry = ToolRegistry(self.builtin_tools, self.mcp)
        return self._parts.enter_context(contextlib.closing(registry))

    @cached_property
    def chat_service(self) -> "ChatService":
        from desktop.chat.service import ChatService

        return ChatService(self.chats, self.registry, self.documents, self.tools)

    def temporary_chat_service(self, with_files: bool) -> "ChatService":
        """For the terminal. Its messages stay in memory, and its files go with the app."""
        from desktop.chat.service import ChatService

        chats = Chats(self._parts.enter_context(contextlib.closing(MemoryDatabase())))
        documents = self.temporary_documents() if with_files else self.documents
        return ChatService(chats, self.registry, documents, self.tools, saved=self.chat_service)

    def temporary_chat(self) -> "TemporaryChat":
        from desktop.chat.service import ChatService
        from desktop.chat.temporary import TemporaryChat

        parts = self._parts.enter_context(contextlib.ExitStack())
        chats = Chats(parts.enter_context(contextlib.closing(MemoryDatabase())))
        documents = self.temporary_documents(parts)
        service = ChatService(chats, self.registry, documents, self.tools, is_temporary=True)
        return TemporaryChat(service, self.settings, parts.close)

    def temporary_documents(self, parts: contextlib.ExitStack | None = None) -> "Documents":
        from desktop.store import temporary
        from desktop.store.keys import Key

        parts = parts or self._parts
        folder = parts.enter_context(temporary.folder())
        return self._documents_in(Blobs(folder / layout.ATTACHMENTS, Key()), parts)

    def served_models(
        self, usual: Callable[[], Mapping[str, Model]], options_for: Callable[[Model], LoadOptions]
    ) -> "ServedModels":
        from desktop.api.served_models import ServedModels
        from desktop.api.settings import SAVES_PREFIXES
        from desktop.store import cache_folders

        def prefix_cache() -> "ChatCache | None":
            limit_gb = self.settings.get(CACHE_LIMIT_GB) * self.settings.get(SAVES_PREFIXES)
            return cache_folders.prefix_cache(limit_gb, self.database.key)

        return ServedModels(self.registry, self.pool, usual, options_for, prefix_cache)

    def close(self) -> None:
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _documents_in(self, blobs: Blobs, parts: contextlib.ExitStack) -> "Documents":
        from desktop.documents.library import Documents

        documents = Documents(self.registry, self.pool, blobs)
        return parts.enter_context(contextlib.closing(documents))
