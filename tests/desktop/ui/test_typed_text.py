"""In any order of actions, a word that was typed can still be found, also after a restart."""

import itertools
import random
import re

import pytest

from desktop.chat import settings
from desktop.models.model import ModelChoice

STEPS = 150
BUTTONS = (
    *("Stop", "Regenerate", "Save the edit", "Previous reply", "Previous version", "Next version"),
    *("Edit the queued message", "Show the unfinished edit", "Move to the composer", "Restore"),
    "Undo",
)
UNDONE_BUTTONS = ("Withdraw the queued message", "Cancel editing")


class Walk:
    def __init__(self, person, models, seed):
        self.person, self.models, self.chance = person, models, random.Random(seed)
        self.typed, self.numbers = set(), itertools.count()
        person.launch(models[0]).chats.projects.create("Work")

    @property
    def window(self):
        return self.person.window

    def type_in(self, name, keys=""):
        fields = [each for each in self.person.all(name) if not each.isReadOnly()]
        if fields and fields[-1].isEnabled():
            field, word = self.chance.choice(fields), f"w{next(self.numbers)}w"
            field.moveCursor(field.textCursor().MoveOperation.End)
            self.person.qtbot.keyClicks(field, f" {word} {keys}")
            self.typed.add(word)

    def type(self):
        self.type_in("Message")

    def send(self):
        self.type_in("Message", "\r")

    def send_too_much(self):
        if self.person.all("Message"):
            self.person.find("Message").insertPlainText(" long" * 300)
            self.send()
            self.person.wait(lambda: not self.window.replies.live)
            composer = self.window.chat.composer
            composer.set_text(composer.text.replace(" long", ""))

    def write_prompt(self):
        self.type_in("System prompt")

    def edit(self):
        self.window.chat.act_on_last("edit", self.chance.choice(["user", "assistant"]))
        self.person.look()
        self.type_in("Edited message")

    def click(self):
        if shown := [each for name in BUTTONS for each in self.person.all(name)]:
            self.chance.choice(shown).click()

    def undoing(self, act):
        """What a person deletes on purpose must come back with Undo."""
        before = self.person.all("Undo")
        act()
        self.person.look()
        for undo in self.person.all("Undo"):
            if undo not in before:
                undo.click()

    def discard(self):
        if shown := [each for name in UNDONE_BUTTONS for each in self.person.all(name)]:
            self.undoing(self.chance.choice(shown).click)

    def delete_message(self):
        page = self.window.chat
        if saved := page.chats.messages(page.transcript.branch):
            self.undoing(lambda: page.message_actions.delete(self.chance.choice(saved)))

    def switch(self):
        chats = self.window.chats
        self.window.chat.open(self.chance.choice([None, *(c.id for c in chats.select("1"))]))

    def new_chat(self):
        self.window.new_chat(self.chance.choice(["", "Work"]))

    def delete_chat(self):
        if chat_id := self.window.chat.chat_id:
            self.window.organiser.delete(chat_id)

    def choose_model(self):
        self.window.models.select(ModelChoice(str(self.chance.choice(self.models))))

    def finish(self):
        if self.window.models.ready:
            self.person.wait(lambda: not self.window.replies.live)

    def restart(self):
        self.person.launch()
        assert self.lost() == set()

    def lost(self):
        """It reads what a restart would find."""
        chats, stored = self.window.chats, self.window.settings
        self.window.chat.flush()
        texts = [stored.get(settings.NEW_CHAT_DRAFT), stored.get(settings.NEW_CHAT_PROMPT) or ""]
        for chat in chats.select("1"):
            texts += [chat.draft, chat.system_prompt, *chat.edits.values()]
            texts += [each.message.text for each in chats.whole(chat).messages]
        return self.typed - set(re.findall(r"w\d+w", " ".join(texts)))


WEIGHTS = {
    Walk.type: 5,
    Walk.send: 9,
    Walk.send_too_much: 0.5,
    Walk.write_prompt: 1,
    Walk.edit: 4,
    Walk.click: 7,
    Walk.discard: 2,
    Walk.delete_message: 1,
    Walk.switch: 5,
    Walk.new_chat: 1.5,
    Walk.delete_chat: 1,
    Walk.choose_model: 0.3,
    Walk.finish: 2,
    Walk.restart: 0.7,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_no_order_of_actions_loses_a_typed_word(person, dummy, seed):
    models = [dummy(name, reply="So it is.", step_s=0.01, context=1024) for name in "ab"]
    walk = Walk(person, models, seed)
    for step in walk.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        step(walk)
        person.pause()
        if walk.chance.random() < 0.3:  # not always, as looking saves what is typed
            assert walk.lost() == set(), step.__name__
    walk.restart()
    assert len(walk.typed) > STEPS // 5
