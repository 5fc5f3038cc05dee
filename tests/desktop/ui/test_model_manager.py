import shutil
from pathlib import Path

import psutil
import pytest

from desktop import app as app_module
from desktop.inference import pool
from desktop.models import disk, download_queue
from desktop.models.hub import transfer
from desktop.models.model import ModelChoice
from desktop.ui.models import manager, progress_strip
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF
from tests.support.other_apps import ollama_model, put

DATA = WINDOW_GGUF.read_bytes()


@pytest.fixture
def hub(hub):
    for name in "abcd":
        hub.repositories[f"org/otter-{name}"] = {f"{name}-F16.gguf": DATA, "README.md": b"*Hi* <b>"}
    return hub


def titles(model_list):
    return [each.title for each in model_list.rows if each.choice]


def names(registry):
    return [model.name for model in registry.models()]


def states(window):
    return [each.state for each in window.manager.downloads.queue]


@pytest.mark.slow
def test_search_read_download_and_chat_while_the_old_model_goes_on(person, hub, dummy):
    window = person.launch(dummy())
    person.click("Models")
    person.fill("Search Hugging Face", "otter")
    page = window.models_page
    person.click("More results")
    person.wait(lambda: titles(page.discover.list) == [f"otter-{name}" for name in "abcd"])
    page.discover.list.setCurrentRow(2)
    person.wait(lambda: page.remote_detail.overview.name == "org/otter-b" and person.sees("tok/s"))
    assert person.find("Model card").toPlainText() == "Hi"
    before = page.remote_detail.memory.parts.text()
    person.choose("Usual context sizes", "2k")
    person.wait(lambda: page.remote_detail.memory.parts.text() != before)

    hub.stall_at = 600_000
    person.click("Download F16")
    person.wait(hub.stalled.is_set)
    person.click("Back to the chat")
    assert (person.ask("say meanwhile"), person.sees("1 downloading")) == (
        "meanwhile",
        True,
    )
    hub.resume.set()
    person.click("Chat with it")
    assert (person.ask("say lamp"), person.saved()[-1].details.model) == ("lamp", "org/otter-b:F16")


def test_with_search_down_the_catalogue_and_pasted_ids_still_work(person, hub):
    hub.search_is_down = True
    window = person.launch()
    person.click("Models")
    person.fill("Search Hugging Face", "qwen3.5")
    person.wait(lambda: person.sees("search is not available"))
    assert len(titles(window.models_page.discover.list)) == 3
    person.fill("Search Hugging Face", "org/otter-a")
    person.click("Download F16")
    assert person.ask("say otter") == "otter"


def test_a_model_that_the_engine_cannot_run_cannot_be_downloaded(person, hub):
    hub.repositories["org/future"] = {"m-F16.gguf": DATA.replace(b"gemma3", b"gemma9")}
    person.launch().show_models("org/future")
    person.wait(lambda: any("(gemma9)" in card for card in person.cards()))
    assert not person.find("Download F16").isEnabled()


@pytest.mark.slow
def test_the_queue_pauses_moves_on_and_survives_a_restart(person, hub, dummy, registry):
    hub.stall_at = 600_000
    window = person.launch(dummy())
    for name in "ab":
        window.manager.download(ModelChoice(f"org/otter-{name}"))
    person.wait(lambda: "600 kB of" in person.download_row().figures.text())
    assert states(window) == ["running", "queued"]
    person.all("Pause")[0].click()
    person.wait(lambda: "600 kB of" in person.download_row(1).figures.text())
    person.quit()

    hub.stall_at, hub.sent = None, {}
    window = person.launch()
    person.wait(lambda: states(window) == ["paused"])
    assert person.download_row().figures.text() == "Paused · 600 kB of 1.2 MB"
    person.click("Resume")
    person.wait(lambda: not states(window))
    assert hub.sent == dict.fromkeys(["a-F16.gguf", "b-F16.gguf"], len(DATA) - 600_000)
    assert names(registry)[:2] == ["org/otter-a:F16", "org/otter-b:F16"]


def test_cancel_can_be_undone_and_then_leaves_nothing_behind(person, hub, registry, monkeypatch):
    hub.stall_at = 600_000
    window = person.launch("org/otter-a")
    person.wait(lambda: "600 kB of" in person.download_row().figures.text())
    person.click("Cancel download")
    person.click("Undo cancelling")
    person.wait(lambda: states(window) == ["running"] and window.models.awaited)
    monkeypatch.setattr(progress_strip, "UNDO_MS", 0)
    person.click("Cancel download")
    person.wait(lambda: not states(window))
    person.settle()
    assert (registry.library.folders(), window.progress.isVisible(), person.cards()) == (
        [],
        False,
        [],
    )
    assert person.launch().models.choice is None


