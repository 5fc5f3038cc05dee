"""One message as rows of the transcript, in whichever form it is being shown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from PySide6.QtWidgets import QMenu

from backends.common.units import duration_text
from backends.protocol.messages import Message
from backends.protocol.results import Trace
from desktop.chat.live_reply import LiveReply
from desktop.chat.repetition import is_looping
from desktop.markdown.fences import json_block
from desktop.store.blobs import Blobs
from desktop.store.records import SavedMessage
from desktop.ui.chat.bubble import BubbleRows
from desktop.ui.chat.footer import Act, Foot, Footer, ending, live_status
from desktop.ui.chat.message_views import (
    EditorView,
    FoldView,
    QuotedView,
    ShadedTokens,
    TokenRow,
    TokensView,
)
from desktop.ui.documents.chips import AttachmentsView, SourcesView
from desktop.ui.text.documents import plain_pieces
from desktop.ui.text.rows import PlainRow, Row, RowView
from desktop.ui.widgets import column

if TYPE_CHECKING:
    from desktop.ui.chat.code_runs import CodeRuns, StartCode
    from desktop.ui.text.markdown_rows import MarkdownRows

_GAP = 14
_FEWEST_ROW_TOKENS, _MOST_ROW_TOKENS = 120, 400


class Owner(Protocol):
    blobs: Blobs
    start_code: "StartCode | None"

    def act(self, message_id: str, act: Act) -> None: ...
    def toggle(self, message: "MessageRows", fold: Row) -> None: ...
    def fill_more(self, message_id: str, menu: QMenu) -> None: ...
    def height(self) -> int: ...
    def note_edit(self, message: "MessageRows", text: str) -> None: ...
    def finish_edit(self, message: "MessageRows", text: str | None) -> None: ...
    def view(self, thing: object) -> None: ...
    def choose_token(self, message: "MessageRows", position: int) -> None: ...
    def show_run(self, message: "MessageRows", code: Row, output: Row | None) -> None: ...


class _PlainRows:
    """The rows of a plain text that may grow."""

    def __init__(self, make: Callable[[], RowView]) -> None:
        self._make, self._text, self._last_start = make, "", 0
        self.rows: list[Row] = []

    def show(self, text: str) -> list[Row]:
        if not text.startswith(self._text):
            self.rows, self._last_start = [], 0
        if text != self._text or not self.rows:
            first = max(0, len(self.rows) - 1)
            for index, (start, end) in enumerate(plain_pieces(text, self._last_start), first):
                if index == len(self.rows):
                    lead = "\n\n" if not index else "\n" * (text[start - 1] == "\n")
                    self.rows.append(PlainRow(self._make, text[start:end], 0, lead))
                self.rows[index].set_data(text[start:end])
                self._last_start = start
        self._text = text
        return self.rows


class _RoundRows:
    """One turn of the model's: its thoughts, its words, then its calls."""

    def __init__(self, fold: Row) -> None:
        self._fold = fold
        self.thoughts = _PlainRows(partial(QuotedView, "Reasoning", "thought"))
        self._markdown: MarkdownRows | None = None
        self._cards: dict[str, Row] = {}

    def thought_rows(self, reasoning: str, label: str, is_unfolded: bool) -> list[Row]:
        if not reasoning:
            return []
        self._fold.set_data((label, is_unfolded))
        return [self._fold, *(self.thoughts.show(reasoning) if is_unfolded else ())]

    def text_rows(self, text: str, complete: bool) -> Sequence[Row]:
        if not text:
            return []
        if not self._markdown:
            from desktop.ui.text.markdown_rows import MarkdownRows

            self._markdown = MarkdownRows("Reply")
        self._markdown.show(text, complete)
        return self._markdown.rows

    def call_rows(self, turn: Message, live: LiveReply | None) -> Iterator[Row]:
        from desktop.ui.tools.call_view import CardRow, cards_of

        for card in cards_of(turn, live):
            row = self._cards.setdefault(card.call.id, CardRow(card))
            row.set_data(card)
            yield row


