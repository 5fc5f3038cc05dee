"""Projects, selecting, dragging and marks in the sidebar. Most need no more of the window."""

import random
from contextlib import closing

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QDrag, QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QMenu

from desktop.chat.activity import UNSEEN
from desktop.common import paths
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.settings import Settings
from desktop.ui.dialogs import ask_where_to_save
from desktop.ui.history.organiser import Organiser
from desktop.ui.history.sidebar import Sidebar
from desktop.ui.notices import Notices
from desktop.ui.widgets import Frame, row
from desktop.ui.worker import Worker
from tests.support.rig import chat as turns

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN, CTRL = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier


class Host(Frame):
    """Stands where the window does, and notes what it is asked to open."""

    def __init__(self, chats):
        super().__init__()
        self.chats, self.worker, self.notices, self.asked = chats, Worker(self), Notices(), []
        self.organiser = Organiser(self, chats, Settings(chats.database), self.worker, self.notices)
        self.sidebar = sidebar = Sidebar(self.organiser)
        sidebar.setFixedWidth(248)
        self.setLayout(row(sidebar, self.notices))
        self.resize(800, 900)
        sidebar.chat_chosen.connect(self.open)
        self.organiser.restored.connect(self.open)
        sidebar.project_chosen.connect(lambda name: self.asked.append(f"page {name}"))
        sidebar.project_chosen.connect(lambda name: sidebar.mark_open(None, name))
        sidebar.new_chat_requested.connect(lambda name: self.asked.append(f"new in {name}"))
        sidebar.temporary_requested.connect(lambda: self.asked.append("temporary"))
        sidebar.temporary_discarded.connect(lambda: self.asked.append("discard"))

    def open(self, chat_id, *_):
        chat = self.chats.get(chat_id) or self.chats.get_binned(chat_id)
        self.asked.append(chat.title if chat else chat_id)
        self.sidebar.mark_open(chat_id)


class Hand:
    def __init__(self, person):
        self.person, self.list = person, person.window.sidebar.list

    @property
    def listed(self):
        return [entry.text for entry in self.list.entries]

    def item(self, text):
        return self.list.item(self.listed.index(text))

    def point(self, text, x=100):
        self.list.scrollToItem(self.item(text))
        area = self.list.visualItemRect(self.item(text))
        return QPoint(x % area.width(), area.center().y())

    def click(self, text, keys=PLAIN, x=100):
        QTest.mouseClick(self.list.viewport(), LEFT, keys, self.point(text, x))

    def keys(self, *keys):
        self.list.setFocus()
        for each in keys:
            self.person.press(each)

    def menu(self, text):
        at, view = self.point(text), self.list.viewport()
        QTest.mouseClick(view, RIGHT, PLAIN, at)
        reason = QContextMenuEvent.Reason.Mouse
        QApplication.sendEvent(view, QContextMenuEvent(reason, at, view.mapToGlobal(at)))
        return QApplication.activePopupWidget()

    def choose(self, text, command):
        menu = self.menu(text)
        actions = [a for each in (menu, *menu.findChildren(QMenu)) for a in each.actions()]
        action = next(each for each in actions if each.text() == command)
        menu.close()
        action.trigger()
        self.person.look()

    def drag(self, text, onto, monkeypatch):
        """With real presses and moves. Only the platform's part of a drag is played here."""
        view, start = self.list.viewport(), self.point(text)
        end = self.point(onto) if onto else view.rect().bottomLeft() + QPoint(50, -30)

        def carry(drag, actions):
            how = (actions, drag.mimeData(), LEFT, PLAIN)
            QApplication.sendEvent(view, QDragEnterEvent(QPointF(start), *how))
            QApplication.sendEvent(view, move := QDragMoveEvent(QPointF(end), *how))
            if move.isAccepted():
                QApplication.sendEvent(view, QDropEvent(QPointF(end), *how))

        monkeypatch.setattr(QDrag, "exec", carry)
        QTest.mousePress(view, LEFT, PLAIN, start)
        for distance in (2, 20, 40):
            QTest.mouseMove(view, start + QPoint(distance, 0))
        QTest.mouseRelease(view, LEFT, PLAIN, end)
        self.person.look()


@pytest.fixture
def chats(home):
    with closing(Database(paths.database(), print)) as database:
        yield Chats(database)


