"""Whether a chat's answers are free text, any JSON, or JSON that fits a schema."""

from PySide6.QtCore import QSignalBlocker, QTimer, Signal
from PySide6.QtWidgets import QWidget

from backends.protocol.failure import HomespunError
from backends.sampling.schemas import ANY_OBJECT
from desktop.common.schema_input import read_schema
from desktop.common.text_input import well_formed
from desktop.ui.fields import ChoiceButton, text_box
from desktop.ui.widgets import STRETCH, Label, column, row

_KINDS = {"text": "Text", "json": "Any JSON", "schema": "JSON Schema"}
_EXAMPLE = """{
  "type": "object",
  "properties": {
    "answer": {"type": "string"}
  },
  "required": ["answer"],
  "additionalProperties": false
}"""
_ADVICE = "The model does not see this, so ask for the same in your message."
_CHECK_DELAY_MS = 400


class AnswerFormat(QWidget):
    """A schema is kept as it was typed, right or wrong, and a reply refuses a wrong one."""

    changed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._value: str | None = None
        self._kind = ChoiceButton("Answer as", _KINDS, lambda _: self._read())
        self._box = text_box("JSON Schema", "Paste a JSON Schema", 170)
        self._advice, self._problem = Label(_ADVICE, "small", True), Label("", "bad", True)
        heading = row(Label("Answer as", "heading"), STRETCH, self._kind)
        self.setLayout(column(heading, self._box, self._problem, self._advice, spacing=4))
        self._timer = QTimer(self, singleShot=True, interval=_CHECK_DELAY_MS)
        self._timer.timeout.connect(self._check)
        self._box.setPlainText(_EXAMPLE)
        self._box.textChanged.connect(self._read)
        self._show_parts()

    def show_value(self, schema: str | None) -> None:
        if schema != self._value:
            self._value = schema
            self._kind.show_value({None: "text", ANY_OBJECT: "json"}.get(schema, "schema"))
            with QSignalBlocker(self._box):
                self._box.setPlainText(schema if schema and schema != ANY_OBJECT else _EXAMPLE)
            self._show_parts()

    def _read(self) -> None:
        typed = well_formed(self._box.toPlainText()) or " "
        self._value = {"text": None, "json": ANY_OBJECT}.get(self._kind.value, typed)
        self._show_parts()
        self.changed.emit(self._value)

    def _show_parts(self) -> None:
        self._box.setVisible(self._kind.value == "schema")
        self._advice.setVisible(self._value is not None)
        self._problem.hide()
        if self._value:
            self._timer.start()

    def _check(self) -> None:
        try:
            read_schema(self._value or ANY_OBJECT)
        except HomespunError as error:
            self._problem.show_text(str(error))
