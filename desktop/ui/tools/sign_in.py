"""Signing in to a server and out of it, on its card."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtWidgets import QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from desktop.tools.mcp.provider import McpProvider
from desktop.ui.notices import NoticeCard
from desktop.ui.text_view import open_link
from desktop.ui.widgets import Button, CopyButton, Frame, Label, row
from desktop.ui.worker import Worker


@dataclass
class _Wait:
    text: str
    link: str = ""
    job: CancelToken = field(default_factory=CancelToken)


class SignIns:
    def __init__(
        self,
        mcp: McpProvider,
        worker: Worker,
        on_change: Callable[[], None],
        on_signed_in: Callable[[str], None],
    ) -> None:
        self._mcp, self._worker = mcp, worker
        self._on_change, self._on_signed_in = on_change, on_signed_in
        self._waits: dict[str, _Wait] = {}
        self._failures: dict[str, Failure] = {}

    def is_busy(self, name: str) -> bool:
        return name in self._waits

    def view(self, name: str) -> QWidget:
        sign_in = partial(
            Button, "Sign in", partial(self._sign_in, name), name=f"Sign in to {name}"
        )
        if failure := self._failures.get(name):
            return NoticeCard(failure, [sign_in()])
        if wait := self._waits.get(name):
            cancel = Button("Cancel", wait.job.cancel, name=f"Stop waiting for {name}")
            copy = [CopyButton(lambda: wait.link, "Copy the link")] if wait.link else []
            line = row(Label(wait.text, "muted", wraps=True), *copy, cancel)
        else:
            text = "This server needs you to sign in. Your browser will open."
            line = row(Label(text, "muted", wraps=True), sign_in(kind="primary"))
        line.setStretch(0, 1)
        return Frame("", line)

    def sign_out(self, name: str) -> None:
        self._start(name, _Wait("Signing out…"), partial(self._mcp.sign_out, name), self._on_change)

    def stop(self, name: str) -> None:
        self._failures.pop(name, None)
        if wait := self._waits.pop(name, None):
            wait.job.cancel()

    def _sign_in(self, name: str) -> None:
        wait = _Wait("Asking where to sign in…")

        def open_browser(link: str) -> None:
            if not wait.job.cancelled:
                wait.text, wait.link = "Finish signing in, in your browser.", link
                self._on_change()
                open_link(QUrl(link))

        def work(cancel: CancelToken) -> None:
            self._mcp.sign_in(
                name, lambda url: self._worker.post(partial(open_browser, url)), cancel
            )

        self._start(name, wait, work, partial(self._on_signed_in, name))

    def _start(
        self, name: str, wait: _Wait, work: Callable[[CancelToken], None], then: Callable[[], None]
    ) -> None:
        def ended(then: Callable[[], None], failure: Failure | None = None) -> None:
            if self._waits.get(name) is wait:
                del self._waits[name]
                self._failures |= {name: failure} if failure else {}
                then()

        self.stop(name)
        self._waits[name], gave_up = wait, partial(ended, self._on_change)
        wait.job = self._worker.start(
            lambda _, cancel: work(cancel),
            partial(ended, then),
            on_failure=gave_up,
            on_cancelled=gave_up,
        )
        self._on_change()
