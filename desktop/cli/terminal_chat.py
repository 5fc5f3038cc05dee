"""One chat in the terminal: a view of the chat service, which prints its replies."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, CallPart, Message, Part, ResultPart
from backends.protocol.requests import Outputs, Priority
from backends.protocol.results import Completion
from desktop.app import App
from desktop.chat.locks import locked_chat
from desktop.chat.outside_change import OutsideChange
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.service import RunOptions, Turn
from desktop.chat.tool_loop import MOST_ROUNDS, Decision
from desktop.cli.attaching import attach, suggest_search_models
from desktop.cli.chat_model import fetched, remembered
from desktop.cli.output import ReplyPrinter, Reporter, print_json, tell, write
from desktop.documents import wording
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.models.model import Model, ModelChoice
from desktop.models.settings import ModelSettings
from desktop.store.records import Chat, Project, ReplyOptions, SavedMessage
from desktop.tools import wording as tool_wording

_WAITING = "Waiting for another reply in this chat to end. Ctrl-C cancels."
_ANSWERS: dict[str, Decision] = {"y": "once", "yes": "once", "a": "always", "always": "always"}


@dataclass(frozen=True)
class Display:
    as_json: bool
    show_tokens: bool


class TerminalChat:
    def __init__(
        self,
        app: App,
        choice: ModelChoice,
        flags: ModelSettings,
        reply_flags: ReplyOptions,
        system_prompt: str | None,
        saved_title: str | None,
        project: Project | None,
        display: Display,
        speculates: bool,
        has_attachments: bool,
    ) -> None:
        """A `choice` with no text is the chat's own model, or the project's."""
        self._app, self._choice, self._settings = app, choice, flags
        self._reply_flags, self._display = reply_flags, display
        self._system_prompt, self._is_saved = system_prompt, saved_title is not None
        self._title, self._project = saved_title or "", project
        self._service = (
            app.chat_service if self._is_saved else app.temporary_chat_service(has_attachments)
        )
        self._how = RunOptions(
            Outputs(pieces=display.show_tokens),
            speculates=speculates,
            waits_for_index=True,
            keeps_cache=self._is_saved,
        )
        self._model: Model | None = None
        self._attached: list[AttachmentPart] = []
        self._chat_id: str | None = None  # kept, as the chat can be renamed between turns
        self._seen: list[str] = []  # its branch, as this terminal last left it

    def attach(self, paths: Sequence[Path], encoding: str) -> None:
        self._attached += [attach(self._service.documents, path, encoding) for path in paths]

    def load(self) -> ChatRunner:
        with self._lease() as lease:
            return self._wait_for(lease)

    def send(self, messages: list[Message]) -> None:
        last = Message(messages[-1].role, (*self._attached, *messages[-1].parts))
        messages, self._attached = [*messages[:-1], last], []
        if not self._is_saved and self._system_prompt is not None and messages[0].role == "system":
            messages = messages[1:] or messages  # --system replaces the file's

        def begin(chat: Chat) -> Turn:
            if change := self._outside_change(chat):
                tell(f"{change} Your message follows on from there.")
            return self._service.send(chat, messages, self._options_for(chat))

        self._run(self._find_or_create, begin)

    def regenerate(self) -> None:
        def begin(chat: Chat) -> Turn:
            reply = self._last_reply(chat)
            return self._service.regenerate(chat.id, reply, self._options_for(chat))

        self._require_chat()  # before a model is loaded for nothing
        self._run(self._require_chat, begin)

    def continue_(self) -> None:
        def begin(chat: Chat) -> Turn:
            return self._service.continue_(chat.id, self._last_reply(chat), self._options_for(chat))

        self._require_chat()
        self._run(self._require_chat, begin)

    def _known_chat(self) -> Chat | None:
        return self._service.chats.get(self._chat_id) if self._chat_id else None

    def _find_or_create(self) -> Chat:
        chats = self._service.chats
        if chat := self._known_chat() or chats.find(self._title):
            return chat
        if project := self._project:
            return chats.create(self._title, "", project.options, project.name)
        return chats.create(self._title)

    def _require_chat(self) -> Chat:
        if chat := self._known_chat():
            return chat
        if not self._is_saved:
            raise _no_reply()
        return self._service.chats.require(self._title)

    def _outside_change(self, chat: Chat) -> OutsideChange:
        if chat.id != self._chat_id:
            return OutsideChange()
        tree = self._service.chats.tree(chat.id)
        return OutsideChange.between(self._seen, tree.branch(chat.leaf_id), tree.parents)

    def _last_reply(self, chat: Chat) -> SavedMessage:
        if change := self._outside_change(chat):
            message = f"{change} Its last reply is not the one above, so nothing was done."
            raise HomespunError("usage", message, "Give the command again to use that reply.")
        chats = self._service.chats
        last = chats.messages(chats.tree(chat.id).branch(chat.leaf_id)[-1:])
        if not (last and last[0].message.role == "assistant"):
            raise _no_reply()
        return last[0]

    def _options_for(self, chat: Chat) -> ReplyOptions:
        """The chat's own, with whatever the flags set in their place."""
        saved, flags, unset = chat.options or ReplyOptions(), self._reply_flags, ReplyOptions()
        given = {k: v for k, v in msgspec.structs.asdict(flags).items() if v != getattr(unset, k)}
        both = {"sampling": saved.sampling | flags.sampling, "tools": saved.tools + flags.tools}
        return msgspec.structs.replace(saved, **given | both)

    def _lease(self) -> Lease[ChatRunner]:
        registry = self._app.registry
        if self._model is None:
            self._model = (
                fetched(self._choice, registry) if self._choice.text else self._own_model()
            )
            self._settings = self._settings.over(registry.settings_for(self._model.name))
        return self._app.pool.request(ChatRunner, self._model, self._settings.load, Priority.WINDOW)

    def _own_model(self) -> Model:
        chat, project = self._service.chats.find(self._title), self._project
        project = project or self._app.chats.projects.get(chat.folder if chat else "")
        if chat and chat.model:
            name, owner = chat.model, f"the chat “{chat.title}”"
        elif project and project.model:
            name, owner = project.model, f"the project “{project.name}”"
        else:
            what = f"The project “{project.name}”" if project else f"The chat “{self._title}”"
            remedy = "Name one first, as in `homespun run MODEL PROMPT`."
            raise HomespunError("usage", f"{what} has no model yet.", remedy)
        return remembered(ModelChoice(name, self._choice.engine), owner, self._app.registry)

    def _wait_for(self, lease: Lease[ChatRunner]) -> ChatRunner:
        with Reporter() as reporter:

            def report(event: Event) -> None:
                if not isinstance(event, Notice) or event.topic != "template":
                    reporter(event)
                elif not self._settings.template:
                    reporter(Notice(f"{event.text} `--template` chooses another."))

            return lease.wait(report, CancelToken())

    def _run(self, find: Callable[[], Chat], begin: Callable[[Chat], Turn]) -> None:
        with self._lease() as lease:
            runner = self._wait_for(lease)  # first, as it may fail, and nobody need wait for it
            with self._holding(find) as chat:
                turn = begin(chat)
                done = self._generate(chat, turn, lease, runner.model.name)
        assert turn.writer is not None
        self._report(runner, turn.writer, done)

    @contextlib.contextmanager
    def _holding(self, find: Callable[[], Chat]) -> Iterator[Chat]:
        chats = self._service.chats
        with (
            locked_chat(chats, find, lambda: tell(_WAITING))
            if self._is_saved
            else contextlib.nullcontext(find())
        ) as chat:
            if self._seen and chat.id != self._chat_id:
                tell(f"The chat was deleted elsewhere. This goes on in another, “{chat.title}”.")
            try:
                yield chat
            finally:
                left = chats.get(chat.id)
                self._chat_id = chat.id
                self._seen = chats.tree(chat.id).branch(left.leaf_id) if left else []

    def _generate(self, chat: Chat, turn: Turn, lease: Lease[ChatRunner], model: str) -> Completion:
        chats, how = self._service.chats, replace(self._how, template=self._settings.template)
        if self._system_prompt is not None:
            chats.set_system_prompt(chat.id, self._system_prompt)
        if model != chat.model:
            chats.set_model(chat.id, model)
        # Once, since the window may move it or rename the project while this terminal is open.
        project = self._project.name if self._project and chat.id != self._chat_id else chat.folder
        if project != chat.folder:
            chats.move(chat.id, project)
        can_ask = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
        offered = self._app.tools.bind(turn.options.tools)

        def approve(call: CallPart, _: CancelToken) -> Decision:
            # The web's tools ask only about what a page may have suggested. No flag allows that.
            if call.server and offered[call.name].key in self._reply_flags.tools:
                return "once"
            return _ask(call) if can_ask else "deny"

        try:
            with ReplyPrinter(streams=not self._display.as_json) as printer:

                def show_calls(parts: tuple[Part, ...]) -> None:
                    printer.end_line()
                    _show_result(parts, was_asked=can_ask)

                return self._service.run_turn(
                    turn, lease, printer, CancelToken(), approve, show_calls, how
                )
        except HomespunError as error:
            if turn.was_refused(error.failure):
                # The window may have set another meanwhile, which stays.
                if (now := chats.get(chat.id)) and now.system_prompt == self._system_prompt:
                    chats.set_system_prompt(chat.id, chat.system_prompt)
                if now and now.model == model:
                    chats.set_model(chat.id, chat.model)
                if project != chat.folder:
                    chats.move(chat.id, chat.folder)
                self._service.take_back(turn)
            raise

    def _report(self, runner: ChatRunner, writer: ReplyWriter, done: Completion) -> None:
        if sources := writer.details.sources:
            tell("\n  ".join([wording.how_found(sources), *wording.by_source(sources)]))
            if not sources.coverage:
                suggest_search_models(self._app.registry)
            elif sources.coverage.parts_read < sources.coverage.parts:
                tell("`--long-files read` reads every part.")
        if summarised := writer.details.summarised_messages:
            tell(f"The model saw a summary in place of {count_text(summarised, 'old message')}.")
        if done.context_full:
            tell(
                f"The reply was cut off: the context of {runner.info.context:,} tokens is full. "
                "`--context` sets a larger one."
            )
        elif writer.details.is_json and done.finish_reason == "length":
            tell("The reply was cut off, so its JSON is not whole. `--max-len` allows more.")
        elif done.finish_reason == "tool_calls":
            tell(f"Paused after {MOST_ROUNDS} rounds of tool calls. `--continue` goes on.")
        if self._display.show_tokens:
            for name, tokens in (("Prompt", done.prompt_tokens), ("Reply", done.tokens)):
                listed = " ".join(
                    f"{token}:{done.pieces.get(token, 'picture')!r}" for token in tokens
                )
                tell(f"{name}, {count_text(len(tokens), 'token')}: {listed}")
        if self._display.as_json:
            print_json(_result(runner, writer, done))


