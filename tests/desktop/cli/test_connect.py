"""`homespun connect`, with a small program of our own in each agent's place."""

import json
import os
import signal
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from msgspec.structs import replace

from desktop.api.access import ACCESS, Access
from desktop.api.settings import FALLBACK_MODEL
from desktop.cli import connect
from desktop.store import cache_folders
from tests.released.test_surface import terminal  # noqa: F401 (a fixture)
from tests.support import cli
from tests.support.api import serving_here
from tests.support.data import WINDOW_GGUF

_AGENT = """
import json, os, signal, sys, urllib.request
if sys.argv[-1] == "wait":
    signal.signal(signal.SIGINT, lambda *_: print("stopped a reply", flush=True))
    print("ready", flush=True)
    while True:
        signal.pause()
if "--config" in sys.argv:
    sys.exit(print(json.dumps([sys.argv[2], open(sys.argv[2]).read()])))
given = os.environ
messages = [{"role": "user", "content": "say otter"}]
body = {"model": "claude-opus-4-1", "max_tokens": 9, "messages": messages}
request = urllib.request.Request(
    given["ANTHROPIC_BASE_URL"] + "/v1/messages",
    json.dumps(body).encode(),
    {"Authorization": "Bearer " + given["ANTHROPIC_AUTH_TOKEN"]},
)
reply = json.load(urllib.request.urlopen(request))["content"][0]["text"]
print(json.dumps({"reply": reply, "arguments": sys.argv[1:], **given}))
sys.exit(7)
"""
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="the agent is a script")


@pytest.fixture
def call(terminal, app, closed_address, monkeypatch):  # noqa: F811
    """Never near the usual port, where a developer's own server may be."""
    port = int(closed_address.rpartition(":")[2])
    monkeypatch.setattr(connect, "DEFAULT_PORT", port)
    app.settings.set(ACCESS, Access(port=port))
    return terminal.call


