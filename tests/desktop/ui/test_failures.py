"""Each failure is one card with a remedy. The window stays up, and the person's text is kept."""

from contextlib import closing

import apsw
import psutil
import pytest

from backends.protocol.options import LoadOptions
from desktop.common import paths
from desktop.models.model import ModelChoice
from desktop.ui.single_instance import SingleInstance
from tests.support.cli import start
from tests.support.data import WINDOW_GGUF


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "no file or folder"),
        (WINDOW_GGUF.read_bytes()[:99999], "cut short"),
        (b"hello", "not a GGUF"),
        ("org/repo", "Check your connection"),
    ],
    ids=["missing", "truncated", "wrong", "offline"],
)
def test_a_model_that_cannot_be_had_keeps_the_message_for_the_next(person, tmp_path, content, said):
    model = content if isinstance(content, str) else tmp_path / "m.gguf"
    if isinstance(content, bytes):
        model.write_bytes(content)
    window = person.launch(model)
    person.send("say otter")
    person.find("Message").insertPlainText("draft")
    person.wait(person.cards)
    assert [said in card for card in person.cards()] == [True]
    window.models.select(ModelChoice(str(WINDOW_GGUF)))
    assert (person.reply(), window.chat.composer.text, person.cards()) == ("otter", "draft", [])


@pytest.mark.slow
def test_a_killed_engine_keeps_the_text_and_can_be_retried(person, dummy):
    window = person.launch(dummy(step_s=0.01))
    person.send("say " + "x" * 100)
    person.wait(lambda: person.shown()[-1])
    psutil.Process(window.models.runner.process.pid).kill()
    assert person.reply().startswith("x")
    assert ["The engine stopped" in card for card in person.cards()] == [True]
    person.click("Try again")
    assert (person.reply(), person.cards()) == ("x" * 100, [])


def test_an_engine_that_died_while_idle_is_restarted(person, dummy):
    window = person.launch(dummy())
    person.ask("say a")
    psutil.Process(window.models.runner.process.pid).kill()
    person.wait(lambda: not window.models.ready)
    assert person.ask("say b") == "b"


@pytest.mark.slow
@pytest.mark.parametrize("behaviour", [{"abort_on_load": True}, {"abort_at": 2}])
def test_a_crash_is_not_repeated_at_the_next_start(person, dummy, behaviour):
    person.launch(dummy(**behaviour))
    person.send("say otter")
    person.wait(person.cards)
    assert "it crashed" in person.cards()[0]
    window = person.launch()
    assert (window.models.busy, person.shown()[0]) == (False, "say otter")
    assert any("stopped unexpectedly last time" in card for card in person.cards())


def test_a_failed_gpu_says_why_and_offers_a_retry(person, dummy):
    window = person.launch(dummy(gpu="fails"))
    assert person.ask("say otter") == "otter"
    assert "The driver is too old" in person.cards()[0]
    dummy(gpu="works")
    person.click("Retry the GPU")
    person.wait(lambda: window.models.ready)
    assert (window.header.engine.text(), person.cards()) == ("dummy · CUDA", [])


def test_a_broken_template_offers_another(person, dummy):
    person.launch(dummy(template="{% if %}"))
    assert person.ask("say otter") == "otter"
    with_chatml = person.saved()[-1].details.prompt_tokens
    person.choose("Choose a template", "plain")
    person.regenerate()
    assert (
        person.saved()[-1].details.prompt_tokens
        == len("User: say otter\n\nAssistant:")
        != with_chatml
    )


@pytest.mark.parametrize("earlier", [[], ["say a", "a"]])
def test_a_message_that_is_too_long_goes_back_to_the_composer(person, dummy, earlier):
    window = person.launch()
    window.models.select(ModelChoice(str(dummy())), LoadOptions(context=128))
    if earlier:
        person.ask(earlier[0])
    person.send("x" * 500)
    person.wait(person.cards)
    assert "holds 128" in person.cards()[0]
    assert (window.chat.composer.text, person.shown()) == ("x" * 500, earlier)
    assert len(window.chats.recent()) == bool(earlier)


def test_damage_is_named_and_hides_nothing_else(person, dummy):
    person.launch(dummy())
    person.ask("say a")
    person.ask("say b")
    person.quit()
    with closing(apsw.Connection(str(paths.database()))) as connection:
        connection.execute("UPDATE messages SET parts = 'oops' WHERE rowid = 2")
        connection.execute("UPDATE settings SET value = '?' WHERE key = 'window.geometry'")
    person.launch()
    assert person.ask("say c") == "c"
    assert person.shown() == ["say a", "oops", "say b", "b", "say c", "c"]
    assert ["damaged" in card for card in person.cards()] == [True, True]


def test_closing_mid_reply_keeps_it_and_leaves_no_process(person, dummy):
    window = person.launch(dummy(step_s=0.01))
    person.send("say " + "x" * 900)
    person.wait(lambda: len(person.shown()[-1]) > 5)
    engine = window.models.runner.process
    person.launch()
    assert (person.shown()[-1][:6], person.status()) == ("xxxxxx", "Stopped.")
    assert not psutil.pid_exists(engine.pid)


@pytest.mark.slow
def test_a_second_launch_raises_the_first_window_and_hands_over_its_file(person):
    window = person.start_app()
    window.showMinimized()
    instance = SingleInstance(paths.home())
    assert instance.claim(None)
    instance.launched_again.connect(person.windows.bring_forward)
    with start(WINDOW_GGUF.name, cwd=WINDOW_GGUF.parent) as second:
        person.wait(lambda: second.poll() is not None and window.models.ready)
    instance.release()
    assert (second.returncode, window.isMinimized()) == (0, False)
    assert window.models.runner.model.path == str(WINDOW_GGUF)
