"""The Tools page: the built-in tools, the MCP servers, and which tools run without asking."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLayout, QWidget

from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from backends.protocol.messages import Tool
from desktop.store.settings import Settings
from desktop.tools.mcp import config, servers
from desktop.tools.mcp.provider import McpProvider
from desktop.tools.mcp.servers import SERVERS, McpServer, McpServerConfig, Undo
from desktop.ui.notices import NoticeCard, Notices
from desktop.ui.tools.form import ServerForm
from desktop.ui.tools.sign_in import SignIns
from desktop.ui.tools.web_form import WebForm
from desktop.ui.widgets import (
    Button,
    ElidedLabel,
    Fold,
    Frame,
    Label,
    clear,
    column,
    page_layout,
    row,
)
from desktop.ui.worker import Worker

_BUILT_IN = "These need no installing. Turn on Calculate or Web under the message box of a chat."
_CALCULATE = {
    "Python": "Does arithmetic and dates, and reads the chat's attachments.",
    "Tables": "Queries every row of an attached CSV file or spreadsheet.",
    "Charts": "Draws a result as a bar, line or scatter chart.",
}
_SANDBOXED = "They run without asking, in a sandbox that cannot reach your files or the network."
_ABOUT = (
    "A server gives the model more tools, such as your files or calendar. Add one here, then "
    "choose its tools under the message box of a chat. Each call waits for you to allow it. "
    "A server's resources and prompts are in the attach menu there."
)


class ToolsPage(QWidget):
    changed = Signal()

    def __init__(
        self,
        mcp: McpProvider,
        stored: Settings,
        worker: Worker,
        notices: Notices,
        go_back: Callable[[], None],
    ) -> None:
        super().__init__()
        self._mcp, self._stored, self._worker, self._notices = mcp, stored, worker, notices
        self._starting: dict[str, CancelToken] = {}
        self._failures: dict[str, Failure] = {}
        self._sign_ins = SignIns(mcp, worker, self._refresh, self._connect)
        self._list = column(spacing=10)
        self._form = ServerForm(lambda: self._stored.get(SERVERS), self._save)
        content = (
            _section("Built in", _BUILT_IN),
            _calculate_card(),
            WebForm(stored, worker),
            _section("MCP servers", _ABOUT),
            self._list,
            self._form,
        )
        self.setLayout(page_layout("Tools", go_back, *content))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _save(self, launches: dict[str, McpServerConfig], renamed: str) -> None:
        added: dict[str, Undo | None] = {}

        def work(*_: object) -> None:
            for name, launch in launches.items():
                added[name] = servers.add(self._stored, name, launch)
            if renamed and renamed not in launches:
                servers.remove(self._stored, renamed)

        def ended(failure: Failure | None) -> None:
            self._form.saved(failure)
            if renamed and not failure:
                self._stop(renamed)
            for name, undo in added.items():
                self._connect(name)
                if undo and not renamed:
                    self._offer_undo(f"Replaced {name}.", name, undo)

        self._worker.start(work, ended, on_failure=ended)

    def _edit(self, name: str, launch: McpServerConfig) -> None:
        self._worker.start(
            lambda *_: servers.with_keys(name, launch),
            partial(self._form.edit, name),
            on_failure=partial(self._form.edit, name, launch),  # so they can be entered again
        )

    def _connect(self, name: str) -> None:
        def ended(failure: Failure | None = None) -> None:
            if self._starting.get(name) is job:
                del self._starting[name]
                if failure and "sign_in" not in failure.params:  # which has its own button
                    self._failures[name] = failure
                self._refresh()

        self._stop(name)
        job = self._starting[name] = self._worker.start(
            lambda _, cancel: self._mcp.refresh(name, cancel), ended, on_failure=ended
        )
        self._refresh()

    def _stop(self, name: str) -> None:
        if job := self._starting.pop(name, None):
            job.cancel()
        self._sign_ins.stop(name)
        self._failures.pop(name, None)
        self._mcp.disconnect(name)

    def _remove(self, name: str) -> None:
        def removed(undo: Undo | None) -> None:
            self._refresh()
            if undo:
                self._offer_undo(f"Removed {name}.", name, undo)

        self._stop(name)
        self._worker.start(lambda *_: servers.remove(self._stored, name), removed)

    def _offer_undo(self, text: str, name: str, undo: Undo) -> None:
        def start() -> None:
            self._stop(name)
            self._worker.start(lambda *_: undo(), lambda _: self._refresh())

        self._notices.tell(f"server {name}", text, [Button("Undo", start)])

    def _refresh(self) -> None:
        clear(self._list)
        for name, server in self._stored.get(SERVERS).items():
            self._list.addWidget(self._card(name, server))
        self.changed.emit()

    def _card(self, name: str, server: McpServer) -> Frame:
        heading = row(
            ElidedLabel(name, "heading"),
            Button("Restart", partial(self._connect, name), "quiet", name=f"Restart {name}"),
            Button("Edit", partial(self._edit, name, server.launch), "quiet", name=f"Edit {name}"),
            Button("Remove", partial(self._remove, name), "quiet", name=f"Remove {name}"),
            spacing=2,
        )
        heading.setStretch(0, 1)
        if servers.is_signed_in(name, server.launch) and not self._sign_ins.is_busy(name):
            sign_out = partial(self._sign_ins.sign_out, name)
            heading.insertWidget(
                1, Button("Sign out", sign_out, "quiet", name=f"Sign out of {name}")
            )
        target = ElidedLabel(config.as_form(server.launch)[0], "small")
        layout = column(heading, target, spacing=4, margins=(16, 10, 12, 10))
        card = Frame("card", layout)
        if name in self._starting:
            layout.addWidget(Label("Starting… The first time, it may download itself.", "small"))
        elif name in self._failures:
            layout.addWidget(NoticeCard(self._failures[name]))
        else:
            if is_waiting := server.needs_sign_in or self._sign_ins.is_busy(name):
                layout.addWidget(self._sign_ins.view(name))
            if server.tools or not is_waiting:
                tools = Frame("", column(*(self._tool_row(name, server, t) for t in server.tools)))
                layout.addWidget(Fold(count_text(len(server.tools), "tool"), tools))
                layout.addWidget(tools)
        return card

    def _tool_row(self, name: str, server: McpServer, tool: Tool) -> QLayout:
        always = QCheckBox("Run without asking")
        always.setAccessibleName(f"Run {tool.name} without asking")
        always.setChecked(tool.name in server.always)
        always.toggled.connect(lambda on: servers.set_always(self._stored, name, tool.name, on))
        about = ElidedLabel(" ".join(tool.description[:300].split()), "small")
        layout = row(column(ElidedLabel(tool.name), about, spacing=0), always)
        layout.setStretch(0, 1)
        return layout


def _section(title: str, about: str) -> QLayout:
    return column(Label(title, "section"), Label(about, "muted", wraps=True), spacing=4)


def _calculate_card() -> Frame:
    uses = QFormLayout(horizontalSpacing=16, verticalSpacing=4)
    for name, use in _CALCULATE.items():
        uses.addRow(Label(name), Label(use, "muted", wraps=True))
    content = Label("Calculate", "heading"), uses, Label(_SANDBOXED, "small", wraps=True)
    return Frame("card", column(*content, margins=(16, 12, 16, 14)))
