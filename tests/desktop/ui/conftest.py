"""Drives the real window as a person would, finding controls by their accessible names."""

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QLabel, QMenu, QWidget

from desktop.models.model import ModelChoice
from desktop.ui.chat.message_views import ReplyView
from desktop.ui.notices import NoticeCard
from desktop.ui.text_view import TextView
from desktop.ui.window import MainWindow


class Person:
    def __init__(self, qtbot):
        self.qtbot = qtbot
        self.window = None

    def launch(self, model=None, engine="auto"):
        self.quit()
        self.window = MainWindow()
        self.window.resize(1280, 800)
        self.window.show()
        self.window.activateWindow()
        self.window.manager.start(ModelChoice(str(model), engine) if model else None)
        self.qtbot.wait(1)
        return self.window

    def quit(self):
        if self.window:
            self.window.close()
            self.window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            self.window = None

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def settle(self):
        self.wait(lambda: self.window.worker.idle)
        self.qtbot.wait(10)

    def all(self, name):
        widgets = self.window.findChildren(QWidget)
        return [each for each in widgets if each.accessibleName() == name and each.isVisible()]

    def find(self, name):
        self.qtbot.waitUntil(lambda: bool(self.all(name)), timeout=30_000)
        return self.all(name)[-1]

    def click(self, name):
        self.qtbot.mouseClick(self.find(name), Qt.MouseButton.LeftButton)

    def choose(self, button, text):
        self.click(button)
        menu = QApplication.activePopupWidget()
        actions = [a for each in (menu, *menu.findChildren(QMenu)) for a in each.actions()]
        next(action for action in actions if text in action.text()).trigger()
        menu.close()

    def fill(self, name, text):
        field = self.find(name)
        field.selectAll()
        self.qtbot.keyClicks(field, text)
        self.qtbot.keyClick(field, Qt.Key.Key_Return)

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
        self.qtbot.wait(1)  # new widgets are shown on the next turn of the event loop
        return self.shown()[-1]

    def shown(self):
        """The text on screen, for each message."""
        views = sorted(
            self.window.chat.transcript.views.values(),
            key=lambda v: v.parent().layout().itemAt(0).indexOf(v),
        )
        return [
            "\n".join(
                text.toPlainText()
                for text in (
                    view.body.findChildren(TextView) if isinstance(view, ReplyView) else [view.view]
                )
                if not text.isHidden()
            )
            for view in views
        ]

    @property
    def last(self):
        return self.window.chat.transcript.views[self.saved()[-1].id]

    def saved(self):
        return self.window.chats.branch(self.window.chats.get(self.window.chat.chat_id))

    def sees(self, text):
        labels = self.window.findChildren(QLabel)
        return any(text in label.text() and label.isVisible() for label in labels)

    def download_row(self, index=0):
        self.wait(lambda: len(self.window.manager.downloads.queue) > index)
        return self.window.progress.rows[self.window.manager.downloads.queue[index]]

    def cards(self):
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
