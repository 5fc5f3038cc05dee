"""Adding or changing a server: by a form, or by pasting JSON."""

from collections.abc import Callable, Collection
from functools import partial

from backends.protocol.failure import Failure, HomespunError
from desktop.common.text_input import well_formed
from desktop.tools.mcp import config
from desktop.tools.mcp.servers import McpServerConfig
from desktop.ui.fields import line_field, text_box
from desktop.ui.widgets import STRETCH, Button, Frame, Label, column, row

_EXAMPLE = """{
  "mcpServers": {
    "time": { "command": "uvx", "args": ["mcp-server-time"] }
  }
}"""
_WARNING = "A command runs on this computer with your rights. Add only servers that you trust."


class ServerForm(Frame):
    """`save` is given the servers, and the old name of one that was renamed. `saved` follows."""

    def __init__(
        self,
        names: Callable[[], Collection[str]],
        save: Callable[[dict[str, McpServerConfig], str], None],
    ) -> None:
        super().__init__("card")
        self._names, self._save = names, save
        self._edited, self._cwd = "", ""
        self._name = line_field("Server name", "files")
        self._target = line_field("Command or address", "npx -y some-server, or https://…/mcp")
        self._lines = text_box("Variables or headers", "NAME=value, one on each line", 64)
        self._json = text_box("Servers as JSON", _EXAMPLE, 150)
        fields = [
            column(Label(field.accessibleName(), "label"), field, spacing=4)
            for field in (self._name, self._target, self._lines)
        ]
        self._form = Frame("", column(*fields, spacing=10))
        self._tabs = [
            Button(text, partial(self._show_json, is_json), "tab")
            for is_json, text in ((False, "Fill in a form"), (True, "Paste JSON"))
        ]
        self._problem = Label("", "bad", wraps=True)
        self._submit = Button("Add", self._finish, "primary", name="Save the server")
        self._cancel = Button("Cancel", self.clear, name="Cancel editing")
        for field in (self._name, self._target):
            field.returnPressed.connect(self._finish)
        warning = row(Label(_WARNING, "small", wraps=True), self._cancel, self._submit)
        warning.setStretch(0, 1)
        content = (row(*self._tabs, STRETCH), self._form, self._json, self._problem, warning)
        self.setLayout(column(*content, spacing=12, margins=(16, 12, 16, 14)))
        self.clear()

    def clear(self) -> None:
        self._json.clear()
        self.edit("", McpServerConfig())

    def saved(self, failure: Failure | None) -> None:
        self.setEnabled(True)
        if failure:
            self._problem.show_text(str(failure))
        else:
            self.clear()

    def edit(self, name: str, launch: McpServerConfig, problem: Failure | None = None) -> None:
        self._edited, self._cwd = name, launch.cwd
        target, lines = config.as_form(launch)
        self._name.setText(name)
        self._target.setText(target)
        self._lines.setPlainText(lines)
        self._submit.set_label("Save" if name else "Add")
        self._cancel.setVisible(bool(name))
        self._show_json(False)
        if problem:
            self._problem.show_text(str(problem))
        if name:
            self._target.setFocus()

    def _show_json(self, is_json: bool) -> None:
        for tab, its_json in zip(self._tabs, (False, True), strict=True):
            tab.setCheckable(True)
            tab.setChecked(its_json == is_json)
        self._form.setHidden(is_json)
        self._json.setVisible(is_json)
        self._problem.hide()

    def _finish(self) -> None:
        try:
            if self._form.isHidden():
                self._save(config.from_json(well_formed(self._json.toPlainText())), "")
            else:
                self._save(self._typed(), self._edited)
        except HomespunError as error:
            self._problem.show_text(str(error))
        else:
            self.setEnabled(False)

    def _typed(self) -> dict[str, McpServerConfig]:
        typed = (self._name.text().strip(), self._target.text(), self._lines.toPlainText())
        name, target, lines = map(well_formed, typed)
        if name != self._edited and name in self._names():
            raise HomespunError("input", f"There is a server named {name}.", "Choose another name.")
        return {name: config.from_form(name, target, lines, self._cwd)}
