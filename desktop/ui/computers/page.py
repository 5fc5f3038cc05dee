"""The Computers page: those that this one can use, and sharing this one."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from desktop.cluster import wording
from desktop.ui.computers.service import ShareService
from desktop.ui.computers.sharing import SharingView
from desktop.ui.widgets import Label, column, page_layout
from desktop.ui.worker import Worker

_ABOUT = (
    "A model that is too large for this computer can run across several. Share the other computer, "
    "and paste its code here once. A model that fits here stays here."
)


class ComputersPage(QWidget):
    def __init__(
        self, others: QWidget, service: ShareService, worker: Worker, go_back: Callable[[], None]
    ) -> None:
        super().__init__()
        peers = column(Label("Other computers", "heading"), others)
        trust = Label(wording.TRUST, "small", wraps=True)
        sharing = column(Label("This computer", "heading"), trust, SharingView(service, worker))
        content = (Label(_ABOUT, "muted", wraps=True), peers, 4, sharing)
        self.setLayout(page_layout("Computers", go_back, *content))
