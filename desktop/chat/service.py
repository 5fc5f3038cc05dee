"""The one way from a saved chat to a reply, for the window and the terminal alike.

`send`, `edit`, `regenerate`, `continue_` and `fork` change the tree of messages at once, and never
remove anything from it. Each returns a `Turn`, which `run_turn` then generates. The caller
holds the chat's lock (`locks.py`) from the one until the other has ended.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled, Failure, HomespunError, failure_from
from backends.protocol.messages import AttachmentPart, Message, Part
from backends.protocol.options import TemplateName
from backends.protocol.requests import Constraint, Generate, Outputs
from backends.protocol.results import Completion, FinishReason, Trace
from desktop.chat.reply_writer import EMPTY_REPLY, AssistantPrefix, ReplyWriter
from desktop.chat.request import make_request, with_system_prompt
from desktop.chat.rereading import read_attachments_again
from desktop.chat.side_writer import SideWriter
from desktop.chat.tool_loop import Approver, ToolLoop
from desktop.common.schema_input import read_schema
from desktop.documents.context_builder import searched_in
from desktop.documents.library import Documents, reads_whole
from desktop.documents.wording import with_sources
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.inference.usage import note_use
from desktop.models.registry import ModelRegistry
from desktop.models.settings import CACHE_LIMIT_GB, SPECULATE
from desktop.store import cache_folders
from desktop.store.chats import Chats
from desktop.store.records import Chat, ReplyDetails, ReplyOptions, SavedMessage, Sources
from desktop.tools.registry import ToolRegistry


@dataclass(eq=False)
class Turn:
    """A reply that has its place in a chat, and is still to be generated."""

    chat_id: str
    id: str
    options: ReplyOptions
    sent: Sequence[SavedMessage] = ()  # with it, and so can be taken back
    chat_before: Chat | None = None
    prefix: AssistantPrefix | None = None
    # These are filled in as it runs.
    sources: Sources | None = None
    searched: Sequence[AttachmentPart] = ()
    writer: ReplyWriter | None = None

    @property
    def question(self) -> SavedMessage | None:
        return self.sent[-1] if self.sent else None

    def was_refused(self, failure: Failure) -> bool:
        """The same message would be refused again, so it is better taken back."""
        has_called = self.writer and self.writer.message.calls
        return failure.kind in ("too_long", "unsupported") and not has_called


@dataclass(frozen=True)
class RunOptions:
    """How a view wants its turns run. None of this is saved with the chat."""

    outputs: Outputs
    template: TemplateName | None = None  # in place of the one that is set for the model
    speculates: bool = True
    waits_for_index: bool = False  # else a document that is not yet embedded is searched by keyword
    keeps_cache: bool = True  # the chat's KV cache, on disk


IN_WINDOW = RunOptions(Outputs(token_probs=True))


class ChatService:
    """Any thread may call it."""

    def __init__(
        self, chats: Chats, registry: ModelRegistry, documents: Documents, tools: ToolRegistry
    ) -> None:
        self.chats, self.documents = chats, documents
        self._registry, self._tools = registry, tools

    def send(self, chat: Chat, messages: Sequence[Message], options: ReplyOptions) -> Turn:
        branch = self.chats.tree(chat.id).branch(chat.leaf_id)
        parent_id = branch[-1] if branch else None
        *sent, reply = self.chats.add(chat.id, parent_id, *messages, EMPTY_REPLY)
        return Turn(chat.id, reply.id, options, sent, chat)

    def take_back(self, turn: Turn) -> None:
        """Undo `send`."""
        if turn.chat_before:
            self.chats.withdraw(turn.chat_before, [each.id for each in turn.sent])

    def answer_too(self, first: Turn, options: ReplyOptions) -> Turn:
        """A second reply to the same message, for a comparison. The first stays the one shown."""
        (saved,) = self.chats.messages([first.id])
        second = self.regenerate(first.chat_id, saved, options)
        self.chats.show_branch(first.chat_id, first.id)
        return second

    def regenerate(self, chat_id: str, old: SavedMessage, options: ReplyOptions) -> Turn:
        (reply,) = self.chats.add(chat_id, old.parent_id, EMPTY_REPLY)
        return Turn(chat_id, reply.id, options)

    def continue_(self, chat_id: str, saved: SavedMessage, options: ReplyOptions) -> Turn:
        """In place. With its own seed and settings, it goes on as if it had never stopped."""
        stored = self.chats.messages([saved.id])  # another process may have continued it
        if not (stored and can_continue(saved := stored[0])):
            raise HomespunError("usage", "This reply cannot be continued.", "Regenerate it.")
        details = saved.details or ReplyDetails()
        seed = details.seed if options.seed is None else options.seed
        prefix = AssistantPrefix(
            saved.message,
            details.model,
            self.chats.trace(saved.id),
            details.edited,
            details.reasoning_s,
            details.sources,
        )
        options = replace(_thinking_as(details, options), seed=seed)
        return Turn(chat_id, saved.id, options, prefix=prefix)

    def fork(self, chat_id: str, old: SavedMessage, start: Trace, options: ReplyOptions) -> Turn:
        """A sibling that begins with the tokens in `start`."""
        details = old.details or ReplyDetails()
        turn = self.regenerate(chat_id, old, _thinking_as(details, options))
        kept = Message.of("assistant", "", after=old.message.settled)
        turn.prefix = AssistantPrefix(kept, details.model, start, sources=details.sources)
        return turn

    def edit(
        self, chat_id: str, old: SavedMessage, text: str, options: ReplyOptions
    ) -> Turn | None:
        """An edited question is answered afresh. An edited reply stands as it is."""
        message, before = old.message, old.details or ReplyDetails()
        if message.role != "assistant":
            question = Message.of(message.role, text, after=message.attachments)
            _, reply = self.chats.add(chat_id, old.parent_id, question, EMPTY_REPLY)
            return Turn(chat_id, reply.id, options)
        details = ReplyDetails(
            before.model,
            think=before.think,
            finish_reason="stop",
            edited=True,
            is_json=before.is_json,
            sources=before.sources,
        )
        edited = Message.of("assistant", text, message.rounds[-1].reasoning, message.settled)
        self.chats.add(chat_id, old.parent_id, edited, details=details)
        return None

    def history(self, chat_id: str, reply_id: str) -> list[Message]:
        """The system prompt and the messages that lead to a reply."""
        chat, path = self.chats.get(chat_id), self.chats.tree(chat_id).path_to(reply_id)
        if chat is None or not path:
            raise Cancelled  # deleted while it waited
        return as_history(chat.system_prompt, self.chats.messages(path[:-1]))

    def build_request(
        self,
        runner: ChatRunner,
        history: Sequence[Message],
        options: ReplyOptions,
        cancel: CancelToken,
        chat_id: str | None = None,
        sources: Sources | None = None,
        how: RunOptions = IN_WINDOW,
    ) -> Generate:
        """Every prompt for a chat is built here. `sources` are those of its last message."""
        settings = self._registry.settings
        history = with_system_prompt(runner, history)  # first, as it leaves less room for files
        messages = self.documents.expand(history, runner, cancel, sources)
        request = make_request(runner, messages, options, self._template_for(runner, how))
        tools = tuple(each.tool for each in self._tools.bind(options.tools).values())
        cache = None
        if chat_id and how.keeps_cache:
            cache = cache_folders.cache_for(
                chat_id, settings.get(CACHE_LIMIT_GB), self.chats.database.key
            )
        return replace(
            request,
            prompt=replace(request.prompt, tools=tools),
            constraint=Constraint(read_schema(options.schema) if options.schema else None),
            outputs=how.outputs,
            cache=cache,
            speculates=how.speculates and settings.get(SPECULATE),
        )

    def run_turn(
        self,
        turn: Turn,
        lease: Lease[ChatRunner],
        listener: Listener,
        cancel: CancelToken,
        approve: Approver | None = None,
        on_settled: Callable[[tuple[Part, ...]], object] = lambda _: None,
        how: RunOptions = IN_WINDOW,
    ) -> Completion:
        """Blocks until the reply ends. However it ends, the chat says so and keeps its text."""
        with self.beginning(turn):
            runner = lease.wait(listener, cancel)
            turn.writer = self._writer_for(turn, runner, listener, cancel, how)
        longest_result = runner.info.context  # as characters, which is about a quarter of it
        loop = ToolLoop(self._tools.bind(turn.options.tools), longest_result, approve, on_settled)
        done = loop.run(turn.writer, listener, cancel)
        note_use(self._registry, runner, None if lease.had_company else done)
        return done

    @contextlib.contextmanager
    def beginning(self, turn: Turn) -> Iterator[None]:
        """If the block fails or is stopped, the chat says why the turn has no reply."""
        try:
            yield
        except BaseException as error:
            is_stop = isinstance(error, Cancelled | KeyboardInterrupt)
            self.leave_unanswered(turn, None if is_stop else failure_from(error))
            raise

    def leave_unanswered(self, turn: Turn, failure: Failure | None = None) -> None:
        """For a turn that ended before the model began it. What it was to continue stays."""
        begun = turn.prefix.message if turn.prefix else EMPTY_REPLY
        if not (begun.text or begun.reasoning or begun.calls):
            ending: FinishReason | None = None if failure else "cancelled"
            read = turn.sources if turn.sources and not turn.sources.passages else None
            details = ReplyDetails(failure=failure, finish_reason=ending, sources=read)
            with contextlib.suppress(HomespunError):  # it then shows as unanswered, which it is
                self.chats.update_reply(turn.id, EMPTY_REPLY, details)

    def _writer_for(
        self,
        turn: Turn,
        runner: ChatRunner,
        listener: Listener,
        cancel: CancelToken,
        how: RunOptions,
    ) -> ReplyWriter:
        if not turn.prefix:  # whose words follow from the text that it had
            read_attachments_again(self.chats, self.documents, turn.chat_id, turn.id, cancel)
        history = with_system_prompt(runner, self.history(turn.chat_id, turn.id))
        if turn.prefix:
            turn.sources = turn.prefix.sources
            turn.searched = searched_in(
                self.documents.context_builder.plan(history, runner, cancel)
            )
        elif too_long := self.documents.too_long(history, runner, listener, cancel):
            turn.searched = too_long
            turn.sources = self._sources_for(turn, history, runner, listener, cancel, how)
        request = self.build_request(
            runner, history, turn.options, cancel, turn.chat_id, turn.sources, how
        )
        return ReplyWriter(runner, request, (self.chats, turn.id), turn.prefix, turn.sources)

    def _sources_for(
        self,
        turn: Turn,
        history: Sequence[Message],
        runner: ChatRunner,
        listener: Listener,
        cancel: CancelToken,
        how: RunOptions,
    ) -> Sources:
        question, way, documents = history[-1].text, turn.options.long_files, self.documents
        # "Sum this up" beside a new file means that file, and not every earlier one too.
        newest = [part for part in turn.searched if part in history[-1].attachments]
        is_about_others = way != "read" and history[-1].attachments and not newest
        writer = SideWriter(runner, self._template_for(runner, how), cancel)
        if is_about_others or not reads_whole(question, way):
            waits = how.waits_for_index
            return documents.search(turn.searched, history, writer, listener, cancel, waits)
        on_read = partial(setattr, turn, "sources")
        parts = turn.searched if way == "read" else newest or turn.searched
        return documents.read_whole(parts, question, way, writer, listener, cancel, on_read)

    def _template_for(self, runner: ChatRunner, how: RunOptions) -> TemplateName | None:
        return how.template or self._registry.settings_for(runner.model.name).template


def as_history(system_prompt: str, saved: Sequence[SavedMessage]) -> list[Message]:
    """Each question comes with the passages that its reply was given."""
    system = [Message.of("system", system_prompt)] if system_prompt.strip() else []
    messages = [EMPTY_REPLY if each.damaged else each.message for each in saved]
    for at, reply in enumerate(saved[1:]):
        messages[at] = with_sources(messages[at], reply.details.sources if reply.details else None)
    return system + messages


def can_continue(saved: SavedMessage) -> bool:
    details, message = saved.details, saved.message
    is_unfinished = details and (details.finish_reason != "stop" or details.edited)
    has_begun = message.text or message.reasoning or message.calls
    return bool(is_unfinished and has_begun and not saved.damaged)


def _thinking_as(details: ReplyDetails, options: ReplyOptions) -> ReplyOptions:
    """A reply's tokens make sense only after the prompt that they followed."""
    return options if details.think is None else replace(options, think=details.think)
