"""Access control, errors, and what happens when a client disconnects or the engine dies."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest

from desktop.api import exchange
from desktop.api.body import MAX_BODY_BYTES
from desktop.api.served_models import ServedModels
from tests.support import cli
from tests.support.api import said, serving, serving_here
from tests.support.cli import homespun, wait_until
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF

ENDLESS = {"reply": "word " * 700, "step_s": 0.02}


@pytest.fixture
def api(app, dummy):
    with serving_here(app, dummy()) as clients:
        yield clients


@pytest.fixture
def endless(app, dummy):
    with serving_here(app, dummy(**ENDLESS)) as clients:
        yield clients


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def send_without_reading(api, path, **fields):
    body = json.dumps({"messages": said("hi")} | fields).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    link = socket.create_connection(("127.0.0.1", api.server.port))
    link.sendall(head.encode() + body)
    return link


def test_requests_as_clients_really_send_them(api):
    parts = [{"type": "text", "text": "say otter"}]
    assert api.ask(parts, stop=None, tools=None, n=None, user="me", max_tokens=-1) == "otter"
    assert (
        api.ask("say otter", max_tokens=3) == api.ask("say otter", max_completion_tokens=3) == "ott"
    )
    body = b"\xef\xbb\xbf" + json.dumps({"messages": said("say hi")}).encode()
    as_curl = {"content-type": "application/x-www-form-urlencoded"}
    assert api.http.post("/v1/chat/completions", content=body, headers=as_curl).status_code == 200


def test_an_invalid_stream_gets_400_in_the_dialects_own_shape(api):
    for fields, reason in (
        ({"temperature": 9}, "temperature"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "narrator", "content": "x"}]}, "messages.0.role"),
        ({"messages": said([{"type": "input_audio"}])}, "input_audio"),
        ({"max_tokens": 0}, "token limit"),
        ({"logit_bias": {"99999": 1}}, "unknown token"),
    ):
        body = {"messages": said("hi"), "stream": True} | fields
        as_openai = api.http.post("/v1/chat/completions", json=body)
        as_anthropic = api.http.post("/v1/messages", json=body)
        assert (as_openai.status_code, as_anthropic.status_code) == (400, 400), fields
        assert set(as_openai.json()["error"]) == {"message", "type", "param", "code"}
        assert reason in as_openai.json()["error"]["message"]
        assert as_anthropic.json()["type"] == "error"
        assert as_anthropic.json()["error"]["type"] == "invalid_request_error"


def test_a_body_that_is_not_valid_json(api):
    for body, reason in (
        (b"[" * 100_000, "nested"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "nested"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (b'{"a": "\xff"}', "not valid JSON"),
        (b"", "not valid JSON"),
        (b"[]", "The body"),
    ):
        response = api.http.post("/v1/responses", content=body)
        assert response.status_code == 400, body[:80]
        assert reason in response.json()["error"]["message"]


def test_a_large_body_is_rejected_before_it_is_read(api):
    with socket.create_connection(("127.0.0.1", api.server.port)) as link:
        link.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\n")
        link.sendall(b"Content-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1))
        assert link.recv(1000).startswith(b"HTTP/1.1 413")
    unannounced = iter([b" " * 1_000_000] * 33)
    assert api.http.post("/v1/messages", content=unannounced).status_code == 413


def test_a_web_page_cannot_reach_it_unless_it_is_allowed(app, dummy):
    allowed = "http://localhost:3000"
    with serving_here(app, dummy(), origins=(allowed,)) as api:
        for headers in (
            {"Host": "rebound.example"},
            {"Host": "127.0.0.1.example:80"},
            {"Origin": "https://site.example"},
            {"Origin": "http://localhost:3001"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            response = api.chat("hi", headers)
            assert (response.status_code, "access-control-allow-origin" in response.headers) == (
                403,
                False,
            )
        assert api.chat("hi", {"Host": "[::1]:1"}).status_code == 200
        assert api.chat("hi", {"Origin": allowed}).headers["access-control-allow-origin"] == allowed
        preflight = {"Origin": allowed, "Access-Control-Request-Method": "POST"}
        assert api.http.options("/v1/messages", headers=preflight).status_code == 200


def test_a_key_is_checked(app, dummy):
    with serving_here(app, dummy(), key="sesame") as api:
        wrong = ({}, {"Authorization": "Bearer sesam"}, {"x-api-key": "sésame".encode()})
        assert [api.chat("hi", headers).status_code for headers in wrong] == [401] * 3
        right = ({"Authorization": "bearer sesame"}, {"x-api-key": "sesame"})
        assert [api.chat("hi", headers).status_code for headers in right] == [200] * 2
        assert [api.http.get(path).status_code for path in ("/health", "/v1/models")] == [200, 401]


@pytest.mark.slow
def test_serve_needs_a_free_port_and_beyond_loopback_a_key(api):
    assert "another program" in homespun("serve", "--port", api.server.port, status=1).stderr
    assert "needs a key" in homespun("serve", "--host", "0.0.0.0", status=2).stderr
    assert "key is empty" in homespun("serve", "--port", 0, "--key", "", status=2).stderr


def test_a_request_never_downloads_or_names_a_path(api, hub):
    for name in ("org/repo", "qwen3.5-4b", str(HYBRID_GGUF), "../x", "\0"):
        response = api.chat("hi", model=name)
        assert (response.status_code, response.json()["error"]["code"]) == (404, "model_not_found")
    assert hub.requests == []


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "count"), [("4GB", 2), ("300MB", 1)])
def test_installed_models_stay_loaded_together_or_take_turns(registry, monkeypatch, limit, count):
    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", limit)
    names = [registry.link(path)[0].name for path in (HYBRID_GGUF, WINDOW_GGUF)]
    with serving() as api, ThreadPoolExecutor(6) as pool:
        assert sorted(model.id for model in api.openai.models.list()) == sorted(names)
        server = psutil.Process(api.process.pid)
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        responses = pool.map(lambda n: api.chat(f"say {n}23", model=names[n % 2]).json(), range(6))
        for n, response in enumerate(responses):
            assert (response["model"], response["choices"][0]["message"]["content"]) == (
                names[n % 2],
                f"{n}23",
            )
        engines = server.children()
        assert len(engines) == count
    wait_until(lambda: all(map(has_exited, engines)))


@pytest.mark.slow
def test_serve_unloads_an_idle_model_and_loads_it_again(dummy, monkeypatch):
    hasty = "import desktop.app as a, desktop.__main__ as m; a.MINUTE_S = 0.001; m.main()"
    monkeypatch.setattr(cli, "COMMAND", [sys.executable, "-P", "-c", hasty])
    with serving("--model", dummy()) as api:
        server = psutil.Process(api.process.pid)
        wait_until(lambda: not server.children())
        assert api.ask("say otter") == "otter"


def test_a_full_queue_gets_429_and_clients_that_disconnect_are_cancelled(endless):
    with contextlib.ExitStack() as streams:
        for _ in range(exchange.MAX_PENDING // 16):
            assert streams.enter_context(endless.stream("hi", n=16)).status_code == 200
        full = endless.chat("hi")
        assert (full.status_code, full.headers["retry-after"]) == (429, "1")
    wait_until(lambda: endless.server._state.pending == 0)
    with send_without_reading(endless, "/v1/messages"):
        wait_until(lambda: endless.server._state.pending == 1)
    wait_until(lambda: endless.server._state.pending == 0)
    wait_until(lambda: len(endless.access_log) == 6)
    assert [entry.status for entry in endless.access_log] == [429] + [exchange.CLIENT_CLOSED] * 5
    assert endless.ask("hi", max_tokens=4) == "word"


def test_a_killed_engine_fails_running_requests_and_retries_queued_ones(endless):
    def begin(**options):
        create = endless.openai.chat.completions.create
        return create(model="dummy", messages=said("hi"), stream=True, **options)

    running = begin(n=4)
    decoding = set()
    while len(decoding) < 4:  # every slot is taken, so the next request is queued
        decoding |= {choice.index for choice in next(running).choices if choice.delta.content}
    waiting = begin(max_tokens=4)
    psutil.Process(endless.runner.process.pid).kill()
    with pytest.raises(openai.APIError, match="The engine stopped"):
        list(running)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in waiting) == "word"


@pytest.mark.parametrize(
    ("path", "last_event"),
    [
        ("/v1/chat/completions", 'data: {"error":'),
        ("/v1/messages", "event: error\n"),
        ("/v1/responses", "event: response.failed\n"),
    ],
    ids=["chat", "messages", "responses"],
)
def test_switching_off_ends_a_stream_with_its_dialects_error_event(endless, path, last_event):
    body = {"messages": said("hi"), "input": "hi", "stream": True}
    with endless.http.stream("POST", path, json=body) as stream:
        endless.server.close()
        last = stream.read().decode().split("\n\n")[-2]
    assert last.startswith(last_event)
    assert "switched off" in last


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_before_the_response_starts_cancels_the_request(api, monkeypatch, stream):
    monkeypatch.setattr(ServedModels, "find", lambda _, name, cancel: cancel.sleep(600))
    with send_without_reading(api, "/v1/chat/completions", stream=stream):
        wait_until(lambda: api.server._state.pending == 1)
    wait_until(lambda: api.server._state.pending == 0 and api.access_log)
    assert [entry.status for entry in api.access_log] == [exchange.CLIENT_CLOSED]


@pytest.mark.parametrize("stream", [False, True])
def test_the_access_log_has_one_entry_for_each_request(api, stream):
    api.chat("say otter", stream=stream, max_tokens=3)
    wait_until(lambda: api.access_log)
    api.chat("otter " * 5000, stream=stream)
    wait_until(lambda: len(api.access_log) == 2)
    served, failed = api.access_log
    assert (served.status, served.model, served.tokens, served.problem) == (200, "dummy", 3, "")
    assert (failed.status, failed.model, failed.route) == (400, "dummy", "/v1/chat/completions")


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(registry, tmp_path):
    settings = tmp_path / "schemathesis.toml"
    settings.write_text('[parameters]\n"body.model" = "default"\n')
    registry.link(HYBRID_GGUF)
    flags = ("--model", HYBRID_GGUF, "--context", 256, "--threads", 1)
    with serving(*flags, stderr=subprocess.DEVNULL) as api:
        arguments = ["--config-file", settings, "run", f"{api.address}/openapi.json"]
        arguments += ["--checks=not_a_server_error", "--max-examples=15", "--seed=1"]
        arguments += ["--phases=fuzzing", "--suppress-health-check=all", "--no-color"]
        arguments += ["--request-timeout=120"]  # 16 full contexts take long on a busy computer
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"]
        done = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 100
