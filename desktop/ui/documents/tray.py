"""Files as chips: it reads them, says what each costs, and lets them be taken off."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QBuffer, Qt, Signal
from PySide6.QtGui import QImage, QResizeEvent

from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import Failure, HomespunError
from backends.protocol.messages import AttachmentPart, Message
from desktop.chat.session import ModelSession
from desktop.common.progress_text import progress_figures
from desktop.common.text_input import well_formed
from desktop.documents.context_builder import Inclusion, Schemas
from desktop.documents.library import Documents, schemas_of
from desktop.inference.chat_runner import ChatRunner
from desktop.store.attachments import Contents
from desktop.store.records import ReplyOptions
from desktop.tools.builtin.sql.names import SQL
from desktop.ui.documents.chips import Chip, cautions_of
from desktop.ui.flow import Flow
from desktop.ui.notices import Notices
from desktop.ui.widgets import Scroller, clear, remember_focus
from desktop.ui.worker import Worker

MOST_ATTACHMENTS = 32
_AT_ONCE = 2
Read = Callable[[Listener, CancelToken], AttachmentPart]
Planner = Callable[[CancelToken], Mapping[AttachmentPart, Inclusion]]


@dataclass(eq=False)
class _Item:
    name: str
    part: AttachmentPart | None = None
    read: Read | None = None  # until it has been read
    job: CancelToken | None = None
    use: Inclusion | None = None
    chip: Chip | None = None


class Tray(Scroller):
    """It shows the files of one key at a time. Those of a key that is left go on being read."""

    _HOLDER, _TALLEST = "a message", 108
    changed = Signal()
    added = Signal()
    removed = Signal(int, object)  # where it was, and the attachment
    read_ended = Signal(bool)  # whether it failed, or was taken off
    measured = Signal()
    needs_search = Signal(object)
    needs_speech_model = Signal(object)  # and what to call once there is one
    needs_vision = Signal(object, object)  # the attachment, and the runner that cannot see it

    def __init__(
        self,
        documents: Documents,
        session: ModelSession,
        worker: Worker,
        notices: Notices,
    ) -> None:
        self._flow = Flow()
        super().__init__("Attachments", self._flow)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.documents, self._session, self.is_temporary = documents, session, False
        self._worker, self._notices = worker, notices
        self._drafts: dict[str, list[_Item]] = {}
        self.has_sql = False
        self._key, self._measuring = "", CancelToken()
        self.hide()
        session.changed.connect(self._measure)

    @property
    def _items(self) -> list[_Item]:
        return self._drafts.setdefault(self._key, [])

    @property
    def uses(self) -> list[Inclusion]:
        return [item.use for item in self._items if item.use]

    @property
    def parts(self) -> tuple[AttachmentPart, ...]:
        return tuple(item.part for item in self._items if item.part)

    @property
    def has_long_file(self) -> bool:
        return any(use.is_searched for use in self.uses)

    @property
    def is_reading(self) -> bool:
        return any(item.read for item in self._items)

    def _saved(self, key: str) -> Sequence[AttachmentPart]:
        raise NotImplementedError

    def _keep(self, key: str, parts: list[AttachmentPart]) -> None:
        raise NotImplementedError

    def _planner(self, runner: ChatRunner) -> Planner:
        """What it returns runs on a job's thread."""
        draft, builder = [Message("user", self.parts)], self.documents.context_builder
        schemas = self._schemas(runner, self.has_sql)

        def plan(cancel: CancelToken) -> Mapping[AttachmentPart, Inclusion]:
            uses = builder.plan(draft, runner, cancel, schemas=schemas(cancel))
            return {part: use for (_, part), use in uses.items()}

        return plan

    def _schemas(self, runner: ChatRunner, has_sql: bool) -> Callable[[CancelToken], Schemas]:
        attached = [(part, self.documents) for part in self.parts if has_sql]
        return partial(schemas_of, attached, runner.info.context)

    def follow_options(self, options: ReplyOptions) -> None:
        """With the `sql` tool, a table costs only its columns, and is not searched."""
        if (has_sql := SQL in options.tools) != self.has_sql:
            self.has_sql = has_sql
            self._measure()

    def enter(self, key: str) -> None:
        self._key = key
        self._load(key)
        self._refresh()

    def _load(self, key: str) -> list[_Item]:
        if not any(item.read for item in self._drafts.get(key, ())):
            self._drafts[key] = [_Item(part.name, part) for part in self._saved(key)]
        return self._drafts[key]

    def put_before(self, key: str, parts: Sequence[AttachmentPart]) -> None:
        items = self._load(key)
        held = {item.part.contents for item in items if item.part}
        new = {part.contents: part for part in parts if part.contents not in held}
        items[:0] = [_Item(part.name, replace(part, tokens=0)) for part in new.values()]
        self._save(key)

    def to_send(self) -> tuple[AttachmentPart, ...]:
        return tuple(
            replace(item.part, tokens=item.use.tokens if item.use else 0)
            for item in self._items
            if item.part
        )

    def put(self, parts: Sequence[AttachmentPart]) -> None:
        self._items[:] = [_Item(part.name, part) for part in parts]
        self._save(self._key)

    def add_path(self, path: Path) -> None:
        self.add(well_formed(path.name), partial(self.documents.attach, path))

    def add_image(self, image: QImage) -> None:
        documents = self.documents  # now, as another chat may be open by then

        def read(_: Listener, cancel: CancelToken) -> AttachmentPart:
            image.save(file := QBuffer(), "PNG")  # type: ignore[call-overload]
            return documents.attach_bytes("Pasted picture", bytes(file.data().data()), cancel)

        self.add("Pasted picture", read)

    def add(self, name: str, read: Read) -> None:
        if len(self._items) >= MOST_ATTACHMENTS:
            message = f"{name} was not attached: {self._HOLDER} takes {MOST_ATTACHMENTS} at most."
            self._notices.post("attachments", Failure("input", message, "Attach a folder."))
            return
        self._items.append(_Item(name, read=read))
        self._start_reading()
        self._refresh()
        self.added.emit()

    def _start_reading(self) -> None:
        unread = [(key, item) for key, items in self._drafts.items() for item in items if item.read]
        for key, item in unread[:_AT_ONCE]:
            if item.read and not item.job:
                ended = partial(self._read_ended, key, item)
                item.job = self._worker.start(item.read, ended, partial(_follow, item), ended)

    def _read_ended(self, key: str, item: _Item, outcome: AttachmentPart | Failure) -> None:
        read, item.read, item.job = item.read, None, None
        items = self._drafts[key]
        if isinstance(outcome, Failure):
            self._notices.post(f"attachment {item.name}", outcome)
            if outcome.code == "no_speech_model":
                self.needs_speech_model.emit(
                    partial(self._try_again, key, _Item(item.name, read=read))
                )
        elif all(other.part != outcome for other in items):
            self._notices.withdraw(f"attachment {item.name}")
            item.name, item.part, item.use = outcome.name, outcome, None
        if not item.part and item in items:
            items.remove(item)
        self._start_reading()
        self._save(key)
        self.read_ended.emit(isinstance(outcome, Failure))

    def _try_again(self, key: str, item: _Item) -> None:
        self._notices.withdraw(f"attachment {item.name}")
        self._load(key).append(item)
        self._start_reading()
        self._refresh()

    def _remove(self, item: _Item) -> None:
        if item.job:
            item.job.cancel()
        index = self._items.index(item)
        del self._items[index]
        self._start_reading()
        self._save(self._key)
        if item.part:
            self.removed.emit(index, item.part)
        self.read_ended.emit(True)

    def _save(self, key: str) -> None:
        self._keep(key, [item.part for item in self._drafts[key] if item.part])
        self._refresh()

    def _refresh(self) -> None:
        self._draw()
        self._measure()
        self.changed.emit()

    def _draw(self) -> None:
        refocus = remember_focus(self)  # or a count would take it away
        clear(self._flow)
        for item in (item for items in self._drafts.values() for item in items):
            item.chip = None
        for item in self._items:
            kind = item.part.kind if item.part else "document"
            item.chip = Chip(
                item.name, kind, partial(self._show, item), partial(self._remove, item)
            )
            self._flow.addWidget(item.chip)
            item.chip.show_notes(*self._notes(item))
            item.chip.show()
        self.setVisible(bool(self._items))
        refocus()
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        self.setFixedHeight(min(self._TALLEST, self._flow.heightForWidth(self.viewport().width())))

    def _contents(self, item: _Item) -> Contents:
        with contextlib.suppress(HomespunError):
            return self.documents.blobs.contents(item.part) if item.part else Contents()
        return Contents(left_out=("Its stored copy is missing.",))

    def _notes(self, item: _Item) -> tuple[str, str, list[str]]:
        if item.read:
            return "Reading…", "", []
        contents, use = self._contents(item), item.use
        cost = f"about {count_text(contents.characters // 4, 'token')}" * bool(contents.files)
        if use and use.tokens:
            cost = count_text(use.tokens, "token") + ", searched" * use.is_searched
            cost += ", as a table" * bool(use.schema)
        return cost, *cautions_of(contents, item.part.kind if item.part else "")

    def _measure(self) -> None:
        self._measuring.cancel()
        session, items = self._session, [item for item in self._items if item.part]
        self.warn_if_unseen()
        if not (items and (runner := session.runner) and session.ready):
            return
        plan = self._planner(runner)

        def done(uses: Mapping[AttachmentPart, Inclusion]) -> None:
            if not job.cancelled:
                for item in items:
                    item.use = uses.get(item.part) if item.part else None
                self._draw()
                self.measured.emit()
                if searched := [part for part, use in uses.items() if use.is_searched]:
                    self.needs_search.emit(searched)

        job = self._measuring = self._worker.start(
            lambda _, cancel: plan(cancel),
            done,
            on_failure=lambda _: None,  # sending it says what is wrong
        )

    def warn_if_unseen(self) -> bool:
        """Whether something attached is only pictures, and the model cannot see."""
        session, runner = self._session, self._session.runner
        self._notices.withdraw("unseen")
        if runner and not runner.info.supports_vision and not session.busy:
            for item in self._items:
                if item.part and (contents := self._contents(item)).images and not contents.files:
                    self.needs_vision.emit(item.part, runner)
                    return True
        return False

    def _show(self, item: _Item) -> None:
        from desktop.ui.documents.viewer import show_attachment

        if part := item.part:
            read_as = partial(self._read_as, item, part)
            about = describe(item.use) if item.use else "What a model gets."
            show_attachment(self, self._worker, self.documents.blobs, part, about, read_as)

    def _read_as(self, item: _Item, part: AttachmentPart, encoding: str) -> None:
        documents = self.documents

        def read(_: Listener, cancel: CancelToken) -> AttachmentPart:
            original = documents.blobs.get(part.original)
            return documents.attach_bytes(part.name, original, cancel, encoding)

        item.read = read
        self._start_reading()
        self._refresh()


def _follow(item: _Item, event: Event) -> None:
    if item.chip and isinstance(event, Progress):
        doing = "Transcribing" if event.stage in ("load", "transcribe") else "Reading"
        item.chip.show_notes(f"{doing}… {progress_figures(event)}")


def describe(use: Inclusion) -> str:
    if use.problem:
        return use.problem
    lines = []
    if use.schema:
        lines.append("The model gets this table's columns and first rows, and queries the rest.")
    elif use.is_searched:
        lines.append(f"Of these {use.text_tokens:,} tokens, each question brings its passages.")
    elif use.text_tokens:
        lines.append(f"The model gets exactly this, as {count_text(use.text_tokens, 'token')}.")
    if use.images:
        seen = count_text(use.images, "picture")
        lines.append(f"The model sees {seen}, as {count_text(use.image_tokens, 'token')}.")
    return " ".join(lines) or "This model cannot see it."
