"""One chat in the terminal: its model, its history, and how its replies are printed."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message
from backends.protocol.requests import Generate, Outputs
from backends.protocol.results import Completion
from desktop.chat.conversation import (
    EMPTY_REPLY,
    ReplyWriter,
    history,
    make_request,
    with_shortcuts,
)
from desktop.cli.output import ReplyPrinter, Reporter, print_json, tell
from desktop.common import paths
from desktop.documents import wording
from desktop.documents.library import Documents
from desktop.documents.settings import STARTERS
from desktop.inference.runner import LoadedModel, ModelRunner
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import resolve
from desktop.models.settings import ModelSettings
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.records import ReplyOptions, Sources
from desktop.store.settings import Settings

_MOST_NOTES = 20


@dataclass(frozen=True)
class Display:
    as_json: bool
    show_tokens: bool


class TerminalChat:
    def __init__(
        self,
        choice: ModelChoice,
        flags: ModelSettings,
        reply_options: ReplyOptions,
        system_prompt: str | None,
        saved_title: str | None,
        display: Display,
        speculates: bool,
    ) -> None:
        self._choice, self._settings = choice, flags
        self._reply_options, self._display = reply_options, display
        self._system_prompt, self._saved_title = system_prompt, saved_title
        self._speculates = speculates
        self._model: Model | None = None
        self._host = ModelRunner()
        self._database = Database(paths.database(), tell)
        self._registry = ModelRegistry(Settings(self._database))
        self._unsaved = [Message.of("system", system_prompt)] if system_prompt else []
        self._attached: list[AttachmentPart] = []
        self._documents = Documents(self._registry, owner=self._database)
        self._scratch = contextlib.ExitStack()

    def attach(self, paths: Sequence[Path], encoding: str) -> None:
        if paths and self._saved_title is None:  # nothing of an unsaved chat is left behind
            folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="homespun-"))
            self._documents = Documents(self._registry, Path(folder))
        for path in paths:
            with Reporter() as reporter:
                part = self._documents.attach(path, reporter, CancelToken(), encoding)
            self._attached.append(part)
            contents = self._documents.blobs.contents(part)
            if contents.encoding and not encoding:
                tell(f"{part.name} was read as {contents.encoding}. `--encoding` chooses another.")
            for note in contents.left_out[:_MOST_NOTES]:
                tell(f"Left out of {part.name}. {note}")
            if (more := len(contents.left_out) - _MOST_NOTES) > 0:
                tell(f"And {more:,} more.")

    def close(self) -> None:
        self._documents.close()
        self._scratch.close()
        self._host.unload()
        self._database.close()

    def load(self) -> LoadedModel:
        with Reporter() as reporter:

            def report(event: Event) -> None:
                if not isinstance(event, Notice) or event.topic != "template":
                    reporter(event)
                elif not self._settings.template:
                    reporter(Notice(f"{event.text} `--template` chooses another."))

            cancel = CancelToken()
            if self._model is None:
                self._model = resolve(self._choice, self._registry, report, cancel)
                self._settings = self._settings.over(self._registry.settings_for(self._model.name))
            return self._host.load(self._model, self._settings.load, report, cancel)

    def answer(self, messages: list[Message]) -> None:
        last = Message(messages[-1].role, (*self._attached, *messages[-1].parts))
        messages, self._attached = [*messages[:-1], last], []
        if self._saved_title is None:
            self._answer_unsaved(messages)
        else:
            self._answer_saved(self._saved_title, messages)

    def _answer_unsaved(self, messages: list[Message]) -> None:
        if self._system_prompt is not None and messages[0].role == "system":
            messages = messages[1:]  # --system replaces the file's
        loaded = self.load()
        request, sources = self._request(loaded, self._unsaved + messages)
        writer = ReplyWriter(loaded, request, sources=sources)
        try:
            self._stream(loaded, request, writer)
        finally:
            if writer.details.prompt_tokens:  # else it was refused, and is no part of the chat
                question = wording.with_sources(messages[-1], sources)
                self._unsaved += [*messages[:-1], question, writer.message]

    def _answer_saved(self, title: str, messages: list[Message]) -> None:
        loaded = self.load()
        chats = Chats(self._database)
        chat = chats.find(title) or chats.create(title)
        if self._system_prompt is not None:
            chats.set_system_prompt(chat.id, self._system_prompt)
        branch = chats.tree(chat.id).branch(chat.leaf_id)
        *asked, reply = chats.add(chat.id, branch[-1] if branch else None, *messages, EMPTY_REPLY)
        try:
            request, sources = self._request(loaded, history(chats, chat.id, reply.id), chat.id)
            writer = ReplyWriter(loaded, request, (chats, reply.id), sources=sources)
            self._stream(loaded, request, writer)
        except HomespunError as error:
            if error.failure.kind in ("too_long", "unsupported"):
                chats.withdraw(chat.id, asked[-1])
            raise

    def _request(
        self, loaded: LoadedModel, messages: list[Message], chat_id: str | None = None
    ) -> tuple[Generate, Sources | None]:
        with Reporter() as reporter:
            sources = self._documents.retrieve(
                messages, loaded, reporter, CancelToken(), waits=True
            )
        messages = self._documents.brief(messages, loaded, CancelToken(), sources)
        request = make_request(loaded, messages, self._reply_options, self._settings.template)
        request = msgspec.structs.replace(
            request, outputs=Outputs(pieces=self._display.show_tokens), speculates=self._speculates
        )
        return with_shortcuts(request, self._registry.settings, chat_id), sources

    def _stream(self, loaded: LoadedModel, request: Generate, writer: ReplyWriter) -> None:
        with ReplyPrinter(streams=not self._display.as_json) as printer:
            done = writer.run(printer, CancelToken())
        self._registry.note_use(loaded, done)
        if sources := writer.details.sources:
            tell(
                "\n  ".join(
                    [wording.how_searched(sources), *map(wording.source_line, sources.passages)]
                )
            )
            if not self._documents.embedding_model:
                tell(f"To search by meaning too: `homespun pull {STARTERS[0].name}`.")
        if done.context_full:
            tell(
                f"The reply was cut off: the context of {loaded.info.context:,} tokens is full. "
                "`--context` sets a larger one."
            )
        elif request.constraint.schema and done.finish_reason == "length":
            tell("The reply was cut off, so its JSON is not whole. `--max-len` allows more.")
        if self._display.show_tokens:
            for name, tokens in (("Prompt", done.prompt_tokens), ("Reply", done.tokens)):
                listed = " ".join(
                    f"{token}:{done.pieces.get(token, 'picture')!r}" for token in tokens
                )
                tell(f"{name}, {count_text(len(tokens), 'token')}: {listed}")
        if self._display.as_json:
            print_json(_result(loaded, request, writer, done))


def _result(
    loaded: LoadedModel, request: Generate, writer: ReplyWriter, done: Completion
) -> dict[str, object]:
    return {
        "text": writer.text,
        "reasoning": writer.reasoning,
        "prompt_tokens": done.prompt_tokens,
        "tokens": done.tokens,
        "finish_reason": done.finish_reason,
        "seed": request.seed,
        "engine": loaded.info.engine,
        "device": loaded.info.device,
        "computers": [
            {"name": share.name, "layers": share.layers, "bytes": share.size}
            for share in loaded.info.shares
        ],
        "context": loaded.info.context,
        "sampling": writer.details.sampling,
        "cached_tokens": done.cached_tokens,
        "dropped_messages": done.dropped_messages,
        "drafted_tokens": done.drafted_tokens,
        "accepted_tokens": done.accepted_tokens,
        "sources": writer.details.sources,
        "timings": {
            "load_s": loaded.load_s,
            "first_token_s": done.first_token_s,
            "tokens_per_s": done.tokens_per_s,
        },
    }