@pytest.fixture
def start(person, chats):
    def start(*titles):
        """The first is the latest. “Work/a” is in the project Work."""
        for each in reversed(titles):
            project, _, title = each.rpartition("/")
            chats.create(title, project=project)
        person.quit()
        person.window = host = Host(chats)
        host.sidebar.refresh()
        host.show()
        person.look()
        return host, Hand(person)

    return start


def places(chats):
    return {chat.title: chat.folder + "*" * chat.pinned for chat in chats.recent()}


def test_a_new_project_is_listed_empty_and_a_taken_name_keeps_the_dialog(person, start):
    host, hand = start("Work/a")
    person.click("New project")
    person.fill("Name of the project", "Work")
    assert person.sees("There is a project called “Work” already.")
    person.fill("Name of the project", "<b>R&D</b>")
    assert (hand.listed, host.asked) == (
        ["Projects", "<b>R&D</b>", "Work", "a"],
        ["page <b>R&D</b>"],
    )
    assert (hand.list.open_key, person.all("Name of the project")) == (
        ("project", "<b>R&D</b>"),
        [],
    )


def test_a_project_opens_by_its_name_and_folds_by_its_arrow(start):
    host, hand = start("Work/a", "b")
    hand.click("Work", x=12)
    assert (hand.listed, host.asked) == (["Projects", "Work", "Today", "b"], [])
    host, hand = start()
    assert "a" not in hand.listed
    hand.click("Work")
    hand.click("Work", x=-40)
    hand.keys("Right", "Down", "Left", "Return", "Left")
    assert host.asked == ["page Work", "new in Work", "a", "page Work"]
    assert hand.item("Work").data(Qt.ItemDataRole.AccessibleDescriptionRole) == "Project, folded"


def test_a_renamed_project_stays_folded_and_a_removed_one_comes_back_whole(person, start, chats):
    _, hand = start("Work/a", "b")
    chats.projects.update(chats.projects.get("Work").id, system_prompt="Be brief.")
    hand.click("Work", x=12)
    hand.choose("Work", "Rename project…")
    person.fill("Name of the project", "Job")
    assert (hand.listed, places(chats)["a"]) == (["Projects", "Job", "Today", "b"], "Job")
    hand.click("Job")
    hand.keys("Del")
    assert hand.listed == ["Today", "a", "b"]
    taken = chats.projects.create("Job")
    person.click("Undo")
    assert "already" in person.cards()[0]
    chats.projects.rename(taken, "Other")
    person.click("Undo")
    assert (places(chats)["a"], chats.projects.get("Job").system_prompt) == ("Job", "Be brief.")


def test_200_projects_leave_the_recent_chats_in_view_and_each_within_reach(person, start, chats):
    host, hand = start("loose", *(f"P{n}/in {n}" for n in range(200)))
    recent = [f"P{n}" for n in range(4)]
    assert hand.listed == ["Projects", *recent, "All 200 projects…", "Today", "loose"]
    menu = hand.menu("loose")
    assert len(menu.findChildren(QMenu)[0].actions()) == 12
    menu.close()
    hand.choose("loose", "Another project…")
    person.fill("Move “loose” to", "p15")
    assert places(chats)["loose"] == "P15"
    hand.click("All 200 projects…")
    person.fill("Open a project", "199")
    assert (host.asked, "P199" in hand.listed) == (["page P199"], True)
    host.open(chats.find("in 77").id)
    assert hand.list.selected[0].text == "in 77"
    person.fill("Search chats", "p123")
    person.wait(lambda: host.asked[-1] == "page P123")


def test_a_long_project_lists_its_latest_and_the_open_chat(start, chats):
    host, hand = start(*(f"Work/{n}" for n in range(9)))
    host.open(chats.find("8").id)
    assert hand.listed[2:] == [*"012348", "Show more"]
    hand.click("Show more")
    assert hand.listed[2:] == [*"012345678"]


def test_several_chats_are_changed_at_once_with_one_undo(person, start, chats):
    host, hand = start("Work/w", *"abcd")
    before = places(chats)
    hand.click("a")
    hand.click("c", SHIFT)
    hand.click("b", CTRL)
    hand.click("w", CTRL)
    hand.choose("c", "Pin 3 chats")
    assert hand.listed[:4] == ["Pinned", "w", "a", "c"]
    person.click("Undo")
    hand.choose("c", "Work")
    assert (places(chats)["a"], person.cards()) == ("Work", ["Moved 2 chats to “Work”."])
    person.click("Undo")
    assert (places(chats), host.asked) == (before, ["a"])
    hand.keys("Del")
    assert (sorted(places(chats)), person.cards()) == (["b", "d"], ["Moved 3 chats to the bin."])
    hand.keys("Del")  # nothing is selected now
    person.click("Undo")
    assert (places(chats), host.asked) == (before, ["a", "a"])


