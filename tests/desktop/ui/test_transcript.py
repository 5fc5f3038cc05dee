"""What a reply looks like, and selecting and finding in it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QDesktopServices, QGuiApplication, QImage
from PySide6.QtTest import QTest

from benchmarks.samples import code_reply, mixed_reply
from desktop.chat.live_reply import LiveReply
from desktop.chat.service import Turn
from desktop.ui.text.documents import plain_pieces, text_of
from desktop.ui.text.formulas import typesetter
from tests.support.markdown import MARKDOWN
from tests.support.reading import INPUTS

LEFT, NO_KEY = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def typeset_all(person):
    person.wait(lambda: not typesetter().pending)
    person.pause(10)


def test_prices_stay_prices_and_formulas_are_typeset(person):
    person.launch()
    person.open_chat("?", r"Tea is $3 and cake is $4.50; $y^2$; \(2z\)")
    typeset_all(person)
    assert person.find("Reply").toPlainText() == "Tea is $3 and cake is $4.50; \ufffc; \ufffc"
    assert (
        person.find("Reply").accessibleDescription() == "Tea is $3 and cake is $4.50; $y^2$; $2z$"
    )


@pytest.mark.parametrize("cell", ["$|a-b|$", r"$\|a-b\|$"])
def test_a_formula_in_a_table_stays_whole(person, cell):
    person.launch()
    person.open_chat("?", f"| f | cost |\n|---|---|\n| {cell} | $5 |")
    typeset_all(person)
    assert "\ufffc" in person.find("Reply").toPlainText()
    assert person.shown()[-1] == "f\tcost\n$|a-b|$\t$5"


def test_a_formula_that_cannot_be_typeset_is_shown_as_written(person):
    person.launch()
    written = [r"$\frac{1$", r"$a\hspace{99999em}b$", "$" + "{" * 900 + "a" + "}" * 900 + "$"]
    person.open_chat("?", "\n\n".join(written))
    typeset_all(person)
    assert [view.toPlainText() for view in person.all("Reply")] == written


def test_lists_tasks_and_code_inside_them(person):
    window = person.launch()
    person.open_chat(
        "?", "3. one\n   ```python\n   def f(): ...\n   ```\n3. two\n   - [x] done\n   - [ ] not"
    )
    assert [(r.block.marker, r.block.depth) for r in person.last.rows if r.has_text] == [
        ("3.", 1),
        ("", 1),
        ("4.", 1),
        ("☑", 2),
        ("☐", 2),
    ]
    person.click("Copy code")
    assert QGuiApplication.clipboard().text() == "def f(): ..."
    person.wait(lambda: person.find("python code").document().begin().layout().formats())
    window.chat.transcript.selectAll()
    assert (
        window.chat.transcript.selected_text()
        == "?\n\n3. one\n\ndef f(): ...\n4. two\n  ☑ done\n  ☐ not"
    )


def test_right_to_left_text_starts_at_the_right(person):
    person.launch()
    person.open_chat("?", "שלום עולם\n\n- مرحبا\n\nhello 東京")
    middle = person.window.chat.transcript.width() / 2
    assert [person.point_at(word).x() > middle for word in ("שלום", "مرحبا", "hello")] == [
        True,
        True,
        False,
    ]


def test_an_image_is_never_loaded_and_a_link_opens_only_by_a_click(person, tmp_path, monkeypatch):
    opened, picture = [], QImage(300, 300, QImage.Format.Format_RGB32)
    picture.save(str(tmp_path / "p.png"))
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    window = person.launch()
    file = (tmp_path / "p.png").as_uri()
    person.open_chat(
        "?", f'![a]({file}) <img src="{file}"> [local]({file}) [web](https://a.test/x)'
    )
    assert ("\ufffc" in person.find("Reply").toPlainText(), opened) == (False, [])
    for word in ("local", "eb"):
        QTest.mouseClick(window.chat.transcript.viewport(), LEFT, NO_KEY, person.point_at(word))
        person.pause(5)
    assert opened == ["https://a.test/x"]


def test_a_drag_selects_across_blocks_and_messages(person):
    window = person.launch()
    person.open_chat("the question", "First **bold** $x^2$\n\n```\na = 1\n```\n\n- last item")
    typeset_all(person)
    viewport = window.chat.transcript.viewport()
    QTest.mousePress(viewport, LEFT, NO_KEY, person.point_at("last", after=True))
    QTest.mouseMove(viewport, person.point_at("question"))
    QTest.mouseRelease(viewport, LEFT, NO_KEY, person.point_at("question"))
    person.press("Ctrl+C")
    assert QGuiApplication.clipboard().text() == "question\n\nFirst bold $x^2$\n\na = 1\n\n• last"
    QTest.mouseDClick(viewport, LEFT, NO_KEY, person.point_at("bold") + QPoint(4, 0))
    assert window.chat.transcript.selected_text() == "bold"


def test_only_what_is_on_screen_has_widgets_but_all_of_it_is_copied(person):
    window = person.launch()
    code = code_reply(600)
    person.open_chat("?", mixed_reply(8000) + code)
    transcript = window.chat.transcript
    assert len(transcript.rows) > 400 > 10 * len(transcript.on_screen)
    transcript.selectAll()
    assert transcript.selected_text().endswith(
        code.removeprefix("```python\n").removesuffix("\n```\n")
    )
    transcript.go_to(transcript.branch[-1], "step_0(x: int)")
    person.click("Copy code")
    assert f"```python\n{QGuiApplication.clipboard().text()}\n```\n" == code


def test_scrolling_up_moves_the_text_by_exactly_the_step(person):
    window = person.launch()
    person.open_chat(*[mixed_reply(260, seed) for seed in range(30)])
    transcript = window.chat.transcript
    for _ in range(120):
        row = transcript.rows[transcript.index_at(100)]
        before = row.view.y()
        transcript.verticalScrollBar().setValue(transcript.verticalScrollBar().value() - 72)
        person.pause()
        assert row.view.y() == before + 72
    assert len(transcript.messages) > 6


def test_find_walks_through_a_long_chat(person):
    window = person.launch()
    texts = [f"message {n}" for n in range(400)]
    texts[2], texts[399] = "an Otter and an otter", "the last **otter**"
    person.open_chat(*texts)
    person.press("Ctrl+F")
    person.qtbot.keyClicks(person.find("Find in chat"), "OTTER")
    person.wait(lambda: person.sees("3 of 3"))
    person.press("Return")
    assert person.sees("1 of 3")
    assert window.chat.transcript.viewport().rect().contains(person.point_at("an otter"))
    assert sum(len(view.extraSelections()) for view in person.all("Your message")) == 2
    person.press("Escape")
    assert (person.all("Find in chat"), window.chat.composer.hasFocus()) == ([], True)


def test_select_all_copies_all_of_a_chat_that_is_too_long_to_hold(person):
    transcript = person.launch().chat.transcript
    texts = [f"message {n}" for n in range(300)]
    person.open_chat(*texts)
    transcript.selectAll()
    transcript.copy()
    assert QGuiApplication.clipboard().text().split("\n\n") == texts
    transcript.select(None)
    assert transcript.selected_text() == ""


def test_a_long_message_is_folded_and_nothing_of_it_is_lost(person):
    window = person.launch()
    text = "".join(f"line {n}\n" for n in range(500)) + "word " * 2000
    person.open_chat(text)
    assert len(person.shown()[0]) < 2500
    person.click("Show the whole message")
    window.chat.transcript.selectAll()
    assert window.chat.transcript.selected_text().replace("line 29\n\n", "line 29\n") == text


@given(st.text("ab \n", max_size=40), st.integers(1, 400))
def test_plain_pieces_cover_the_text(unit, times):
    text = unit * times
    spans = plain_pieces(text)
    gaps = [text[end:start] for (_, end), (start, _) in zip(spans, spans[1:], strict=False)]  # noqa: RUF007
    assert (set(gaps) <= {"", "\n"}, spans[0][0], spans[-1][1]) == (True, 0, len(text))
    assert max(end - start for start, end in spans) <= 2400


def test_a_code_block_is_as_tall_as_its_text_as_soon_as_a_line_arrives(person):
    window = person.launch()
    transcript = window.chat.transcript
    chat_id = person.open_chat("?", "```py\n" + "x\n" * 9)
    live = LiveReply(Turn(chat_id, transcript.branch[-1], window.chat.options))
    window.replies.live[live.id] = live
    window.chat.rebuild()
    around_text = []
    for lines in range(1, 6):
        live.text = "```py\n" + "x\n" * lines
        transcript.show_live(live)
        view = next(row.view for row in person.last.rows if row.has_text)
        around_text.append(view.height() - view.text.height())
    del window.replies.live[live.id]
    person.pause()
    assert around_text == [view.height() - view.text.height()] * 5


@pytest.mark.slow
def test_however_a_reply_is_chunked_it_ends_up_as_when_given_whole(person):
    window = person.launch()
    transcript = window.chat.transcript

    def rendering():
        typeset_all(person)
        rows = [row for row in person.last.rows if row.has_text]
        return [
            (row.block, text_of(row.document()), row.view and row.view.height()) for row in rows
        ]

    @given(MARKDOWN, st.lists(st.integers(1, 30), min_size=1, max_size=5))
    @settings(max_examples=25)
    def check(text, sizes):
        chat_id = person.open_chat("?", text)
        whole = rendering()
        live = LiveReply(Turn(chat_id, transcript.branch[-1], window.chat.options))
        window.replies.live[live.id] = live
        window.chat.rebuild()
        for step in range(len(text)):
            live.text = text[: len(live.text) + sizes[step % len(sizes)]]
            transcript.show_live(live)
        del window.replies.live[live.id]
        window.chat.refresh()
        assert rendering() == whole

    check()


def test_tables_bold_and_formulas_as_models_write_them(person):
    person.launch()
    names = ["table-pipe-in-code", "table-br", "cjk-bold", "cjk-in-formula", "display-maths"]
    replies = [(INPUTS / f"reply-{name}-a.md").read_text("utf-8") for name in names]
    person.open_chat("?", "\n".join(replies))
    typeset_all(person)
    assert [view.toPlainText().strip() for view in person.all("Reply")] == [
        "Command\nDoes\nls | wc -l\nCounts the files",
        "Day\nJobs\nMon\nSweep\nMop",
        "注意：请先关闭阀门。",
        "\ufffc",
        "So:",
        "\ufffc",
    ]
