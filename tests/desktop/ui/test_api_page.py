"""The window's API, and its page."""

import itertools
import json
import shlex
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest
from PySide6.QtWidgets import QApplication

from desktop.api import server
from desktop.api.access import ACCESS, Access
from desktop.inference.chat_runner import ChatRunner
from desktop.models.model import ModelChoice
from desktop.store import cache_folders
from tests.support.api import Clients
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF


@pytest.fixture
def served(person):
    """Calls the window's API from another thread, while the window goes on."""

    def start(model):
        window = person.launch(model)
        person.wait(lambda: window.models.ready)
        assert window.api.server is None
        window.api.set_access(Access(port=0))
        person.click("Local API")
        person.click("Serve")
        person.wait(lambda: person.sees("Serving at"))
        clients.append(Clients(window.api.server.address))
        return window, clients[0]

    def call(work, *arguments, **options):
        future = pool.submit(work, *arguments, **options)
        person.wait(future.done)
        return future.result()

    clients = []
    with ThreadPoolExecutor() as pool:
        start.call, start.pool = call, pool
        yield start
    clients[0].close()


@pytest.mark.slow
def test_the_api_shares_the_windows_model_and_shows_its_requests(person, served):
    window, api = served(HYBRID_GGUF)
    process = window.models.runner.process
    assert served.call(api.ask, "say otter") == "otter"
    assert (window.models.runner.process, process.alive) == (process, True)
    person.wait(lambda: person.sees("tok/s") and person.sees("/v1/chat/completions"))
    for kind in ("OpenAI", "Anthropic"):
        person.choose("Example", kind)
        printed = []
        served.call(exec, person.find("Example request").toPlainText(), {"print": printed.append})
        assert printed[0]

    window.models.unload()
    assert served.call(api.ask, "say lamp") == "lamp"
    person.wait(lambda: window.models.ready)
    port = window.api.server.port
    person.click("Serve")
    person.settle()
    with socket.socket() as link:
        assert link.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.slow
def test_a_program_and_the_window_answer_at_once_with_two_models(person, served, dummy):
    window, api = served(dummy(reply="word " * 700, step_s=0.02))
    person.click("Back to the chat")
    with api.stream("go on") as stream:
        lines = stream.iter_lines()
        served.call(next, lines)
        window.models.select(ModelChoice(str(WINDOW_GGUF)))
        window.sampling.change(sampling={"temperature": 0})
        assert person.ask("say otter") == "otter"
        loaded = window.app.pool.loaded(ChatRunner)
        assert len(loaded) == 2 and window.app.pool.idle.is_busy
        later = served.call(lambda: list(itertools.islice(lines, 40)))
        assert len(later) == 40 and "error" not in "".join(later)
    person.choose("Model", "Unload everything (2 models)")
    person.wait(lambda: not any(runner.alive for runner in loaded))


@pytest.mark.slow
def test_where_one_model_fits_the_idle_one_is_evicted_and_no_reply_fails(
    person, served, registry, dummy, monkeypatch
):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "2GB")
    window, api = served(dummy(weight_bytes=1_700_000_000, step_s=0.01))
    first, other = window.models.runner, registry.link(WINDOW_GGUF)[0].name
    person.click("Back to the chat")
    person.send("say " + "x" * 150)
    person.wait(lambda: person.shown()[-1])
    asked = served.pool.submit(api.ask, "say stone", model=other)
    assert person.reply() == "x" * 150
    person.wait(asked.done)
    assert (asked.result(), first.alive) == ("stone", False)
    person.wait(lambda: person.sees("Unloaded"))
    (second,) = window.app.pool.loaded(ChatRunner)
    assert (person.ask("say otter"), second.alive) == ("otter", False)


@pytest.mark.slow
def test_a_model_that_a_program_loaded_is_unloaded_when_it_is_removed(person, served, registry):
    other = registry.link(WINDOW_GGUF)[0]
    window, api = served(HYBRID_GGUF)
    assert served.call(api.ask, "say stone", model=other.name) == "stone"
    window.show_installed(other.choice)
    person.wait(lambda: person.all("Unload"))
    person.click("Remove from list")
    assert window.app.pool.loaded(ChatRunner) == [window.models.runner]


def test_a_port_that_is_taken_is_reported_at_the_next_start(person):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        window = person.launch()
        window.api.set_access(Access(port=taken.getsockname()[1]))
        window.api.switch(True)
        person.launch()
        person.wait(lambda: any("another program has it" in card for card in person.cards()))