class MessageRows:
    def __init__(self, owner: Owner, foot: Foot) -> None:
        self._owner, self.foot = owner, foot
        self.is_reply = foot.saved.message.role == "assistant"
        self.live: LiveReply | None = None
        self.is_unfolded = False
        self.trace: Trace | None = None  # while its tokens are shown
        self.chosen_token: int | None = None
        self.editor: Row | None = None
        self._space = Row(_Space, None, _GAP)
        self._space.height, self._space.kind = _GAP, _Space
        self._bubble: BubbleRows | None = None
        self._rounds: list[_RoundRows] = []
        self._files = Row(
            partial(AttachmentsView, owner.view, owner.blobs, not self.is_reply), None, 0
        )
        self._sources = Row(partial(SourcesView, owner.view), None, 0)
        self._tokens: list[Row] = []
        self._runs: CodeRuns | None = None
        self._runs_text = ""  # which a terminal may go on with
        footer = partial(Footer, owner.act, owner.fill_more)
        self.footer = Row(footer, foot, 4 if self.is_reply else 0)
        self.footer.kind = Footer, self.is_reply
        self.rows: list[Row] = []

    @property
    def saved(self) -> SavedMessage:
        return self.foot.saved

    @property
    def thought_rows(self) -> list[Row]:
        return [row for each in self._rounds for row in each.thoughts.rows]

    @property
    def text(self) -> str:
        return (self.live.shown if self.live else self.saved.message).text

    @property
    def editable_text(self) -> str:
        return self.saved.message.rounds[-1].text

    def _new_fold(self, name: str) -> Row:
        fold: Row = Row(
            partial(FoldView, name, lambda: self._owner.toggle(self, fold)), ("", False), 0
        )
        return fold

    def edit(self, text: str | None) -> None:
        """Put an editor with that text in the message's place, or with None, close it."""
        self.editor = None
        if text is not None:
            finish = partial(self._owner.finish_edit, self)
            verb, note = "Save" if self.is_reply else "Send", partial(self._owner.note_edit, self)
            view = partial(
                EditorView, verb, self._owner.height, note, finish, partial(finish, None)
            )
            self.editor = Row(view, text, 0)
            self.editor.pinned = True

    def refresh(self) -> None:
        """Bring `rows` up to date. Rows that have not changed stay the same objects."""
        if self.editor:
            self.rows = [self._space, self.editor]
            return
        foot, live = self.foot, self.live
        if live and not live.failure:
            foot = replace(
                foot,
                status=live_status(live),
                is_live=True,
                looping=live.looping and not live.stopped,
            )
        elif foot.runs_elsewhere:
            foot = replace(foot, status="Being written in a terminal…", is_live=True)
        else:
            tokens = foot.shows_tokens if foot.shows_tokens is None else self.trace is not None
            looping = self.is_reply and is_looping(
                self.saved.message.text or self.saved.message.reasoning
            )
            foot = replace(
                foot,
                status="" if live else ending(self.saved),
                shows_tokens=tokens,
                looping=looping,
                unsaved=live.failure if live else None,
            )
        self.footer.set_data(foot)
        if self._runs and self._runs_text != self.text:
            self.end_runs()
        body = self._reply_rows() if self.is_reply else self._question_rows()
        if self.is_reply and foot.acts and not (live or foot.runs_elsewhere):
            body = self._with_runs(body)
        else:
            self.end_runs()
        details = self.saved.details
        self._sources.set_data(live.turn.sources if live else details and details.sources)
        self._files.set_data(self.saved.message.attachments)
        if chips := [each for each in (self._files, self._sources) if each.data]:
            body = [*body, *chips] if self.is_reply else [*chips, *body]
        self.rows = [self._space, *body, self.footer]

    def _with_runs(self, rows: list[Row]) -> list[Row]:
        if not self._runs and self._owner.start_code:
            from desktop.ui.chat.code_runs import CodeRuns

            self._runs = CodeRuns(self._owner.start_code, partial(self._owner.show_run, self))
            self._runs_text = self.text
        return self._runs.among(rows) if self._runs else rows

    def end_runs(self) -> None:
        if self._runs:
            self._runs.close()
            self._runs = None

    def _question_rows(self) -> list[Row]:
        text = self.saved.message.text
        if not text.strip() and self.saved.message.attachments:
            return []
        if not self._bubble:
            name = "Your message" if self.saved.message.role == "user" else "System message"
            self._bubble = BubbleRows(name, text, partial(self._owner.toggle, self))
        return self._bubble.rows(self.is_unfolded)

    def _reply_rows(self) -> list[Row]:
        live, details = self.live, self.saved.details
        rounds = (live.shown if live else self.saved.message).rounds
        while len(self._rounds) < len(rounds):
            self._rounds.append(_RoundRows(self._new_fold("Show reasoning")))
        is_json = bool(live.turn.options.schema if live else details and details.is_json)
        rows: list[Row] = []
        for turn, held in zip(rounds, self._rounds, strict=False):
            text, is_last, label = turn.text, turn is rounds[-1], "Thoughts"
            if is_last and self.trace and not live:
                return rows + self._token_rows(self.trace)
            if is_last and live and not text:
                label = "Thinking…"
            elif is_last and details and details.reasoning_s and not live:
                label = f"Thought for {duration_text(details.reasoning_s)}"
            rows += held.thought_rows(turn.reasoning, label, self.is_unfolded)
            text = json_block(text) if is_json and text else text
            rows += held.text_rows(text, complete=not (live and is_last))
            if not is_last:
                rows += held.call_rows(turn, live)
        return rows

    def _token_rows(self, trace: Trace) -> list[Row]:
        rows: list[Row] = []
        first = 0
        for end, text in enumerate(trace.texts, 1):
            ends_line = text.endswith("\n") and end - first >= _FEWEST_ROW_TOKENS
            if ends_line or (text and end - first >= _MOST_ROW_TOKENS) or end == len(trace.texts):
                chosen = self.chosen_token if self.chosen_token in range(first, end) else None
                data = ShadedTokens(first, trace.texts[first:end], trace.probs[first:end], chosen)
                if len(rows) == len(self._tokens):
                    view = partial(TokensView, partial(self._owner.choose_token, self))
                    self._tokens.append(TokenRow(view, data, 0 if rows else 10))
                    self._tokens[-1].guess_height("".join(data.texts))
                rows.append(self._tokens[len(rows)])
                rows[-1].set_data(data)
                first = end
        return rows


class _Space(RowView):
    """The gap above a message, which also holds the place when the rest of it is replaced."""

    def __init__(self) -> None:
        super().__init__()
        self.setLayout(column())

    def show_data(self, data: None) -> None:
        pass
