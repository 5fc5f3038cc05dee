"""The composer's switches for the built-in tools, and what they offer and explain."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import QObject, Signal

from backends.protocol.messages import AttachmentPart
from desktop.store.records import ReplyOptions
from desktop.store.settings import Settings
from desktop.tools.builtin import LOCAL, WEB, has_any, switched
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button, set_tip

_TABLE_TOPIC, _WEB_TOPIC = "table offer", "web"
_TABLE_OFFER = "With Calculate on, the model can query every row of a table, and draw charts."
_CALCULATE_TIP = (
    "Let the model run Python, query attached tables and draw charts.\n"
    "It all happens in a sandbox on this computer."
)
_WEB_TIP = (
    "Let the model search the web and read pages.\n"
    "Its searches, and the addresses that it opens, leave this computer."
)


class ToolSwitches(QObject):
    set_up_requested = Signal()

    def __init__(
        self,
        options: Callable[[], ReplyOptions],
        set_options: Callable[[ReplyOptions], None],
        stored: Settings,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._options, self._set_options = options, set_options
        self._stored, self._notices = stored, notices
        self._attached: set[AttachmentPart] = set()
        self.calculate, self.web = Button("Calculate"), Button("Web")
        for button, tip in ((self.calculate, _CALCULATE_TIP), (self.web, _WEB_TIP)):
            button.setCheckable(True)
            button.setAccessibleDescription(tip)
            set_tip(button, tip)
        self.calculate.clicked.connect(lambda on: self._switch(LOCAL, on))
        self.web.clicked.connect(self._switch_web)

    def refresh(self) -> None:
        for button, names in ((self.calculate, LOCAL), (self.web, WEB)):
            button.setChecked(is_on := has_any(self._options().tools, names))
            button.set_label(f"{button.accessibleName()}: {'on' if is_on else 'off'}")
        if self.calculate.isChecked():
            self._withdraw(_TABLE_TOPIC)
        if not self.web.isChecked():
            self._withdraw(_WEB_TOPIC)

    def follow_tray(self, parts: Sequence[AttachmentPart]) -> None:
        """Each table is offered for once, as it is attached."""
        new, self._attached = set(parts) - self._attached, set(parts)
        if not (parts and _has_table(parts)):
            self._withdraw(_TABLE_TOPIC)
        elif _has_table(new) and not has_any(self._options().tools, LOCAL):
            turn_on = Button(
                "Turn it on", lambda: self._switch(LOCAL, True), name="Turn Calculate on"
            )
            self._notices.post(_TABLE_TOPIC, _TABLE_OFFER, [turn_on])

    def _withdraw(self, topic: str) -> None:
        if topic in self._notices.cards:
            self._notices.withdraw(topic)

    def _switch(self, names: Sequence[str], on: bool) -> None:
        self._set_options(switched(self._options(), names, on))

    def _switch_web(self, on: bool) -> None:
        from desktop.tools.builtin.web.settings import is_set_up, what_leaves

        self._switch(WEB, on)
        if on and is_set_up(self._stored):
            self._notices.tell(_WEB_TOPIC, what_leaves(self._stored))
        elif on:
            set_up = Button("Set up search", self.set_up_requested.emit)
            self._notices.post(_WEB_TOPIC, what_leaves(self._stored), [set_up])


def _has_table(parts: Iterable[AttachmentPart]) -> bool:
    from desktop.tools.builtin.sql.names import is_table

    return any(map(is_table, parts))
