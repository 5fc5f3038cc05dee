import pytest
from PySide6.QtCore import QObject, QTimer, QUrl, Slot
from PySide6.QtGui import QAction, QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QApplication

from backends.helper import Helper
from backends.protocol.failure import Failure
from desktop.diagnostics import report
from desktop.models.model import ModelChoice
from desktop.ui import self_test
from desktop.ui.application import show_failed_start
from desktop.ui.text import formulas
from tests.support.releases import later_catalogue


def test_updates_are_hidden_without_an_address(person):
    texts = [action.text() for action in person.launch().findChildren(QAction)]
    assert "Copy diagnostics" in texts and "Check for updates" not in texts


def test_updates_are_read_on_request_only(person, releases):
    opened = []

    class Browser(QObject):
        @Slot(QUrl)
        def open(self, address):
            opened.append(address.toString())

    releases.publish("99.0.0", later_catalogue())
    window = person.launch()
    person.settle()
    assert releases.requests == []
    person.menu("Check for updates")
    person.wait(lambda: "second" in window.manager.machine.estimates)
    assert "99.0.0 is out" in person.cards()[0] and "models were updated" in person.cards()[0]
    QDesktopServices.setUrlHandler("http", browser := Browser(), "open")
    person.click("Download")
    QDesktopServices.unsetUrlHandler("http")
    assert browser and opened == [f"{releases.address}/Homespun-99.0.0-linux-x86_64.deb"]


@pytest.mark.slow
def test_diagnostics_tell_of_a_crash_and_hold_no_chat_text(person, dummy):
    person.launch(dummy(reply="zebra zebra zebra", abort_at=8))
    person.ask("my giraffe is unwell")
    person.menu("Copy diagnostics")
    person.wait(lambda: "Diagnostics copied" in " ".join(person.cards()))
    text = QGuiApplication.clipboard().text()
    assert all(word in text for word in ("Processor:", "llama.cpp:", "Loaded", "Failed (crash)"))
    assert "giraffe" not in text and "zebra" not in text


@pytest.mark.slow
def test_the_self_test_finds_what_is_missing(person, monkeypatch, tmp_path, sound_server):
    monkeypatch.setattr(formulas.typesetter(), "_helper", Helper("not_bundled"))
    monkeypatch.setattr(formulas.typesetter(), "_formulas", {})
    for slow in ("pages", "builtin_tools", "attachments"):  # the command's own test runs them
        monkeypatch.setattr(self_test._Trial, slow, lambda _: "")
    (tmp_path / "empty.gguf").touch()
    checks = self_test.run(ModelChoice(str(tmp_path / "empty.gguf")), print)
    assert [check.name for check in checks if not check.passed] == [
        "Markdown and maths",
        "Reply",
        "Saved cache",
        "Local API",
        "Split",
    ]


def test_a_failed_start_is_explained_in_a_dialog(qapp, monkeypatch):
    shown = []

    def press(text):
        box = QApplication.activeModalWidget()
        shown.append(box.text())
        if text != "Close":
            QTimer.singleShot(50, lambda: press("Close"))
        next(button for button in box.buttons() if text in button.text()).click()

    monkeypatch.setattr(report, "report", lambda: "the findings")
    QTimer.singleShot(0, lambda: press("Copy diagnostics"))
    show_failed_start(Failure("storage", "<b>Too new.", "Update."))
    assert shown == ["<b>Too new. Update."] * 2
    assert QGuiApplication.clipboard().text() == "<b>Too new. Update.\n\nthe findings"
