"""The Run button of a reply's Python blocks."""

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message, TextPart

LONG = "total = 0\n" + "total += 1\n" * 30 + "print(total, '<b>' + open('notes.txt').read())"


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```\n\n"


def test_a_block_runs_whole_with_the_chats_files_and_can_be_stopped(person):
    window = person.launch()
    window.resize(1280, 1000)
    notes = window.chat.service.documents.attach_bytes("notes.txt", b"tea", CancelToken())
    chat = window.chats.create("chat")
    question = Message("user", (notes, TextPart(fenced("print('mine')"))))
    reply = Message.of("assistant", fenced("ls", "sh") + fenced(LONG))
    window.chats.add(chat.id, None, question, reply)
    window.chat.open(chat.id)
    person.pause(20)
    assert len(person.all("Run code")) == 1
    person.click("Run code")
    assert person.find("Output of the code").toPlainText() == "30 <b>tea"
    assert [saved.message for saved in person.saved()] == [question, reply]

    person.open_chat("Go", fenced("1 / 0") + fenced("while True: pass", "py"))
    assert not person.all("Output of the code")
    min(person.all("Run code"), key=lambda button: button.mapTo(window, button.pos()).y()).click()
    assert "ZeroDivisionError" in person.find("Output of the code").toPlainText()
    assert person.sees("Failed")

    endless = max(person.all("Run code"), key=lambda each: each.mapTo(window, each.pos()).y())
    endless.setFocus()
    person.press("Space")
    assert person.sees("Running…") and endless.accessibleName() == "Stop code"
    person.press("Space")
    person.settle()
    assert person.sees("Stopped") and not person.all("Stop code")

    endless.click()
    person.open_chat("Another", "chat")  # which stops it too, long before its time is up
    person.qtbot.waitUntil(lambda: window.worker.idle, timeout=15_000)