def test_the_keyboard_selects_without_opening(start):
    host, hand = start(*"abcd")
    hand.click("a")
    hand.keys("Down", "Shift+Down", "Shift+Up", "Ctrl+Down", "Ctrl+Down", "Ctrl+Space")
    assert ([each.text for each in hand.list.selected], host.asked) == (["b", "d"], ["a", "b"])
    hand.keys("Esc")
    assert [each.text for each in hand.list.selected] == ["b"]


def test_a_right_click_opens_nothing_and_is_for_the_row_under_it(person, start, chats):
    host, hand = start(*"abc")
    hand.click("a")
    hand.choose("b", "Move to the bin")
    person.click("Undo")
    assert (host.asked, hand.list.selected[0].text) == (["a"], "a")
    hand.choose("c", "Duplicate")
    person.settle()
    assert (host.asked[1:], hand.listed[1]) == (["c (copy)"], "c (copy)")


def test_chats_are_dragged_into_a_project_and_out_unopened(person, start, chats, monkeypatch):
    host, hand = start("Work/w", "a", "b")
    hand.drag("a", "Projects", monkeypatch)
    assert person.cards() == []
    hand.drag("a", "w", monkeypatch)
    hand.drag("w", None, monkeypatch)
    assert places(chats) == {"w": "", "a": "Work", "b": ""}
    hand.choose("a", "Pin")
    hand.click("w", CTRL)
    hand.click("b", CTRL)
    hand.drag("b", "a", monkeypatch)
    assert places(chats) == {"w": "*", "a": "Work*", "b": "*"}
    hand.drag("b", "Work", monkeypatch)
    assert (places(chats), host.asked) == ({"w": "Work", "a": "Work*", "b": "Work"}, [])
    person.click("Undo")
    assert places(chats) == {"w": "*", "a": "Work*", "b": "*"}


def test_the_bin_is_read_without_restoring(person, start, chats):
    host, hand = start(*"abc")
    host.organiser.delete(*(chat.id for chat in chats.recent()))
    person.click("Bin")
    hand.click("a")
    hand.keys("Del")
    assert (host.asked, len(chats.binned())) == (["a"], 3)
    hand.click("b", CTRL)
    hand.choose("b", "Restore 2 chats")
    assert (hand.listed, host.asked) == (["Today", "a", "b"], ["a", "a"])


def test_stepping_follows_the_list_past_folded_projects_and_unlisted_chats(start, chats):
    host, hand = start("A/folded", "B/b", *map(str, range(63)))
    host.sidebar.show_temporary("t")
    host.open(chats.find("folded").id)
    hand.click("A", x=12)
    for direction in (1, -1, -1, 1, 1):
        host.sidebar.step(direction)
    assert host.asked[1:] == ["b", "t", "b", "0"]
    host.open(chats.find("59").id)
    for direction in (1, 1, 1, 1, -1, -1, -1):
        host.sidebar.step(direction)
    assert host.asked[6:] == ["60", "61", "62", "61", "60", "59"]


def test_the_temporary_chat_is_listed_first_and_only_discarded(person, start, chats):
    host, hand = start("a")
    person.click("New temporary chat")
    host.sidebar.show_temporary("t")
    hand.click("Temporary chat")
    hand.keys("F2", "Del")
    hand.choose("Temporary chat", "Discard")
    assert (hand.listed[0], host.asked) == ("Temporary chat", ["temporary", "t", *["discard"] * 2])
    host.sidebar.show_temporary(None)
    assert hand.listed == ["Today", "a"]


def test_several_chats_are_exported_beside_what_is_there(person, start, tmp_path, monkeypatch):
    _, hand = start("a", "a", "b")
    (folder := tmp_path / "out").mkdir()
    (folder / "a.html").write_text("mine")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    hand.keys("Ctrl+A")
    hand.choose("b", "Web page…")
    person.settle()
    assert sorted(each.stem for each in folder.iterdir()) == ["a", "a 2", "a 3", "b"]
    assert ((folder / "a.html").read_text(), person.cards()) == (
        "mine",
        ["Exported 3 chats to out."],
    )
    person.window.notices.clear_passing()
    assert person.cards() == []