def _no_reply() -> HomespunError:
    return HomespunError("usage", "This chat does not end in a reply.", "Send a message.")


def _ask(call: CallPart) -> Decision:
    tell(f"The model asks to use {tool_wording.title(call)} with {tool_wording.arguments(call)}")
    if not call.server:
        from desktop.tools.builtin.web.settings import WHY_ASKED

        tell(WHY_ASKED[call.name])
    write(f"Allow it? [y]es{', [a]lways' * bool(call.server)} or [N]o: ", sys.stderr)
    return _ANSWERS.get(sys.stdin.readline().strip().lower(), "deny")


def _show_result(parts: tuple[Part, ...], was_asked: bool) -> None:
    if isinstance(result := parts[-1], ResultPart):
        call = next(each for each in Message("assistant", parts).calls if each.id == result.call_id)
        tell(f"{tool_wording.title(call)}: {tool_wording.state(call, result)}.")
        for request in result.sent:
            tell(f"  Sent: {request}")
        for url in dict.fromkeys(source.url for source in result.sources):
            tell(f"  Source: {url}")
        if result.outcome == "denied" and not was_asked:
            always = "`--tool` allows it for a run, and the window's Tools page for good."
            own = "It may go ahead if your message holds the address or the search."
            tell(f"There was nobody to ask. {always if call.server else own}")


def _result(runner: ChatRunner, writer: ReplyWriter, done: Completion) -> dict[str, object]:
    return {
        "text": writer.message.text,
        "reasoning": writer.message.reasoning,
        "prompt_tokens": done.prompt_tokens,
        "tokens": done.tokens,
        "finish_reason": done.finish_reason,
        "seed": writer.details.seed,
        "engine": runner.info.engine,
        "device": runner.info.device,
        "computers": [
            {"name": share.name, "layers": share.layers, "bytes": share.size}
            for share in runner.info.shares
        ],
        "context": runner.info.context,
        "sampling": writer.details.sampling,
        "cached_tokens": done.cached_tokens,
        "dropped_messages": done.dropped_messages,
        "summarised_messages": writer.details.summarised_messages,
        "model": runner.model.name,
        "drafted_tokens": done.drafted_tokens,
        "accepted_tokens": done.accepted_tokens,
        "sources": writer.details.sources,
        "timings": {
            "load_s": runner.load_s,
            "first_token_s": done.first_token_s,
            "tokens_per_s": done.tokens_per_s,
        },
    }