@pytest.mark.slow
def test_a_download_waits_out_a_lost_network_by_itself(person, hub, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS_S", ())
    monkeypatch.setattr(download_queue, "RETRY_S", 0.01)
    hub.drop_after = 500_000
    person.launch("org/otter-a")
    assert (person.ask("say otter"), hub.sent) == ("otter", {"a-F16.gguf": len(DATA)})


def test_a_full_disk_pauses_with_the_room_needed_and_the_app_still_starts(person, hub, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(disk, "_RESERVE", 10**15)
        window = person.launch("org/otter-a")
        person.wait(person.cards)
        assert (states(window), "GB more" in person.cards()[0]) == (["paused"], True)
        assert states(person.launch()) == ["paused"]
    assert person.ask("say otter") == "otter"


@pytest.mark.slow
def test_delete_can_be_undone_and_is_not_offered_for_another_apps_model(
    person, hub, registry, monkeypatch
):
    blob = ollama_model(Path.home() / ".ollama/models", "registry.ollama.ai/library/tiny/1b", DATA)
    window = person.launch("org/otter-a")
    person.wait(lambda: window.models.ready)
    window.show_installed()
    listed = window.models_page.local.list
    person.click("Delete")
    person.click("Delete the model")
    assert (titles(listed), window.models.choice, person.all("Delete")) == (["tiny:1b"], None, [])
    person.click("Undo")
    assert titles(listed) == ["otter-a", "tiny:1b"]
    person.wait(lambda: window.models.ready)
    monkeypatch.setattr(manager, "UNDO_MS", 0)
    person.click("Delete")
    person.click("Delete the model")
    person.wait(lambda: names(registry) == ["ollama/tiny:1b"])
    person.click("Chat")
    assert (person.ask("say otter"), window.models.runner.model.path) == ("otter", str(blob))


@pytest.mark.slow
def test_load_settings_are_kept_for_their_model_and_used(person):
    window = person.launch(WINDOW_GGUF)
    person.settle()
    person.choose("Model", "load settings")
    person.fill("Threads", "0")
    assert person.sees("from 1 to 512")
    person.fill("Threads", "1")
    person.fill("Context size", "300")
    person.choose("Cache type", "8 bits")
    person.click("Back to the chat")
    assert person.ask("say otter") == "otter"
    assert window.models.runner.options.cache_type == "q8_0"
    window = person.launch(HYBRID_GGUF)
    person.settle()
    assert window.models.runner.info.context != 300
    person.choose("Model", "tiny-window")
    person.settle()
    assert (window.models.runner.info.context, window.models.runner.info.threads) == (300, 1)


def test_a_model_that_is_not_yet_listed_is_shown_once_it_is(person):
    window = person.launch(WINDOW_GGUF)
    person.wait(lambda: window.manager.installed.models)
    person.settle()
    window.manager.registry.link(HYBRID_GGUF)
    window.show_installed(ModelChoice(str(HYBRID_GGUF)))
    person.settle()
    assert window.models_page.local.list.choice == ModelChoice(str(HYBRID_GGUF))


@pytest.mark.slow
def test_an_idle_model_is_unloaded_and_comes_back_as_one_types(person, dummy, monkeypatch):
    monkeypatch.setattr(app_module, "MINUTE_S", 0.005)
    monkeypatch.setattr(pool, "SWEEP_INTERVAL_S", 0.02)
    window = person.launch(dummy(step_s=0.005))
    assert person.ask("say " + "x" * 100) == "x" * 100  # longer than the idle time
    person.wait(lambda: person.sees("Unloaded"))
    person.wait(lambda: not psutil.pid_exists(window.models.runner.process.pid))
    person.click("Settings")
    person.settle()  # until the page has been laid out
    person.choose("Unload an idle model after", "Never")
    person.click("Back to the chat")
    person.qtbot.keyClicks(person.find("Message"), "s")
    person.wait(lambda: window.models.ready)


def test_a_dropped_file_is_opened_and_a_dropped_folder_is_listed(person, tmp_path):
    window = person.launch()
    person.drop(put(tmp_path / "notes.gguf", "hello"))
    person.wait(person.cards)
    assert "notes.gguf is not a GGUF model" in person.cards()[0]
    person.drop(WINDOW_GGUF)
    person.wait(lambda: window.models.ready)
    put(tmp_path / "many/bad.gguf", DATA[:40])
    shutil.copy(HYBRID_GGUF, tmp_path / "many")
    person.drop(tmp_path / "many")
    listed = person.find("Models on this computer")
    person.wait(
        lambda: [each.badge for each in listed.rows if each.choice] == ["Loaded", "Damaged", ""]
    )


@pytest.mark.slow
def test_the_folder_is_moved_under_a_loaded_model(person, hub, tmp_path):
    window = person.launch("org/otter-a")
    person.wait(lambda: window.models.ready)
    person.click("Settings")
    window.settings_page.models.move_to(tmp_path / "big disk")
    person.wait(lambda: person.sees("big disk"))
    person.click("Back to the chat")
    hub.repositories.clear()
    assert person.ask("say otter") == "otter"
    assert Path(window.models.runner.model.path).is_relative_to(tmp_path / "big disk")
