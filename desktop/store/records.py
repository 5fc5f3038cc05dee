"""Chats and messages as they are stored. Fields may be added, with defaults, but never renamed."""

from typing import Literal

import msgspec

from backends.protocol.failure import Failure
from backends.protocol.messages import AttachmentPart, Message
from backends.protocol.results import FinishReason, Trace

# With "auto", a request about a whole file reads it all, and any other searches it.
LongFiles = Literal["auto", "search", "read"]


class ReplyOptions(msgspec.Struct, frozen=True):
    """What the person has set. Whatever they have not set is left to the model."""

    sampling: dict[str, float] = {}
    temperature_last: bool = False
    seed: int | None = None
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    think: bool | None = None
    schema: str | None = None  # a JSON Schema that the answer must fit
    tools: tuple[tuple[str, str], ...] = ()  # each as its server's name and its own
    long_files: LongFiles | None = None
    summarises: bool | None = None  # turns that no longer fit; None follows the setting


class Chat(msgspec.Struct, frozen=True):
    id: str
    title: str
    system_prompt: str
    draft: str
    leaf_id: str | None
    created_at: float
    updated_at: float
    pinned: bool = False
    folder: str = ""  # the name of its project
    options: ReplyOptions | None = None  # None takes those last used
    model: str = ""  # none takes the one last used
    edits: dict[str, str] = {}  # unfinished, by the id of the message that is being edited


class Project(msgspec.Struct, frozen=True):
    """Its chats are given its instructions and files as they now stand, and start with the rest."""

    id: str
    name: str
    system_prompt: str = ""
    files: tuple[AttachmentPart, ...] = ()
    model: str = ""
    options: ReplyOptions | None = None


class Summary(msgspec.Struct, frozen=True):
    """Stands in the prompt for a message and all that leads to it."""

    id: str  # that message's
    text: str
    model: str = ""
    edited: bool = False


class Passage(msgspec.Struct, frozen=True):
    file: str
    place: str
    heading: str
    text: str


class Coverage(msgspec.Struct, frozen=True):
    """How much of the attachments the model read, in parts."""

    characters_read: int
    characters: int
    parts_read: int
    parts: int


class Sources(msgspec.Struct, frozen=True):
    """What a reply was given from attachments that were too long to give whole."""

    searched: tuple[str, ...]
    by_meaning: bool
    passages: tuple[Passage, ...]
    reranked: bool = False
    coverage: Coverage | None = None  # if they were read, rather than searched
    notes: tuple[Passage, ...] = ()  # the model's own, from that reading


class ReplyDetails(msgspec.Struct, frozen=True):
    """With neither a finish reason nor a failure, it is running or was cut off by a crash."""

    model: str = ""
    engine: str = ""
    device: str = ""
    sampling: dict[str, float] = {}
    temperature_last: bool = False
    seed: int | None = None
    think: bool | None = None
    finish_reason: FinishReason | None = None
    failure: Failure | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    tokens: int = 0
    summarised_messages: int = 0  # the first ones, which it saw only as a summary
    dropped_messages: int = 0  # after those
    context_full: bool = False
    first_token_s: float = 0
    reasoning_s: float = 0
    tokens_per_s: float = 0
    edited: bool = False  # by the person, so the model did not write all of it
    is_json: bool = False
    sources: Sources | None = None


class SavedMessage(msgspec.Struct, frozen=True):
    id: str
    parent_id: str | None
    message: Message
    details: ReplyDetails | None
    created_at: float
    damaged: bool = False


class WholeChat(msgspec.Struct, frozen=True):
    """A chat with every branch, oldest message first, as it is exported and imported."""

    chat: Chat
    messages: list[SavedMessage]
    traces: dict[str, Trace] = {}
    files: dict[str, bytes] = {}  # its attachments, when they come from an export
    summaries: list[Summary] = []
    project: Project | None = None  # the one that it is in, when it comes from elsewhere

    @classmethod
    def of_project(cls, project: Project) -> "WholeChat":
        """With no messages, it only carries a project that has no chat to do so."""
        chat = Chat(project.id, project.name, "", "", None, 0, 0, folder=project.name)
        return cls(chat, [], project=project)
