"""The bar above the chat: its model and where that runs, its project, and its context."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy

from desktop.chat.session import ModelSession
from desktop.cluster import wording
from desktop.ui.chat.context_meter import ContextMeter
from desktop.ui.chat.page import ChatPage
from desktop.ui.models.picker import ModelPicker
from desktop.ui.widgets import STRETCH, Button, Frame, IconLabel, Label, row, set_tip

_DEVICE_NAMES = {"metal": "Metal", "vulkan": "Vulkan"}
_GAP, _TOGGLES_WIDTH = 8, 110
_BRIEF_METER_WIDTH, _REST_OF_METER_WIDTH = 124, 84  # fixed, so that typing moves nothing
_WIDEST_PROJECT = 180


class Header(Frame):
    project_requested = Signal(str)

    def __init__(
        self, session: ModelSession, picker: ModelPicker, page: ChatPage, meter: ContextMeter
    ) -> None:
        super().__init__("top")
        self._session, self._page = session, page
        self.chats_toggle = Button("", None, "quiet", "chats", "Show or hide chats")
        self.sampling_toggle = Button("", None, "quiet", "sliders", "Show or hide sampling")
        self.picker, self.meter = picker, meter
        self.quantisation, self.engine = Label("", "pill"), Label("", "pill")
        self.project = Button("", self._open_project, "quiet", "project", "Open the project")
        self._temporary_label = Label("Temporary", "small")
        self.temporary = Frame("", row(IconLabel("temporary"), self._temporary_label, spacing=5))
        self.temporary.setAccessibleName("This chat is temporary")
        set_tip(self.temporary, "This chat is not saved, and goes when you close Homespun.")
        for fixed in (self.quantisation, self.engine, self.temporary, meter):
            fixed.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setLayout(
            row(
                *(self.chats_toggle, self.project, self.temporary, picker),
                *(self.quantisation, self.engine, STRETCH, meter, self.sampling_toggle),
                spacing=_GAP,
                margins=(10, 8, 10, 8),
            )
        )
        self.setMinimumWidth(320)
        for changed in (session.changed, page.opened, page.project_changed):
            changed.connect(self._refresh)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def _open_project(self) -> None:
        if project := self._page.project:
            self.project_requested.emit(project.name)

    def _refresh(self) -> None:
        self._describe_model()
        room = self.width() - _TOGGLES_WIDTH - _BRIEF_METER_WIDTH
        room -= self._describe_chat(room - self.picker.minimumSizeHint().width())
        room -= self.picker.sizeHint().width()
        # What is left goes to these in turn, so the model's name and the meter always show.
        for pill in (self.engine, self.quantisation):
            room -= pill.sizeHint().width() + _GAP if pill.text() else 0
            pill.setVisible(bool(pill.text()) and room >= 0)
        self.meter.set_brief(room < _REST_OF_METER_WIDTH)

    def _describe_chat(self, room: int) -> int:
        """Returns the width that this takes."""
        name = self._page.project.name if self._page.project else ""
        width = min(_WIDEST_PROJECT, room // 2)
        metrics = self.project.fontMetrics()
        self.project.set_label(metrics.elidedText(name, Qt.TextElideMode.ElideRight, width))
        self.project.setAccessibleDescription(name)
        set_tip(self.project, name and f"Open the project {name}")
        self._temporary_label.setVisible(room > _WIDEST_PROJECT // 2)
        shown = {self.project: bool(name), self.temporary: self._page.is_temporary}
        for widget, is_shown in shown.items():
            widget.setVisible(is_shown)
        return sum(each.sizeHint().width() + _GAP for each, is_shown in shown.items() if is_shown)

    def _describe_model(self) -> None:
        runner = self._session.runner if self._session.ready else None
        if runner is None:
            self.quantisation.clear()
            state = "Unloaded" if self._session.runner else "Not loaded"
            self.engine.setText(state if self._session.asleep else "")
            set_tip(self.engine, "It takes no memory now, and loads when you type.")
            return
        info = runner.info
        device = _DEVICE_NAMES.get(info.device, info.device.upper())
        where = info.device_name
        if info.shares:
            device, where = f"{len(info.shares)} computers", "\n".join(wording.shares(info.shares))
        elif info.device != "cpu" and info.gpu_layers < info.layers:
            device += " + CPU"
            where += f", {info.gpu_layers} of {info.layers} layers"
        self.engine.setText(f"{'MLX' if info.engine == 'mlx' else info.engine} · {device}")
        set_tip(self.engine, where)
        quantisation = runner.model.quantisation or info.quantisation
        self.quantisation.setText(quantisation[:14])
