import shutil

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from backends.protocol.cancel import CancelToken
from desktop.app import App
from desktop.store import backups, encryption, unlocking
from desktop.store.keys import Key, KeyFile
from desktop.ui.locking.screen import LockScreen
from desktop.ui.window import MainWindow
from tests.support.history import add_chat, places_with

pytestmark = pytest.mark.slow
PASSPHRASE, ASKED = "otters hold hands", "Passphrase or recovery key"


@pytest.fixture(autouse=True)
def alone(calibrated, app):
    app.close()  # or it would be another Homespun that has the history open


@pytest.fixture
def key(home, alone):
    with App(pytest.fail) as app:
        add_chat(app.chats, "zebrafinch")
    encryption.encrypt(
        home, key := Key(), KeyFile.of(key, PASSPHRASE), lambda _: None, CancelToken()
    )
    return key


def titles(window):
    return [chat.title for chat in window.chats.recent()]


def choose_passphrase(person, first, second):
    person.find("New passphrase").setText(first)
    person.fill("The same again", second)


def test_from_locking_in_settings_to_removing_the_lock(person, home, dummy, tmp_path):
    person.start_app(dummy())
    (note := tmp_path / "note.txt").write_text("The zebrafinch is in the loft.")
    person.drop(note)
    person.settle()
    person.ask("Where is the zebrafinch?")
    person.find("Message").insertPlainText("A kingfisher, half typed")
    shown = person.shown()
    person.click("Settings")
    person.click("Lock the history…")
    choose_passphrase(person, PASSPHRASE, "something else")
    assert person.sees("not the same")
    choose_passphrase(person, PASSPHRASE, PASSPHRASE)
    person.click("Copy the recovery key")
    recovery_key = QApplication.clipboard().text()
    assert not person.find("Lock the history").isEnabled()
    person.find("I have kept it somewhere safe").click()
    person.click("Lock the history")
    person.follow(MainWindow)
    assert ("now locked" in person.cards()[0], person.shown()) == (True, shown)
    assert not person.sees("Missing")
    assert places_with("zebrafinch", home) == places_with("kingfisher", home) == []

    person.wait(lambda: person.window.models.ready)
    engine = person.window.models.runner.process
    person.press("Ctrl+Shift+L")
    person.follow(LockScreen)
    assert not any(
        isinstance(w, MainWindow) and w.isVisible() for w in QApplication.topLevelWidgets()
    )
    person.wait(lambda: not engine.alive and person.find(ASKED).hasFocus())
    person.fill(ASKED, "wrong")
    person.wait(lambda: person.sees("That passphrase is wrong"))
    person.fill(ASKED, recovery_key)
    person.follow(MainWindow)
    assert person.find("Message").toPlainText() == "A kingfisher, half typed"

    person.click("Settings")
    person.click("Change the passphrase…")
    person.find(ASKED).setText(recovery_key)
    choose_passphrase(person, "a new passphrase", "a new passphrase")
    person.wait(lambda: "is changed" in str(person.cards()))
    person.click("Remove the lock…")
    person.fill(ASKED, PASSPHRASE)
    person.wait(lambda: person.sees("wrong"))
    person.fill(ASKED, "a new passphrase")
    person.follow(MainWindow)
    assert (unlocking.is_locked(home), person.shown()) == (False, shown)


def test_it_is_asked_for_at_start_unless_remembered_and_lock_now_forgets(person, key, keychain):
    assert isinstance(person.start_app(), LockScreen)
    person.find("Remember on this computer").click()
    person.fill(ASKED, PASSPHRASE)
    assert titles(person.follow(MainWindow)) == ["zebrafinch title"]
    assert titles(person.start_app()) == ["zebrafinch title"]
    person.menu("Lock now")
    person.follow(LockScreen)
    person.settle()
    assert isinstance(person.start_app(), LockScreen)


def test_nothing_in_a_window_runs_once_it_is_locked(person, key, monkeypatch):
    monkeypatch.setenv("HOMESPUN_PASSPHRASE", PASSPHRASE)
    window, seen = person.start_app(), []
    (always_due := QTimer(window)).start(0)
    always_due.timeout.connect(lambda: seen.append(person.windows.current is window))
    person.wait(lambda: seen)
    person.menu("Lock now")
    person.follow(LockScreen)
    assert set(seen) == {True}


def test_a_conversion_that_is_refused_brings_the_window_back_with_the_reason(
    person, key, monkeypatch
):
    monkeypatch.setenv("HOMESPUN_PASSPHRASE", PASSPHRASE)
    person.start_app()
    person.click("Settings")
    with App(pytest.fail, key=key) as terminal:
        terminal.chats.recent()
        person.click("Remove the lock…")
        person.fill(ASKED, PASSPHRASE)
        assert titles(person.follow(MainWindow)) == ["zebrafinch title"]
    assert "Another Homespun" in person.cards()[0]


def test_a_locked_backup_on_a_new_computer_comes_back_locked(person, key, home, tmp_path):
    with App(pytest.fail, key=key) as app:
        stick = shutil.copytree(backups.back_up(app.chats), tmp_path / "stick")
    shutil.rmtree(home)
    person.start_app().organiser.transfers.restore(stick)
    person.fill(ASKED, PASSPHRASE)
    assert titles(person.follow(MainWindow)) == ["zebrafinch title"]
    assert (unlocking.is_locked(home), places_with("zebrafinch", home)) == (True, [])


def test_a_lost_database_offers_its_backup_and_the_bin_offers_to_clear_backups(person, home):
    with App(pytest.fail) as app:
        add_chat(app.chats, "zebrafinch")
        backups.back_up(app.chats)
    (home / "homespun.db").write_bytes(b"")
    window = person.start_app()
    person.click("Restore it")
    person.wait(lambda: titles(window))
    person.settle()
    window.organiser.delete(window.chats.recent()[0].id)
    person.click("Bin")
    person.click("Empty the bin…")
    person.click("Delete for good")
    person.find("Remove them there too")
    person.start_app()  # the offer outlasts its card
    person.click("Settings")
    person.click("Remove deleted chats from backups")
    person.wait(lambda: "They are in no backup now." in person.cards())
    assert not any(
        place.startswith(("backups", "homespun")) for place in places_with("zebrafinch", home)
    )
