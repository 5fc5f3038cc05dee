"""Drives the real window as a person would, finding controls by their accessible names."""

import pytest
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QAction, QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QMenu, QScrollArea, QWidget

from backends.protocol.options import LoadOptions
from desktop.models.model import ModelChoice
from desktop.ui.notices import NoticeCard
from desktop.ui.single_instance import Launch
from desktop.ui.text.documents import span_of, text_of
from desktop.ui.windows import Windows, make_window
from tests.support.rig import chat as turns


class Person:
    def __init__(self, qtbot):
        self.qtbot = qtbot
        self.window = self.windows = None

    def start_app(self, model=None):
        """As a double-click does, so with the lock screen if there is one."""
        self.quit()
        self.windows = Windows(Launch(model and ModelChoice(str(model)), LoadOptions()))
        return self.follow(QWidget)

    def follow(self, kind):
        """Waits for that kind of window to take the place of the one that is up."""
        self.wait(
            lambda: (
                self.windows.current is not self.window and isinstance(self.windows.current, kind)
            )
        )
        self.window = self.windows.current
        self.wait(lambda: getattr(self.window, "has_painted", True))
        self.pause()
        return self.window

    def launch(self, model=None, engine="auto"):
        self.quit()
        self.window = make_window()
        self.window.resize(1280, 800)
        self.window.show()
        self.window.activateWindow()
        self.window.manager.start(ModelChoice(str(model), engine) if model else None)
        self.wait(lambda: self.window.has_painted)
        self.pause()
        return self.window

    def quit(self):
        if self.windows:
            self.window, self.windows = self.windows.current, None
        if self.window:
            self.window.close()
            self.window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            self.window = None

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def pause(self, milliseconds=1):
        """On a busy machine a short wait is one turn of the event loop; layouts take several."""
        self.qtbot.wait(milliseconds)
        self.look()

    def look(self):
        """A new widget is shown some turns of the event loop after it was made."""
        for _ in range(5):
            QApplication.processEvents()

    def settle(self):
        self.wait(lambda: self.window.worker.idle)
        self.pause(10)

    def all(self, name):
        widgets = self.window.findChildren(QWidget)
        return [each for each in widgets if each.accessibleName() == name and each.isVisible()]

    def find(self, name):
        self.qtbot.waitUntil(lambda: bool(self.all(name)), timeout=30_000)
        return self.all(name)[-1]

    def click(self, name):
        widget = self.find(name)
        for area in self.window.findChildren(QScrollArea):
            if area.isAncestorOf(widget):
                area.ensureWidgetVisible(widget)
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)

    def choose(self, button, text):
        self.click(button)
        menu = QApplication.activePopupWidget()
        actions = [a for each in (menu, *menu.findChildren(QMenu)) for a in each.actions()]
        next(action for action in actions if text in action.text()).trigger()
        menu.close()

    def fill(self, name, text):
        field = self.find(name)
        field.selectAll()
        self.qtbot.keyClicks(field, text) if text.isascii() else field.insert(text)
        self.qtbot.keyClick(field, Qt.Key.Key_Return)

    def drop(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path)])
        actions = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
        how = (
            QPointF(5, 5),
            actions,
            data,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.ShiftModifier,
        )
        for event in (QDragEnterEvent(*how), QDropEvent(*how)):
            QApplication.sendEvent(self.window, event)
        assert event.dropAction() == Qt.DropAction.CopyAction

    def send(self, text):
        self.find("Message").insertPlainText(text)
        self.click("Send")

    def ask(self, text):
        self.send(text)
        return self.reply()

    def regenerate(self):
        self.click("Regenerate")
        return self.reply()

    def reply(self):
        self.wait(lambda: not self.window.replies.live)
        self.pause()  # new widgets are shown on the next turn of the event loop
        return self.shown()[-1]

    def shown(self, transcript=None):
        """The text of each message, as its rows show it."""
        messages = (transcript or self.window.chat.transcript).messages.values()
        return [
            "\n".join(
                text_of(row.document())
                for row in m.rows
                if row.has_text and row not in m.thought_rows
            )
            for m in messages
        ]

    @property
    def last(self):
        return list(self.window.chat.transcript.messages.values())[-1]

    def status(self):
        labels = self.last.footer.view.findChildren(
            QLabel, options=Qt.FindChildOption.FindDirectChildrenOnly
        )
        return " ".join(label.text() for label in labels if label.isVisible())

    def open_chat(self, *texts, title="chat"):
        chat = self.window.chats.create(title)
        self.window.chats.add(chat.id, None, *turns(*texts))
        self.window.chat.open(chat.id)
        self.window.sidebar.refresh()
        self.pause(20)
        return chat.id

    def menu(self, text):
        """Use the menu bar."""
        for menu in self.window.menuBar().findChildren(QMenu):
            menu.aboutToShow.emit()
        next(a for a in self.window.findChildren(QAction) if a.text() == text).trigger()
        self.pause()

    def press(self, keys):
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(keys))
        self.pause()

    def point_at(self, text, after=False):
        """Where some text is in the transcript's viewport."""
        transcript = self.window.chat.transcript
        for row in reversed(transcript.rows):
            if row.view and (found := transcript.matches(row, text)):
                view = row.view.text
                at = found[0] + len(text) * after
                corner = view.cursorRect(span_of(view.document(), at, at)).center()
                return view.viewport().mapTo(transcript.viewport(), corner + QPoint(1, 0))
        raise LookupError(text)

    def saved(self):
        return self.window.chats.branch(self.window.chats.get(self.window.chat.chat_id))

    def sees(self, text):
        self.look()
        labels = self.window.findChildren(QLabel)
        return any(text in label.text() and label.isVisible() for label in labels)

    def download_row(self, index=0):
        self.wait(lambda: len(self.window.manager.downloads.queue) > index)
        return self.window.progress.rows[self.window.manager.downloads.queue[index]]

    def cards(self):
        self.look()
        return [
            card.text
            for card in self.window.findChildren(NoticeCard)
            if card.isVisibleTo(self.window)
        ]


@pytest.fixture
def person(qtbot, calibrated):
    somebody = Person(qtbot)
    yield somebody
    somebody.quit()