@pytest.fixture
def agents(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("claude", "cn"):
        (folder / name).write_text(f"#!{sys.executable}\n{_AGENT}")
        (folder / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def test_it_lists_the_apps_and_refuses_wrong_usage(call, monkeypatch, tmp_path):
    names = [each["name"] for each in json.loads(call("connect", "--json").out)]
    assert names == ["claude", "codex", "opencode", "continue", "open-webui"]
    assert "Claude Code" in call("connect").out
    for arguments in (
        ["cursor"],
        ["--launch"],
        ["open-webui", "--launch"],
        ["codex", "--launch", "--json"],
        ["codex", "exec"],
        ["continue", "--format", "sh"],
        ["codex"],  # there is no model
    ):
        assert call("connect", *arguments, status=2).out == ""
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "npm install -g @openai/codex" in call("connect", "codex", "--launch", status=1).err


@pytest.mark.slow
def test_it_asks_the_running_server_with_the_windows_key_or_a_given_one(call, app, dummy):
    with serving_here(app, dummy(), key="lamp") as api:
        port = api.server.port
        assert "needs its key" in call("connect", "codex", "--port", port, status=1).err
        printed = call("connect", "codex", "--port", port, "--key", "lamp", "--json")
        found = json.loads(printed.out)
        assert (found["address"], found["model"], found["context"]) == (api.address, "dummy", 4096)
        assert found["warning"] in printed.err and "too small for Codex" in printed.err

        app.settings.set(ACCESS, Access(port=port, key="lamp"))
        api.access_log.clear()
        printed = call("connect", "claude", "--format", "settings")
        assert json.loads(printed.out)["env"]["ANTHROPIC_AUTH_TOKEN"] == "lamp"
        assert api.access_log == []
        assert "`homespun add`" in call("connect", "codex", "--model", WINDOW_GGUF, status=1).err


def test_another_program_on_the_port_is_not_given_the_key(call):
    class Stranger(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_error(401)

    seen = []
    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        said = call("connect", "codex", "--port", server.server_port, "--key", "lamp", status=1).err
    assert "does not answer as Homespun" in said and seen == [None]


@pytest.mark.slow
def test_with_no_server_it_plans_the_context_and_its_remedy_works(call, dummy):
    model = dummy(context=131072)
    printed = call("connect", "claude", "--model", model, "--context", 8192)
    assert "Nothing serves port" in printed.err and "--context 65536" in printed.err
    assert "`homespun settings" not in printed.err
    assert "homespun settings" in call("connect", "claude", "--model", model).err
    call("settings", model, "--context=65536")
    found = json.loads(call("connect", "claude", "--model", model, "--json").out)
    assert (found["context"], found["warning"]) == (65536, None)
    assert "trained on 4k" in call("connect", "claude", "--model", dummy("short")).err


@pytest.mark.slow
def test_claude_codes_recipe_chooses_a_fallback_once(call, app):
    name = app.registry.link(WINDOW_GGUF)[0].name
    call("connect", "codex")
    assert app.settings.get(FALLBACK_MODEL) == ""
    assert "now answers to names" in call("connect", "claude").err
    assert app.settings.get(FALLBACK_MODEL) == name
    call("config", "--fallback-model", "")
    call("connect", "claude")
    assert app.settings.get(FALLBACK_MODEL) == ""


@on_posix
@pytest.mark.slow
def test_it_serves_with_enough_context_while_the_agent_runs(
    agents, dummy, free_port, monkeypatch, closed_address, tmp_path
):
    monkeypatch.setenv("HOMESPUN_PASSPHRASE", "secret")
    monkeypatch.setenv("http_proxy", closed_address)
    flags = "--port", free_port, "--model", dummy(context=131072), "--launch"
    done = cli.homespun("connect", "claude", *flags, "--", "-p", "--help", status=7)
    seen = json.loads(done.stdout)
    assert (seen["reply"], seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]) == ("otter", "65536")
    assert seen["arguments"][-2:] == ["-p", "--help"] and "HOMESPUN_PASSPHRASE" not in seen
    assert seen["ANTHROPIC_AUTH_TOKEN"].startswith("hs-") and "too small" not in done.stderr
    assert not (tmp_path / "user").exists()


@on_posix
@pytest.mark.slow
def test_ctrl_c_is_the_agents_and_being_ended_ends_it_too(agents, app, dummy):
    with serving_here(app, dummy(), key="lamp") as api:
        flags = "--port", api.server.port, "--key", "lamp", "--launch"
        path, text = json.loads(cli.homespun("connect", "continue", *flags).stdout)
        assert api.address in text and "lamp" not in text and not Path(path).exists()

        with cli.start("connect", "claude", *flags, "wait", start_new_session=True) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                os.killpg(process.pid, signal.SIGINT)
                assert process.stdout.readline() == b"stopped a reply\n"
            finally:
                process.terminate()
            assert process.wait(30) == 128 + signal.SIGTERM


def test_config_changes_what_the_api_does_for_its_clients(call, app):
    def config(*flags):
        values = json.loads(call("config", *flags, "--json").out)
        return [
            values[k] for k in ("as_ollama", "fallback_model", "save_prefixes", "prefixes_size")
        ]

    def save_a_prefix():
        Path(cache_folders.prefix_cache(1, None).folder, "a").write_bytes(b"12345")

    model, before = app.registry.link(WINDOW_GGUF)[0], app.settings.get(ACCESS)
    save_a_prefix()
    assert config() == [False, None, True, 5]
    changed = config("--as-ollama", "--fallback-model", model.title, "--clear-prefixes")
    assert changed == [True, model.name, True, 0]
    assert app.settings.get(ACCESS) == replace(before, as_ollama=True)
    save_a_prefix()
    assert config("--no-save-prefixes", "--fallback-model", "default") == [
        True,
        "default",
        False,
        0,
    ]
    assert "`homespun models`" in call("config", "--fallback-model", "absent", status=1).err