def test_a_name_gets_its_suffix_and_replaces_nothing_unasked(person, start, tmp_path, monkeypatch):
    (host, _), saved = start(), []
    (tmp_path / "taken.html").touch()
    for typed in ("page", "page.", "Node.js", "page.HTML", "page.htm", "taken"):
        monkeypatch.setattr(
            QFileDialog, "getSaveFileName", lambda *_, t=typed: (f"{tmp_path}/{t}", "")
        )
        ask_where_to_save(host, "Export", tmp_path / "a.html", lambda path: saved.append(path.name))
    assert saved == ["page.html", "page.html", "Node.js.html", "page.HTML", "page.htm"]
    person.click("Replace")
    assert saved[5:] == ["taken.html"]


def test_the_rows_follow_the_history_through_any_changes(start, chats):
    host, hand = start(*(f"{'AB'[n % 2] * (n % 3 > 0)}/{n}" for n in range(10)))
    organiser, chance = host.organiser, random.Random(3)
    every = [chat.id for chat in chats.recent()]
    changes = (
        lambda ids: organiser.toggle_pin(*ids),
        lambda ids: organiser.move(ids, chance.choice(("", "A", "B"))),
        lambda ids: organiser.delete(*ids),
        lambda ids: organiser.restore(*ids),
        lambda ids: host.open(ids[0]),
        lambda ids: hand.click(chance.choice(hand.listed), CTRL),
        lambda ids: organiser.remove_project("B"),
    )
    for _ in range(80):
        chance.choice(changes)(chance.sample(every, chance.randint(1, 3)))
        assert [hand.list.item(n).text() for n in range(hand.list.count())] == hand.listed
        listed = [entry.chat_id for entry in hand.list.entries if entry.chat_id]
        assert len(listed) == len(set(listed))
        assert {c.id for c in chats.recent() if c.pinned or not c.folder} <= set(listed)
        assert not {chat.id for chat in chats.binned()} & set(listed)
        assert hand.list.has_several == (len(hand.list.selected) > 1)


def test_the_window_follows_a_project_from_its_making_to_its_removal(person):
    window, hand = person.launch(), Hand(person)
    person.click("New project")
    person.fill("Name of the project", "Work")
    assert (window.project_page.isVisible(), hand.list.open_key) == (True, ("project", "Work"))
    hand.choose("Work", "New chat here")
    window.organiser.rename_project("Work", "Job")
    assert (window.chat.isVisible(), window.chat.project.name) == (True, "Job")
    hand.click("Job")
    hand.choose("Job", "Remove project, and keep its chats")
    assert (window.chat.isVisible(), window.chat.project, hand.listed) == (True, None, [])
    person.click("Undo")
    person.click("New temporary chat")
    assert (hand.listed, hand.list.current.kind) == (
        ["Temporary chat", "Projects", "Job"],
        "temporary",
    )
    hand.keys("Del")
    assert (window.chat.is_temporary, hand.listed) == (False, ["Projects", "Job"])


def test_a_short_window_has_room_for_chats_and_keeps_each_button(person):
    window = person.launch()
    window.organiser.delete(window.chats.create("binned").id)
    window.sidebar.serving.setText("on")
    window.resize(960, 540)
    person.pause()
    assert window.sidebar.list.height() >= 9 * 34
    pages = ("Bin", "Models", "Tools", "Local API", "Computers", "Settings")
    for name in ("New project", "New temporary chat", *pages):
        assert person.find(name).width() >= 24
    api = person.find("Local API")
    assert (api.accessibleDescription(), "Local API: on" in api.toolTip()) == ("on", True)


def test_a_chat_is_marked_while_it_is_written_and_until_it_is_seen(person, dummy):
    def spoken(text):
        return Hand(person).item(text).data(Qt.ItemDataRole.AccessibleTextRole)

    window = person.launch(dummy(reply="word " * 20, step_s=0.002))
    chat = window.chats.create("asked", project="Work")
    window.chats.add(chat.id, None, *turns("q", "a"))
    window.chat.open(chat.id)
    person.send("go")
    assert spoken("asked") == "asked, writing"
    window.show_settings()
    Hand(person).click("Work", x=12)
    assert spoken("Work") == "Work, writing"
    person.wait(lambda: not window.replies.live)
    window.new_chat()
    window = person.launch()
    assert spoken("Work") == "Work, new reply"
    window.chat.open(chat.id)
    assert (spoken("asked"), window.settings.get(UNSEEN)) == (None, [])
