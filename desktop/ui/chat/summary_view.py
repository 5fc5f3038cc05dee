"""The row that shows a summary, under the last message that it stands for."""

from msgspec.structs import replace

from desktop.store.records import Summary
from desktop.ui.chat.composer import MessageEdit
from desktop.ui.chat.view import ChatView
from desktop.ui.text.rows import RowView
from desktop.ui.text_view import TextView
from desktop.ui.widgets import Button, Frame, Label, column, row

_TALLEST = 220
_ON = "The model sees the messages above as this summary{}."
_OFF = "The summary is off. The model sees as many of the messages above as fit."
_EDITING = "Saved as you type. Later summaries keep your words."


class SummaryView(RowView):
    def __init__(self, page: ChatView) -> None:
        super().__init__()
        self._page, self._summaries = page, page.chats.summaries
        self._summary = Summary("", "")
        self._is_editing = self._is_unsaved = False
        self._about = Label("", "small", wraps=True)
        self._shown = TextView("Summary", "thought", _TALLEST)
        self._edit = MessageEdit("Edited summary", _TALLEST)
        self._box = Frame("composer", column(self._edit, margins=(12, 8, 12, 8)))
        self._change = Button("Edit", self._toggle_editing, "quiet")
        self._switch = Button("Turn off", self._toggle_use, "quiet")
        heading = row(self._about, self._change, self._switch, spacing=2)
        heading.setStretch(0, 1)
        self.setProperty("kind", "quote")
        self.setLayout(column(heading, self._shown, self._box, spacing=4, margins=(14, 0, 0, 2)))
        self._edit.textChanged.connect(self._save)
        self._edit.submitted.connect(self._toggle_editing)
        self._edit.escaped.connect(self._toggle_editing)
        page.options_changed.connect(self._draw)
        page.refreshed.connect(self._draw)

    def show_data(self, data: Summary) -> None:
        self._summary = data
        self._draw()

    @property
    def _is_on(self) -> bool:
        return self._page.service.summarises(self._page.options)

    def _draw(self) -> None:
        is_on, is_editing = self._is_on, self._is_editing
        about = _ON.format(", edited by you" * self._summary.edited) if is_on else _OFF
        self._about.setText(_EDITING if is_editing else about)
        self._shown.show_plain(self._summary.text)
        self._shown.setVisible(is_on and not is_editing)
        self._box.setVisible(is_editing)
        self._change.set_label("Done" if is_editing else "Edit")
        self._change.setAccessibleName(f"{'Finish editing' if is_editing else 'Edit'} the summary")
        self._change.setVisible((is_on or is_editing) and not self._page.is_binned)
        self._switch.set_label("Turn off" if is_on else "Turn on")
        self._switch.setAccessibleName(f"Turn the summary {'off' if is_on else 'on'}")
        self._switch.setVisible(not (is_editing or self._page.is_binned))

    def _toggle_use(self) -> None:
        self._page.set_options(replace(self._page.options, summarises=not self._is_on))

    def _toggle_editing(self) -> None:
        if not self._is_editing:
            self._edit.set_source(self._summary.text)
            self._is_editing = True
            self._draw()
            self._edit.setFocus()
            return
        self._save()
        if not self._is_unsaved:  # on a full disk, the editor has the only copy
            self._is_editing = False
            self._page.composer.setFocus()
            self._page.refresh()

    def _save(self) -> None:
        """At each change, so that neither leaving the chat nor a crash can lose it."""
        text = self._edit.source
        self._is_unsaved = self._is_editing and text != self._summary.text
        if self._is_unsaved:
            with self._page.saving():
                self._summaries.edit(self._summary.id, text)
                self._summary = replace(self._summary, text=text, edited=True)
                self._is_unsaved = False
