"""Adding or changing a server: by a form, or by pasting JSON."""

from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import astuple, replace
from PySide6.QtWidgets import QLayout, QLineEdit, QWidget

from backends.protocol.failure import Failure, HomespunError
from desktop.common.text_input import well_formed
from desktop.tools.mcp import config
from desktop.tools.mcp.servers import DEFAULT_REDIRECT_URI, McpServerConfig, OAuthClient
from desktop.ui.fields import line_field, text_box
from desktop.ui.widgets import STRETCH, Button, Fold, Frame, Label, column, row

_EXAMPLE = """{
  "mcpServers": {
    "time": { "command": "uvx", "args": ["mcp-server-time"] }
  }
}"""
_OWN_CLIENT = "Only for a server that does not let Homespun register itself when you sign in."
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
        self._edited, self._before = "", McpServerConfig()
        self._name = line_field("Server name", "files")
        self._target = line_field("Command or address", "npx -y some-server, or https://…/mcp")
        self._lines = text_box("Variables or headers", "NAME=value, one on each line", 64)
        self._json = text_box("Servers as JSON", _EXAMPLE, 150)
        self._client = (  # in the order of `OAuthClient`
            line_field("Client ID", ""),
            line_field("Client secret", "If it has one"),
            line_field("Redirect address", DEFAULT_REDIRECT_URI),
            line_field("Scopes", "Those that the server asks for"),
        )
        self._client[1].setEchoMode(QLineEdit.EchoMode.Password)
        pairs = (row(*map(_labelled, self._client[at : at + 2])) for at in (0, 2))
        client = Frame("", column(Label(_OWN_CLIENT, "small", wraps=True), *pairs, spacing=10))
        self._fold = Fold("Your own OAuth client", client)
        self._oauth = Frame("", column(self._fold, client, spacing=4))
        fields = map(_labelled, (self._name, self._target, self._lines))
        self._form = Frame("", column(*fields, self._oauth, spacing=10))
        self._target.textChanged.connect(self._offer_oauth)
        self._tabs = [
            Button(text, partial(self._show_json, is_json), "tab")
            for is_json, text in ((False, "Fill in a form"), (True, "Paste JSON"))
        ]
        self._problem = Label("", "bad", wraps=True)
        self._submit = Button("Add", self._finish, "primary", name="Save the server")
        self._cancel = Button("Cancel", self.clear, name="Cancel editing")
        for field in (self._name, self._target, *self._client):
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
        self._edited, self._before = name, launch
        target, lines = config.as_form(launch)
        self._name.setText(name)
        self._target.setText(target)
        self._lines.setPlainText(lines)
        for field, value in zip(self._client, astuple(launch.oauth), strict=True):
            field.setText(value)
        self._fold.setChecked(launch.oauth != OAuthClient())
        self._offer_oauth()
        self._submit.set_label("Save" if name else "Add")
        self._cancel.setVisible(bool(name))
        self._show_json(False)
        if problem:
            self._problem.show_text(str(problem))
        if name:
            self._target.setFocus()

    def _offer_oauth(self) -> None:
        self._oauth.setVisible(config.is_address(self._target.text(), self._before))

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
        client = OAuthClient(*(well_formed(field.text()).strip() for field in self._client))
        return {name: config.from_form(name, target, lines, replace(self._before, oauth=client))}


def _labelled(field: QWidget) -> QLayout:
    return column(Label(field.accessibleName(), "label"), field, spacing=4)
