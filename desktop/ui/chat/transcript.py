"""The scrolling list of messages. Older ones get widgets only when scrolled to."""

from collections.abc import Mapping

from PySide6.QtCore import QTimer, Signal

from desktop.store.records import SavedMessage, Tree
from desktop.ui.chat.message_views import MessageView, ReplyView, UserView
from desktop.ui.chat.replies import LiveReply
from desktop.ui.widgets import STRETCH, Frame, Scroller, centred, column, discard

_PAGE = 12  # messages made at a time
_NEAR_TOP = 200


class Transcript(Scroller):
    regenerate_requested = Signal(object)
    branch_requested = Signal(object)  # the sibling to show

    def __init__(self) -> None:
        self._list = column(spacing=18)
        content = Frame("", column(self._list, STRETCH))
        super().__init__("Transcript", centred(content, (24, 22, 24, 12)))
        self.views: dict[str, MessageView] = {}
        self._tree = Tree([])
        self._branch: list[SavedMessage] = []
        self._live: Mapping[str, LiveReply] = {}
        self._first = 0
        # The distance from the end to hold while the height changes; None holds the top instead.
        self._anchor: int | None = 0
        bar = self.verticalScrollBar()
        bar.rangeChanged.connect(self._keep_place)
        bar.valueChanged.connect(self._note_scroll)
        self._more = QTimer(self, singleShot=True, interval=30)
        self._more.timeout.connect(self._show_earlier)

    def reset(self) -> None:
        for view in self.views.values():
            discard(view)
        self.views, self._branch, self._anchor = {}, [], 0

    def show_branch(
        self, tree: Tree, branch: list[SavedMessage], live: Mapping[str, LiveReply]
    ) -> None:
        if not self.views or self._first >= len(branch):
            self._first = max(0, len(branch) - _PAGE)
        self._tree, self._branch, self._live = tree, branch, live
        self._anchor = self._anchor and None  # growth is now at the end, not the top
        self._sync()

    def show_live(self, reply: LiveReply) -> None:
        if isinstance(view := self.views.get(reply.id), ReplyView):
            self._anchor = self._anchor and None
            view.show_live(reply)

    def follow_end(self) -> None:
        self._anchor = 0
        self._keep_place()

    def _sync(self) -> None:
        shown = self._branch[self._first :]
        for gone in self.views.keys() - {saved.id for saved in shown}:
            discard(self.views.pop(gone))
        latest = next((s.details for s in reversed(self._branch) if s.details), None)
        unseen = latest.dropped_messages if latest else 0
        for position, saved in enumerate(shown):
            is_new = saved.id not in self.views
            if is_new:
                self.views[saved.id] = self._make_view(saved)
                self._list.insertWidget(position, self.views[saved.id])
            view = self.views[saved.id]
            view.unseen.setVisible(self._first + position < unseen)
            if isinstance(view, ReplyView):
                siblings = self._tree.siblings(saved)
                view.show_position(siblings.index(saved), len(siblings))
                if saved.id in self._live:
                    view.show_live(self._live[saved.id])
                elif is_new or view.is_live or view.saved != saved:
                    view.show_saved(saved)
        self._more.start()

    def _make_view(self, saved: SavedMessage) -> MessageView:
        if saved.message.role != "assistant":
            return UserView(saved)
        view = ReplyView(saved)
        view.regenerate_requested.connect(lambda: self.regenerate_requested.emit(saved))
        view.branch_requested.connect(lambda step: self._step_branch(saved.id, step))
        return view

    def _step_branch(self, message_id: str, step: int) -> None:
        saved = self._tree.messages[message_id]
        siblings = self._tree.siblings(saved)
        self.branch_requested.emit(siblings[siblings.index(saved) + step])

    def _show_earlier(self) -> None:
        bar = self.verticalScrollBar()
        if self._first and bar.value() <= _NEAR_TOP:
            self._anchor = bar.maximum() - bar.value()
            self._first = max(0, self._first - _PAGE)
            self._sync()

    def _keep_place(self) -> None:
        if (anchor := self._anchor) is not None:
            bar = self.verticalScrollBar()
            bar.setValue(bar.maximum() - anchor)
            self._anchor = anchor

    def _note_scroll(self, value: int) -> None:
        self._anchor = 0 if value >= self.verticalScrollBar().maximum() else None
        if self._first and value <= _NEAR_TOP:
            self._more.start()