@pytest.mark.slow
def test_the_api_never_starts_without_its_key(person, keychain, home):
    def status(key=""):
        person.wait(lambda: window.worker.idle and window.api.server)
        with httpx2.Client(headers={"x-api-key": key}, verify=False) as client:
            return client.get(f"{window.api.server.address}/v1/models").status_code

    def refuses(reason):
        person.wait(lambda: any(reason in card for card in person.cards()))
        return window.api.server is None

    window = person.launch()
    window.api.set_access(Access(port=0, key="otter-lamp"))
    person.wait(lambda: window.api.key)
    window.api.switch(True)
    assert (status(), status("otter-lamp")) == (401, 200)
    assert not any(b"otter" in path.read_bytes() for path in home.rglob("*") if path.is_file())

    keychain.state, uses = "prompting", keychain.uses
    window = person.launch()
    person.wait(lambda: keychain.uses > uses)
    person.click("Local API")
    keychain.state = "locked"
    assert refuses("keychain is locked")
    keychain.state = "open"
    person.click("Try again")
    assert (status(), status("otter-lamp")) == (401, 200)

    window.settings.set(ACCESS, Access(port=0))  # as when the row is damaged, and reset
    window.api.apply()
    assert refuses("not stored here")
    person.click("Port, key and who may connect")
    person.click("New key")
    assert (status(), status(window.api.key)) == (401, 200)
    key = window.api.key
    person.click("Remove the key")
    assert status() == 200 and key not in keychain.text


def test_a_key_that_is_still_in_its_row_is_used(person):
    window = person.launch()
    window.settings.set(ACCESS, Access(port=0, key="otter"))
    person.click("Local API")
    person.wait(lambda: "Bearer otter" in person.find("Example request").toPlainText())


@pytest.mark.slow
def test_an_agent_is_connected_in_one_step_and_given_the_context_that_it_needs(
    person, served, dummy
):
    def shown():
        return person.find("Set-up for Claude Code").toPlainText()

    window, api = served(dummy(context=131072))
    person.click("Claude Code")
    person.wait(lambda: any("32k is too small for Claude Code" in card for card in person.cards()))
    assert shlex.split(shown().replace("\\\n", ""))[-3:] == [
        "--launch",
        "--model",
        window.models.model.name,
    ]
    person.click("Use 64k")
    person.wait(lambda: not person.cards())
    person.choose("Form of the set-up", "Its settings")
    person.click("Copy the set-up")
    assert QApplication.clipboard().text() == shown() and person.sees(
        "now answers to unknown names"
    )
    given = json.loads(shown())["env"]
    assert given["ANTHROPIC_BASE_URL"] == api.address
    for name in (given["ANTHROPIC_MODEL"], "claude-haiku-4-5"):
        assert served.call(api.ask, "say otter", model=name) == "otter"
    (runner,) = window.app.pool.loaded(ChatRunner)
    assert runner.info.context == int(given["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]) == 65536


@pytest.mark.slow
def test_the_page_shows_who_uses_what_and_an_engine_that_died(person, served, dummy):
    window, api = served(dummy("<b>model", trims=True))
    person.click("Codex")
    person.wait(lambda: any("trained on 4k" in card for card in person.cards()))
    assert not person.all("Use 32k")
    for _ in range(2):
        served.call(api.ask, "say " + "otter " * 20, headers={"user-agent": "codex_exec/1"})
    person.wait(lambda: person.sees("Codex · <b>model") and person.sees("99% cached"))
    person.wait(
        lambda: person.sees("For the chat and Codex") and person.sees("4k tokens of context")
    )
    psutil.Process(window.models.runner.pid).kill()
    person.wait(lambda: person.sees("It starts again with the next request"))


@pytest.mark.slow
def test_ollamas_port_unknown_names_and_saved_prompts_are_set_on_the_page(
    person, served, dummy, monkeypatch
):
    saved = Path(cache_folders.root(), cache_folders.PREFIXES, "a")
    saved.parent.mkdir(parents=True)
    saved.write_bytes(bytes(5000))
    window, api = served(dummy())
    person.click("Ollama's apps, model names and saved prompts")
    assert served.call(api.chat, "say otter", model="gpt-5").status_code == 404
    person.choose("Model for unknown names", "The chat's model")
    assert served.call(api.ask, "say otter", model="gpt-5") == "otter"

    person.wait(lambda: person.sees("They use 5 kB now"))
    person.click("Clear the saved prompts")
    person.wait(lambda: person.sees("None is saved now"))
    saved.parent.mkdir(exist_ok=True)
    saved.touch()
    person.choose("Save repeated prompts", "Off")
    person.wait(lambda: not saved.exists())
    assert window.api.served().prefix_cache() is None

    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "OLLAMA_PORT", port := taken.getsockname()[1])
        person.choose("Serve Ollama's port too", "On")
        person.wait(lambda: any(str(port) in card for card in person.cards()))
        assert person.sees("Serving at")
    person.click("Try again")
    person.wait(lambda: person.sees(f"Ollama's apps find it at http://127.0.0.1:{port}"))


def test_with_no_model_the_page_says_what_to_do(person):
    person.launch()
    person.click("Local API")
    person.click("OpenCode")
    person.wait(lambda: any("no model here yet" in card for card in person.cards()))
    assert not person.find("Copy the set-up").isEnabled()
