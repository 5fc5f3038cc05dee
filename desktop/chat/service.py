"""The one way from a saved chat to a reply, for the window and the terminal alike.

`send`, `edit`, `regenerate`, `continue_` and `fork` change the tree of messages at once, and never
remove anything from it. Each returns a `Turn`, which `run_turn` then generates. The caller
holds the chat's lock (`locks.py`) from the one until the other has ended.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled, Failure, HomespunError, failure_from
from backends.protocol.messages import AttachmentPart, Message, Part
from backends.protocol.options import TemplateName
from backends.protocol.requests import ChatCache, ChatPrompt, Constraint, Generate, Outputs
from backends.protocol.results import Completion, FinishReason, Trace
from desktop.chat.history import History, read_history
from desktop.chat.layout import Layout, attached_to
from desktop.chat.reply_writer import EMPTY_REPLY, AssistantPrefix, ReplyWriter
from desktop.chat.request import make_request
from desktop.chat.rereading import read_attachments_again
from desktop.chat.side_writer import SideWriter
from desktop.chat.sources import find_sources
from desktop.chat.summariser import SUMMARISES, Summariser, overflows
from desktop.chat.tool_loop import Approver, ToolLoop
from desktop.common.schema_input import read_schema
from desktop.documents.context_builder import passage_room
from desktop.documents.library import Documents
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.inference.usage import note_use
from desktop.models.registry import ModelRegistry
from desktop.models.settings import CACHE_LIMIT_GB, SPECULATE
from desktop.store import cache_folders
from desktop.store.chats import Chats
from desktop.store.records import (
    Chat,
    Project,
    ReplyDetails,
    ReplyOptions,
    SavedMessage,
    Sources,
    Summary,
)
from desktop.tools.builtin.sql.names import SQL
from desktop.tools.provider import LONGEST_RESULT, Attached, ToolContext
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
    system_prompt: str | None = None  # in place of the chat's own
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
        self,
        chats: Chats,
        registry: ModelRegistry,
        documents: Documents,
        tools: ToolRegistry,
        is_temporary: bool = False,
        saved: "ChatService | None" = None,
    ) -> None:
        """One that `is_temporary` writes nothing to disk: no KV cache, and no timings.

        If its chats are only in memory, `saved` is the service that has the projects.
        """
        self.chats, self.documents, self.is_temporary = chats, documents, is_temporary
        self._registry, self._tools, self._saved = registry, tools, saved or self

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
            details.summarised_messages,
        )
        options = replace(_thinking_as(details, options), seed=seed)
        return Turn(chat_id, saved.id, options, prefix=prefix)

    def fork(self, chat_id: str, old: SavedMessage, start: Trace, options: ReplyOptions) -> Turn:
        """A sibling that begins with the tokens in `start`."""
        details = old.details or ReplyDetails()
        turn = self.regenerate(chat_id, old, _thinking_as(details, options))
        kept = Message.of("assistant", "", after=old.message.settled)
        turn.prefix = AssistantPrefix(
            kept,
            details.model,
            start,
            sources=details.sources,
            summarised=details.summarised_messages,
        )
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

    def summarises(self, options: ReplyOptions) -> bool:
        wanted = options.summarises
        return self._registry.settings.get(SUMMARISES) if wanted is None else wanted

    def summary_for(self, branch: Sequence[str]) -> Summary | None:
        """The one that covers most of the branch, whether or not its chat uses it."""
        return next(reversed(self.chats.summaries.on(branch)), None)

    def history_of(
        self,
        branch: Sequence[str],
        system_prompt: str,
        project: Project | None,
        options: ReplyOptions,
    ) -> History:
        """What the next message after `branch` follows, also in a chat that is not yet saved."""
        summary = self.summary_for(branch) if self.summarises(options) else None
        return read_history(self.chats, branch, system_prompt, project, summary)

    def history(self, chat_id: str, reply_id: str, summarised: int | None = None) -> History:
        """What leads to a reply. A summary stands for at most `summarised` of its messages."""
        chat = self.chats.get(chat_id) or self.chats.get_binned(chat_id)
        if chat is None or not (path := self.chats.tree(chat_id).path_to(reply_id)):
            raise Cancelled  # deleted while it waited
        project = self._saved.chats.projects.get(chat.folder)
        summary = self.summary_for(path[:-2][:summarised])
        return read_history(self.chats, path[:-1], chat.system_prompt, project, summary)

    def layout(
        self,
        history: History,
        runner: ChatRunner,
        cancel: CancelToken,
        options: ReplyOptions | None = None,
    ) -> Layout:
        has_sql = bool(options and SQL in options.tools)
        return Layout(history, runner, self.documents, self._saved.documents, cancel, has_sql)

    def build_request(
        self,
        runner: ChatRunner,
        history: History | Sequence[Message],
        options: ReplyOptions,
        cancel: CancelToken,
        chat_id: str | None = None,
        sources: Sources | None = None,
        how: RunOptions = IN_WINDOW,
    ) -> Generate:
        """Every prompt for a chat is built here. `sources` are those of its last message."""
        history = history if isinstance(history, History) else History(history)
        layout = self.layout(history, runner, cancel, options)
        template = self._template_for(runner, how)
        messages = [each.for_model for each in layout.messages(sources)]
        request = make_request(runner, messages, options, template)
        assert isinstance(request.prompt, ChatPrompt)
        tools = self._tools.offered(options.tools, [each.part for each in self._attached(history)])
        shared = len(layout.prefix.parts)
        cache, prefix_cache = self._caches(
            chat_id if how.keeps_cache else None, history.project if shared else None
        )
        return replace(
            request,
            prompt=replace(request.prompt, tools=tools, shared_parts=shared),
            constraint=Constraint(read_schema(options.schema) if options.schema else None),
            outputs=how.outputs,
            cache=cache,
            prefix_cache=prefix_cache,
            speculates=how.speculates and self._registry.settings.get(SPECULATE),
        )

    def _caches(
        self, chat_id: str | None, project: Project | None
    ) -> tuple[ChatCache | None, ChatCache | None]:
        if self.is_temporary:
            return None, None
        limit_gb, key = self._registry.settings.get(CACHE_LIMIT_GB), self._saved.chats.database.key
        return (
            cache_folders.cache_for(chat_id, limit_gb, key, project) if chat_id else None,
            cache_folders.project_cache(project, limit_gb, key) if project else None,
        )

    def summarise(
        self,
        runner: ChatRunner,
        chat_id: str,
        branch: Sequence[str],
        history: History,
        options: ReplyOptions,
        listener: Listener,
        cancel: CancelToken,
        how: RunOptions = IN_WINDOW,
        ahead: bool = False,
    ) -> History:
        """A history that fits, if a summary can make it so. If not, the engine drops old turns.

        `history` is `branch` and a question. `ahead` of need, that question is still to be typed.
        """
        if not self.summarises(options) or len(branch) < 2:
            return history
        context, layout = runner.info.context, self.layout(history, runner, cancel, options)
        more = passage_room(context) * bool(layout.searched) + context // 16 * ahead
        request = self.build_request(runner, history, options, cancel, chat_id, how=how)
        latest = history.summary
        text = latest.text if latest else ""

        def keep(count: int, text: str) -> None:
            nonlocal latest
            if (stored := self.summary_for(branch)) != latest:
                latest = stored
                raise HomespunError("usage", "The summary was changed meanwhile.", "")
            last = branch[len(branch) - len(summariser.turns) + count]
            self.chats.summaries.save(latest := Summary(last, text, runner.model.name))

        with contextlib.suppress(HomespunError):
            if not overflows(runner, request, more, cancel):
                return history
            summariser = Summariser(runner, request, more, text, listener, cancel)
            if not summariser.question_fits:
                latest = None
            elif (cut := summariser.cut()) and not (ahead and cut == len(summariser.turns) - 1):
                edited = (
                    each.text.strip() for each in self.chats.summaries.on(branch) if each.edited
                )
                verbatim = max(filter(text.strip().startswith, edited), key=len, default="")
                summariser.run(cut, verbatim, keep)
        shorter = read_history(self.chats, branch, history.system_prompt, history.project, latest)
        return dataclasses.replace(shorter, messages=[*shorter.messages, history.messages[-1]])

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
        longest = min(runner.info.context, LONGEST_RESULT)  # in characters, so a quarter of it

        def context(settled: tuple[Part, ...]) -> ToolContext:
            return self.tool_context(turn.chat_id, turn.id, settled, longest)

        loop = ToolLoop(self._tools.bind(turn.options.tools), context, approve, on_settled)
        done = loop.run(turn.writer, listener, cancel)
        if not self.is_temporary:
            note_use(self._registry, runner, None if lease.had_company else done)
        return done

    def tool_context(
        self,
        chat_id: str,
        reply_id: str,
        settled: tuple[Part, ...] = (),
        longest_result: int = LONGEST_RESULT,
    ) -> ToolContext:
        """For a call in that reply. A summary hides nothing from a tool."""
        history = self.history(chat_id, reply_id, summarised=0)
        saved = self.chats.messages(self.chats.tree(chat_id).path_to(reply_id)[:-1])
        messages = [*(each.message for each in saved), Message("assistant", settled)]
        return ToolContext(self.documents, self._attached(history), messages, longest_result)

    def _attached(self, history: History) -> list[Attached]:
        return attached_to(history, self.documents, self._saved.documents)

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
        history = self._history_for(turn, runner, listener, cancel, how)
        layout = self.layout(history, runner, cancel, turn.options)
        turn.searched = layout.searched
        if turn.prefix:
            turn.sources = turn.prefix.sources
        else:
            layout.check(listener)
            if turn.searched and history.messages:
                writer = SideWriter(runner, self._template_for(runner, how), cancel)
                way, on_read = turn.options.long_files, partial(setattr, turn, "sources")
                turn.sources = find_sources(
                    layout, way, writer, listener, cancel, how.waits_for_index, on_read
                )
        request = self.build_request(
            runner, history, turn.options, cancel, turn.chat_id, turn.sources, how
        )
        saved_as = self.chats, turn.id
        return ReplyWriter(runner, request, saved_as, turn.prefix, turn.sources, history.summarised)

    def _history_for(
        self,
        turn: Turn,
        runner: ChatRunner,
        listener: Listener,
        cancel: CancelToken,
        how: RunOptions,
    ) -> History:
        if not self.chats.get(turn.chat_id):
            raise Cancelled  # deleted while it waited
        usual = None if self.summarises(turn.options) else 0
        # A reply's tokens make sense only after the prompt that they followed.
        history = self.history(
            turn.chat_id, turn.id, turn.prefix.summarised if turn.prefix else usual
        )
        if turn.system_prompt is not None:
            history = dataclasses.replace(history, system_prompt=turn.system_prompt)
        if turn.prefix:
            return history
        layout = self.layout(history, runner, cancel, turn.options)
        layout.check(lambda _: None)  # before a wait for nothing
        branch = self.chats.tree(turn.chat_id).path_to(turn.id)[:-2]
        return self.summarise(
            runner, turn.chat_id, branch, history, turn.options, listener, cancel, how
        )

    def _template_for(self, runner: ChatRunner, how: RunOptions) -> TemplateName | None:
        return how.template or self._registry.settings_for(runner.model.name).template


def can_continue(saved: SavedMessage) -> bool:
    details, message = saved.details, saved.message
    is_unfinished = details and (details.finish_reason != "stop" or details.edited)
    has_begun = message.text or message.reasoning or message.calls
    return bool(is_unfinished and has_begun and not saved.damaged)


def _thinking_as(details: ReplyDetails, options: ReplyOptions) -> ReplyOptions:
    """A reply's tokens make sense only after the prompt that they followed."""
    return options if details.think is None else replace(options, think=details.think)
