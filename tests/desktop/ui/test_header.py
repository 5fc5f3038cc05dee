def counted(person):
    meter = person.window.header.meter
    person.wait(lambda: not meter.busy)
    return meter.use


def test_the_meter_counts_the_very_prompt_that_is_then_sent(person, dummy, tmp_path):
    window = person.launch(dummy())
    projects = window.chats.projects
    projects.update(projects.create("Thesis").id, system_prompt="Cite your sources.")
    window.new_chat("Thesis")
    person.wait(lambda: window.models.ready)
    window.chat.set_system_prompt("Be brief.")
    (notes := tmp_path / "notes.txt").write_text("Otters hold hands.")
    person.drop(notes)
    person.wait(lambda: window.chat.tray.parts)
    for draft in ("What do otters do?", "And then?"):
        person.find("Message").insertPlainText(draft)
        use = counted(person)
        person.click("Send")
        person.reply()
        assert use == (person.saved()[-1].details.prompt_tokens, True)
    window.new_chat()
    assert counted(person).tokens < use.tokens / 2


def test_the_meter_grows_during_a_first_reply(person, dummy):
    window = person.launch(dummy(reply="word " * 100, step_s=0.02))
    person.send("Go")
    person.wait(lambda: any(each.text for each in window.replies.live.values()))
    (reply,) = window.replies.live.values()
    prompt = reply.turn.writer.details.prompt_tokens
    person.wait(lambda: window.header.meter.use.tokens > prompt + 10)
    assert window.replies.live and window.header.meter.use.tokens <= prompt + len(reply.text)


def test_with_no_model_it_estimates_and_it_shows_at_every_size(person):
    window = person.launch()
    window.chats.projects.create(name := "A project with a very long name & more")
    window.new_chat(name)
    person.find("Message").insertPlainText("word " * 900)
    tokens, is_exact = counted(person)
    assert 900 < tokens < 1300 and not is_exact
    header = window.header
    for size in ((1360, 860), (1024, 640), (960, 540), (800, 520)):
        window.resize(*size)
        person.look()
        assert person.sees("~1.1k") and header.meter.width() >= header.meter.sizeHint().width()
        assert header.picker.geometry().right() < header.meter.x()
    person.click("Open the project")
    assert not window.chat.isVisible()
    window.new_temporary_chat()
    assert person.all("This chat is temporary") and not person.all("Open the project")
