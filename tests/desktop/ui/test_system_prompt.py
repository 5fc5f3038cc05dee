"""The system prompt, presets that hold one, refusals under fields, and what the chart quotes."""

import msgspec
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from backends.protocol.failure import HomespunError
from desktop.chat import presets, settings
from desktop.chat.presets import Preset
from desktop.store.records import ReplyOptions


def test_a_released_preset_opens_and_changes_only_the_sliders():
    row = '{"Old": {"sampling": {"top_k": 3}, "seed": 5, "think": true, "long_files": "read"}}'
    own = msgspec.json.decode(row, type=settings.PRESETS.type)
    chat = ReplyOptions({"min_p": 0.5}, tools=(("a", "b"),), long_files="search", summarises=False)
    after = presets.applied(own["Old"], chat)
    assert after == msgspec.structs.replace(chat, sampling={"top_k": 3}, seed=5)
    own["Fuller"] = presets.preset_of(after, "Be brief.")
    assert [presets.name_of(after, own, text) for text in ("", "Be brief.")] == ["Old", "Fuller"]


def test_a_replaced_prompt_comes_back_in_its_own_chat(person):
    window = person.launch()
    window.settings.put(settings.SAVED_PROMPTS, "Terse", "Be brief.")
    first, box = person.open_chat("a", "b"), person.find("System prompt")
    box.insertPlainText("Unsaved words.")
    person.choose("Saved prompts", "Terse")
    assert window.chat.system_prompt == "Be brief."
    person.qtbot.keyClick(box, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert window.chat.system_prompt == "Unsaved words."

    person.choose("Saved prompts", "Terse")
    second = person.open_chat("c", "d")
    box.undo()
    assert box.toPlainText() == ""
    person.click("Undo")
    saved = [window.chats.get(each).system_prompt for each in (first, second)]
    assert saved == ["Unsaved words.", ""]

    assert window.settings.get(settings.SYSTEM_PROMPT) == ""
    person.click("Use for new chats")
    window.new_chat()
    assert (box.toPlainText(), person.all("Use for new chats")) == ("Unsaved words.", [])

    window.chats.delete(first)
    window.chat.open(first)
    assert box.isReadOnly()
    assert not any(person.find(name).isEnabled() for name in ("Preset", "Top-p", "Saved prompts"))


def test_a_prompt_typed_on_a_full_disk_stays_and_is_saved_later(person, monkeypatch):
    def refuse(*_):
        raise HomespunError("disk", "The disk is full.", "Free some space.")

    window = person.launch()
    first = person.open_chat("a", "b")
    with monkeypatch.context() as full:
        full.setattr(window.chats, "set_system_prompt", refuse)
        person.find("System prompt").insertPlainText("Mine.")
        assert "The disk is full." in person.cards()[0]
        window.new_chat()
        window.chat.open(first)
        assert person.find("System prompt").toPlainText() == "Mine."
    person.qtbot.keyClicks(person.find("Message"), "a")
    assert window.chats.get(first).system_prompt == "Mine."


def test_the_prompt_is_in_view_in_a_small_window_and_grows_and_opens_larger(person):
    window = person.launch()
    window.resize(960, 540)
    person.pause(10)
    box, area = person.find("System prompt"), window.sampling.findChild(QScrollArea)
    low = box.height()
    person.click("Open larger")
    person.find("System prompt, larger").insertPlainText(text := "A rule.\n" * 6)
    person.qtbot.keyClick(person.find("System prompt, larger"), Qt.Key.Key_Escape)
    person.pause(10)
    assert (window.chat.system_prompt, box.verticalScrollBar().maximum()) == (text, 0)
    assert box.visibleRegion().boundingRect().height() == box.height() > 2 * low
    assert area.widget().width() <= area.viewport().width()


def test_a_refusal_goes_with_the_next_value_key_or_chat(person):
    window = person.launch()
    for move_on in (
        lambda: person.choose("Preset", "Precise"),
        lambda: person.qtbot.keyClicks(person.find("Top-p value"), "1"),
        lambda: person.open_chat("a", "b"),
        lambda: (window.show_tools(), person.pause(), window.show_chat()),
        lambda: (
            window.sampling.params["top_p"].problem._expiry.start(0),
            person.pause(5),
        ),
    ):
        person.fill("Top-p value", "1.7")
        assert person.sees("“1.7” will not do")
        move_on()
        assert not person.sees("will not do") and person.sees("Keeps the likeliest share")

    first, field = window.chat.chat_id, person.find("Top-p value")
    field.selectAll()
    person.qtbot.keyClicks(field, "0.5")
    window.chat.open(window.chats.create("other", options=ReplyOptions()).id)
    assert (window.chats.get(first).options.sampling["top_p"], field.text()) == (0.5, "0.95")


def test_a_preset_holds_what_was_ticked_and_never_downloads_unasked(person, dummy):
    window = person.launch(first := dummy("first"))
    person.settle()
    person.find("System prompt").setPlainText("Be a poet.")
    person.choose("Preset", "Save this preset")
    person.find("Include the system prompt").click(), person.find("Include the model").click()
    person.fill("Name for this preset", "Poet")
    assert window.settings.get(settings.PRESETS) == {
        "Poet": Preset(system_prompt="Be a poet.", model=str(first))
    }
    window.models.select(window.models.choice_named(str(dummy("second"))))
    person.settle()
    person.find("System prompt").setPlainText("Mine.")
    assert person.find("Preset").accessibleDescription() != "Poet"
    person.choose("Preset", "Poet")
    person.settle()
    assert (window.chat.system_prompt, window.models.runner.model.name) == (
        "Be a poet.",
        str(first),
    )
    assert person.find("Preset").accessibleDescription() == "Poet"
    person.click("Undo")
    assert window.chat.system_prompt == "Mine."

    window.settings.put(settings.PRESETS, "Far", Preset(model="org/gone-GGUF:Q4_K_M"))
    person.choose("Preset", "Far")
    person.settle()
    assert person.all("Download it") and not window.manager.downloads.queue
    assert (window.chat.system_prompt, window.models.choice.text) == ("Mine.", str(first))


def test_the_chart_shows_characters_and_the_nearest_words_of_the_open_chat(person, dummy):
    lead = "Many words come before it, and these last "
    window = person.launch(dummy(reply=f"{lead}光"))  # a token is a byte
    chart, inspector = window.sampling.chart, window.inspector
    window.new_temporary_chat()
    person.ask("Go on.")
    (reply,) = window.chat.chats.messages(window.chat.transcript.branch[-1:])
    drawn = []
    for position in (len(lead), len(lead) + 2):
        inspector.inspect(reply, position)
        person.settle()
        drawn += [bar.word for bar in chart.bars if bar.was_drawn]
        assert not any("\\x" in bar.word for bar in chart.bars)
    assert drawn == ["光 (part)", "光"]
    assert chart.lead.shown_text().startswith("after “…")
    assert chart.lead.shown_text().endswith("and these last”")

    person.open_chat("a", "b")
    assert inspector.spot is None or inspector.spot.saved is None
    person.wait(lambda: chart.lead.text().endswith("there was a”"))
