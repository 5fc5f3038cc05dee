"""Any order of clicks. An exception in a slot, or a Qt warning, fails the test by itself."""

import random

import pytest

from desktop.models.model import ModelChoice
from tests.support.data import WINDOW_GGUF

BUTTONS = (
    *("Stop", "Regenerate", "Continue", "Tokens", "Edit message", "Edit reply", "Save the edit"),
    *("Cancel editing", "Previous reply", "Next reply", "Previous version", "Next version", "Undo"),
    *("Keep the left reply", "Keep the right reply", "New chat", "Chart the next token", "Bin"),
    *("Next match", "Close find", "Copy code", "Back to the chat"),
)
ENTRIES = (
    *("Regenerate", "Continue the reply", "Next version of the reply", "Show the reply's tokens"),
    *("Move to the bin", "Pin or unpin", "Larger text", "Smaller text", "Settings"),
)
TEXTS = ("say otter", "say - a\n- $x^2$\n\n```py\nx = 1\n```\n\nend", "say " + "a word. " * 12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_no_order_of_actions_breaks_the_window_or_loses_a_message(person, dummy, registry, seed):
    chance, models, sent = random.Random(seed), (dummy(step_s=0.001), WINDOW_GGUF), 0
    registry.link(WINDOW_GGUF)
    window = person.launch(models[0])

    def send():
        nonlocal sent
        if person.all("Send") and not window.replies.active_in(window.chat.chat_id):
            person.send(chance.choice(TEXTS))
            sent += 1

    def click():
        if shown := [each for name in BUTTONS for each in person.all(name)]:
            chance.choice(shown).click()

    def compare():
        if person.all("Compare"):
            person.choose("Compare", "With P" if chance.random() < 0.7 else "With ")

    def find():
        window.find_in_chat()
        window.chat.find_bar.field.setText(chance.choice("aox"))

    bar = window.chat.transcript.verticalScrollBar()
    actions = {
        send: 6,
        click: 14,
        compare: 1,
        find: 1,
        window.chat.transcript.selectAll: 1,
        window.models.unload: 0.2,
        lambda: person.menu(chance.choice(ENTRIES)): 3,
        lambda: bar.setValue(chance.randint(0, bar.maximum())): 1,
        lambda: chance.choice(window.sampling.chart.bars).click(): 1,
        lambda: window.sidebar.list.setCurrentRow(chance.randrange(6)): 1,
        lambda: window.resize(chance.randint(800, 1400), chance.randint(520, 900)): 0.5,
        lambda: window.models.select(ModelChoice(str(chance.choice(models)))): 0.3,
    }
    window.sampling.change(max_tokens=60)
    for action in chance.choices(list(actions), list(actions.values()), k=200):
        action()
        person.qtbot.wait(chance.choice([1, 1, 20, 60]))
    person.wait(lambda: not window.replies.live and window.worker.idle)

    chats = window.chats
    saved = [m for chat in chats.recent() + chats.binned() for m in chats.whole(chat).messages]
    assert sum(each.message.role == "user" for each in saved) >= sent
    assert [each.details.failure for each in saved if each.details and each.details.failure] == []
    assert [card for card in person.cards() if "bug" in card] == []
