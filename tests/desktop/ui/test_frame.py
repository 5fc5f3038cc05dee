"""Notices, focus, colours and closing."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QCloseEvent, QColor, QFont, QFontDatabase, QImage, QPainter
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QDialog, QTextEdit

from backends.protocol.failure import Failure
from desktop.models.download_queue import Download
from desktop.models.model import ModelChoice
from desktop.ui import theme
from desktop.ui.closing import consequences
from desktop.ui.focus import FocusRing
from desktop.ui.widgets import Button
from tests.support.api import Clients


def test_news_expires_unless_in_use_and_stays_behind_at_a_switch(person):
    notices = person.launch().notices
    person.open_chat("Hello", "Hi")
    notices.tell("news", "Exported.", [show := Button("Show")])
    notices.tell("undo", "Deleted.", [Button("Undo")])
    notices.tell("failure", Failure("disk", "Full.", ""))
    news, undo, failure = notices.cards.values()
    assert 4000 < news.expiry.interval() < undo.expiry.interval() and failure.expiry is None
    person.look()
    show.setFocus()
    news.expiry.timeout.emit()
    assert "news" in notices.cards
    person.find("Message").setFocus()
    news.expiry.timeout.emit()
    assert "news" not in notices.cards
    for leave in (person.window.new_chat, person.window.show_settings):
        notices.tell("news", "Exported.")
        leave()
        assert list(notices.cards) == ["undo", "failure"]


def tab_stops(person, keys="Tab"):
    seen = []
    while len(seen) < 200:
        person.press(keys)
        if (focused := QApplication.focusWidget()) in seen:
            return
        seen.append(focused)
        yield focused


def is_in_sight(widget):
    area = widget
    while area := area.parentWidget():
        if isinstance(area, QAbstractScrollArea) and area.viewport().isAncestorOf(widget):
            top, room = widget.mapTo(area.viewport(), QPoint()).y(), area.viewport().height()
            if top < 0 or top + min(widget.height(), room // 2) > room:
                return False
    return True


@pytest.mark.parametrize("page", ["chat", "settings"])
def test_the_control_that_tab_reaches_is_in_sight_and_marked(person, page):
    window = person.launch()
    window.resize(960, 540)
    person.open_chat(*["Hello\n" * 6, "Hi\n\n" * 6] * 2)
    getattr(window, f"show_{page}")()
    stops = 0
    for control in tab_stops(person):
        stops += 1
        assert is_in_sight(control), control.accessibleName()
        if not isinstance(control, QTextEdit) or control.isReadOnly():  # else it has a caret
            marked = control.grab().toImage()
            control.clearFocus()
            assert control.grab().toImage() != marked, control.accessibleName()
            control.setFocus()
    assert stops > 15
    assert all(is_in_sight(control) for control in tab_stops(person, "Shift+Tab"))


def test_a_click_leaves_no_ring(person):
    transcript = person.launch().chat.transcript
    person.open_chat("Hello", "Hi")
    QTest.mouseClick(transcript.viewport(), Qt.MouseButton.LeftButton)
    person.pause()
    assert transcript.hasFocus() and not transcript.findChildren(FocusRing)
    person.press("Tab")
    person.press("Shift+Tab")
    (ring,) = transcript.findChildren(FocusRing)
    QTest.mouseClick(transcript.viewport(), Qt.MouseButton.LeftButton)
    assert not ring.isVisible()


def contrast(*pair):
    channels = np.array([QColor(each).getRgbF()[:3] for each in pair])
    linear = np.where(channels > 0.04045, ((channels + 0.055) / 1.055) ** 2.4, channels / 12.92)
    darker, lighter = sorted(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return lighter / darker


@pytest.mark.parametrize(("colours", "least"), [(theme.LIGHT, 1.15), (theme.DARK, 1.3)])
def test_the_bubble_stands_out_and_text_can_be_read_on_every_surface(colours, least):
    assert contrast(colours.bubble, colours.background) > least
    for surface in (colours.background, colours.panel, colours.card, colours.soft, colours.bubble):
        assert contrast(colours.text, surface) > 7 and contrast(colours.muted, surface) > 4.5


def test_light_text_is_no_bolder_than_dark_in_a_font_with_cff_outlines(person):
    person.launch()
    if "Noto Sans CJK SC" not in QFontDatabase.families():
        pytest.skip("needs Noto Sans CJK")

    def ink(pen, paper):
        image = QImage(200, 30, QImage.Format.Format_RGB32)
        image.fill(QColor(paper))
        with QPainter(image) as painter:
            painter.setFont(QFont("Noto Sans CJK SC", 11))
            painter.setPen(QColor(pen))
            painter.drawText(5, 20, "复利的计算方式")
        greens = np.frombuffer(image.bits(), np.uint8)[1::4].astype(int)
        return np.abs(greens - QColor(paper).green()).sum()

    assert ink("white", "black") == pytest.approx(ink("black", "white"), rel=0.05)


def click_the_title_bars_button(person):
    QApplication.sendEvent(person.window.windowHandle(), QCloseEvent())
    person.look()


def test_closing_asks_during_a_reply_but_not_for_a_signal(person, dummy):
    window = person.launch(dummy(reply="word " * 400, step_s=0.05))
    person.send("Go")
    person.wait(lambda: any(each.text for each in window.replies.live.values()))
    for close in (lambda: click_the_title_bars_button(person), lambda: person.menu("Quit")):
        close()
        assert window.isVisible() and person.sees("A reply will be cut short.")
        person.click("Cancel")
        assert window.isVisible() and window.replies.active_in(window.chat.chat_id)
    person.menu("Close window")
    assert window.close() and not window.isVisible()  # even with the question up


def test_closing_names_a_temporary_chat_and_goes_on_when_told_to(person, dummy):
    window = person.launch(dummy())
    person.menu("New temporary chat")
    assert consequences(window) == []
    person.ask("A secret")
    window.new_chat()
    click_the_title_bars_button(person)
    assert person.sees("The temporary chat will be gone for good.")
    person.click("Close anyway")
    assert not window.isVisible()


def test_a_download_or_a_request_is_named_but_an_idle_window_just_closes(person, dummy):
    window = person.launch(dummy(reply="word " * 400, step_s=0.05))
    window.manager.downloads.queue.append(download := Download(ModelChoice("org/Otter")))
    assert "The download of Otter" in consequences(window)[0]
    download.state = "paused"
    window.api.change_access(port=0)
    window.api.switch(True)
    person.wait(lambda: window.api.is_up)
    person.wait(lambda: window.models.ready)
    assert consequences(window) == []
    with Clients(window.api.server.address).stream("Go"):
        assert consequences(window) == ["1 request to the local API will fail."]
    person.wait(lambda: "in the last minute" in "".join(consequences(window)))
    window.api.switch(False)
    person.wait(lambda: not consequences(window))
    click_the_title_bars_button(person)
    assert not window.isVisible() and not window.findChildren(QDialog)
