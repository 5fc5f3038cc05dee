"""What the Models page says is true, and stays where it is."""

import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QLineEdit

from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.inference.estimator import Estimator
from desktop.inference.search_models import EncoderRunner
from desktop.models import catalogue, model
from desktop.models.model import Model, ModelChoice
from desktop.models.resolve import resolve
from tests.support.data import WINDOW_GGUF
from tests.support.pool import lease, model_at

DATA = WINDOW_GGUF.read_bytes()
STARTER = "unsloth/Qwen3.5-2B-GGUF"


@pytest.fixture(autouse=True)
def hub(hub, monkeypatch):
    monkeypatch.setattr(model, "is_apple_silicon", lambda: False)
    hub.repositories[STARTER] = {"q-Q4_K_M.gguf": DATA, "q-Q8_0.gguf": DATA + bytes(64)}
    return hub


@pytest.fixture
def starter(registry):
    return resolve(ModelChoice("qwen3.5-2b"), registry, lambda _: None, CancelToken())


@pytest.fixture
def verdicts(monkeypatch):
    """Estimates wait until this is set."""
    gate, estimate = threading.Event(), Estimator.estimate

    def held(*args):
        gate.wait()
        return estimate(*args)

    monkeypatch.setattr(Estimator, "estimate", held)
    yield gate
    gate.set()


def badges_by_heading(listed):
    found = {}
    for each in listed.rows:
        if each.choice:
            found[next(reversed(found))].append(each.badge)
        else:
            found[each.title] = []
    return found


def places(widget):
    controls = widget.findChildren(QAbstractButton) + widget.findChildren(QLineEdit)
    return {
        each: each.mapTo(widget, each.rect().center()).y() for each in controls if each.isVisible()
    }


def test_starters_are_sorted_by_their_verdicts_but_not_under_the_pointer(
    person, verdicts, monkeypatch
):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "8GB")
    person.launch().show_models()
    listed = person.find("Models to download")
    listed.setAttribute(Qt.WidgetAttribute.WA_UnderMouse)
    verdicts.set()
    person.wait(lambda: listed.rows[1].badge)
    assert (list(badges_by_heading(listed)), listed.choice) == (["Starter models"], None)
    listed.setAttribute(Qt.WidgetAttribute.WA_UnderMouse, False)
    listed.pointer_left.emit()
    shelves = badges_by_heading(listed)
    assert len(shelves["Recommended for this computer"]) == 1
    assert set(shelves.pop("Beyond this computer")) == {"Too large"}
    assert not any("Too large" in badges for badges in shelves.values())
    assert listed.choice == listed.rows[1].choice


def test_nothing_is_recommended_where_nothing_fits():
    entries = catalogue.entries()
    levels = {entry.name: "bad" for entry in entries}
    assert catalogue.shelves(levels, entries[0]) == {"Beyond this computer": entries}


@pytest.mark.parametrize("typed", ["qwen3.5 2b", STARTER])
def test_offline_a_model_that_is_here_is_shown_as_here(person, starter, monkeypatch, typed):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    window = person.launch()
    person.wait(lambda: window.manager.installed.models)
    window.show_models(typed)
    person.wait(lambda: person.sees("Memory at Q4_K_M"))
    assert (person.cards(), person.all("Download Q4_K_M")) == ([], [])
    assert person.all("Chat")


def test_a_guess_is_called_one(person, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    person.launch().show_models("gemma 4 12b")
    person.wait(lambda: person.sees("A rough guess"))
    assert not person.sees("With the context full")


@pytest.mark.parametrize("page", ["here", "on the hub"])
def test_a_late_verdict_moves_no_control(person, registry, verdicts, page):
    registry.link(WINDOW_GGUF)
    window = person.launch()
    window.resize(900, 600)
    window.show_installed() if page == "here" else window.show_models(STARTER)
    person.find("Context size")
    person.pause()
    detail = person.find("Model details")
    before = places(detail)
    verdicts.set()
    person.wait(lambda: person.sees("With the context full") and not person.sees("Estimating"))
    assert places(detail) == before


def test_a_context_that_is_tried_out_is_not_saved(person, registry):
    person.launch().show_models(STARTER)
    person.fill("Context size", "16k")
    person.wait(lambda: person.sees("Memory at Q4_K_M, 16k context"))
    assert registry.settings_for(f"{STARTER}:Q4_K_M").load.context is None


@pytest.mark.slow
def test_a_changed_context_leaves_the_model_loaded_until_the_next_message(person, starter):
    window = person.launch(starter.name)
    person.wait(lambda: window.models.ready)
    first = window.models.runner
    person.choose("Model", "load settings")
    automatic = f"Automatic ({first.info.context // 1024}k)"
    person.wait(lambda: person.find("Context size").placeholderText() == automatic)
    person.fill("Context size", "lots")
    assert person.sees("Use a size such as 16k")
    person.fill("Context size", "1k")
    person.wait(lambda: person.sees("1k context") and person.all("Reload now"))
    assert (len(person.all("Context size")), window.models.ready, first.alive) == (1, True, True)
    person.click("Back to the chat")
    assert person.ask("say otter") == "otter"
    assert (window.models.runner.info.context, first.alive) == (1024, False)


@pytest.mark.slow
def test_delete_asks_first_and_lets_a_reply_finish(person, starter, registry):
    window = person.launch(starter.name)
    person.wait(lambda: window.models.ready)
    runner = window.models.runner
    window.show_installed()
    with window.models.lease():
        person.click("Delete")
        assert person.sees("That frees 1.2 MB. It is writing a reply now")
        person.click("Cancel")
        assert (window.models.ready, len(window.manager.installed.models)) == (True, 1)
        person.click("Delete")
        person.click("Delete the model")
        assert (window.manager.installed.models, runner.alive) == ([], True)
    person.wait(lambda: not runner.alive)


@pytest.mark.slow
def test_every_loaded_model_is_shown_and_can_be_unloaded(person, dummy, minilm_gguf):
    window = person.launch(WINDOW_GGUF)
    person.wait(lambda: window.models.ready)
    pool, embedder = window.app.pool, Model("<b>mini", str(minilm_gguf), "llama.cpp")
    searching = pool.request(EncoderRunner, embedder, LoadOptions(), Priority.WINDOW)
    with searching, lease(pool, model_at(dummy(gpu="small")), priority=Priority.API) as program:
        person.choose("Model", "What is loaded")
        for text in (
            *("For the chat · idle", "For the API · replying", "For document search · working"),
            *("gemma3, on llama.cpp", "bert, on llama.cpp", "of 4 layers on the GPU", "<b>mini"),
            *(str(WINDOW_GGUF), "MB in RAM now, of", "3 models"),
        ):
            person.wait(lambda text=text: person.sees(text))
        person.click("Unload model")
        person.wait(lambda: person.sees("unloads when its reply has ended"))
        assert program.runner.alive
    person.wait(lambda: person.sees("2 models"))
    person.click("Unload everything")
    person.wait(lambda: person.sees("No model is loaded"))
    assert not window.models.runner.alive
