"""The bar above the chat: the model, where it runs, and how full its context is."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy

from backends.common.units import tokens_text
from desktop.chat.session import ModelSession
from desktop.cluster import wording
from desktop.store.records import ReplyDetails
from desktop.ui.models.picker import ModelPicker
from desktop.ui.widgets import STRETCH, Bar, Button, Frame, Label, row, set_tip

_DEVICE_NAMES = {"metal": "Metal", "vulkan": "Vulkan"}
_ROOMY_WIDTH = 720


class Header(Frame):
    def __init__(self, session: ModelSession, picker: ModelPicker) -> None:
        super().__init__("top")
        self._session = session
        self._used = 0
        self.chats_toggle = Button("", None, "quiet", "chats", "Show or hide chats")
        self.sampling_toggle = Button("", None, "quiet", "sliders", "Show or hide sampling")
        self.picker = picker
        self.quantisation, self.engine = Label("", "pill"), Label("", "pill")
        for pill in (self.quantisation, self.engine):
            pill.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.context, self._meter = Label("", "small"), Bar("Context used")
        self._meter.setFixedWidth(64)
        self.setLayout(
            row(
                *(self.chats_toggle, self.picker, self.quantisation, self.engine, STRETCH),
                *(self.context, self._meter, self.sampling_toggle),
                margins=(10, 8, 10, 8),
            )
        )
        self.setMinimumWidth(320)
        session.changed.connect(self._refresh)

    def show_context_used(self, latest: ReplyDetails) -> None:
        self._used = latest.prompt_tokens + latest.tokens
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        runner = self._session.runner if self._session.ready else None
        roomy = runner is not None and self.width() >= _ROOMY_WIDTH
        self.engine.setVisible(runner is not None or self._session.asleep)
        for widget in (self.quantisation, self.context, self._meter):
            widget.setVisible(roomy)
        if runner is None:
            self.engine.setText("Unloaded")
            set_tip(self.engine, "Its memory is free. It loads again when you type.")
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
        self.quantisation.show_text(quantisation[:14] if roomy else "")
        self.context.setText(f"Context {tokens_text(self._used)} of {tokens_text(info.context)}")
        self._meter.show_share(self._used, info.context)
