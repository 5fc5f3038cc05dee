"""Who gets in, what is refused, and what happens when a client or the engine goes."""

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
from desktop.api.middleware import LARGEST_BODY
from tests.support.api import said, serving, serving_here
from tests.support.cli import homespun, wait_until
from tests.support.data import HYBRID_GGUF, WINDOW_GGUF

ENDLESS = {"reply": "word " * 700, "step_s": 0.02}


@pytest.fixture
def api(registry, dummy):
    with serving_here(registry, dummy()) as clients:
        yield clients


@pytest.fixture
def slow(registry, dummy):
    with serving_here(registry, dummy(**ENDLESS)) as clients:
        yield clients


def test_requests_as_clients_really_send_them(api):
    parts = [{"type": "text", "text": "say otter"}]
    assert api.ask(parts, stop=None, tools=None, n=None, user="me", max_tokens=-1) == "otter"
    assert (
        api.ask("say otter", max_tokens=3) == api.ask("say otter", max_completion_tokens=3) == "ott"
    )
    body = b"\xef\xbb\xbf" + json.dumps({"messages": said("say hi")}).encode()
    as_curl = {"content-type": "application/x-www-form-urlencoded"}
    assert api.http.post("/v1/chat/completions", content=body, headers=as_curl).status_code == 200


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"temperature": 9}, "temperature"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "narrator", "content": "x"}]}, "messages.0.role"),
        ({"messages": said([{"type": "input_audio"}])}, "input_audio"),
        ({"max_tokens": 0}, "token limit"),
        ({"logit_bias": {"99999": 1}}, "unknown token"),
    ],
)
def test_an_invalid_stream_gets_400_in_the_dialects_own_shape(api, fields, reason):
    body = {"messages": said("hi"), "stream": True} | fields
    ours, theirs = (
        api.http.post(path, json=body) for path in ("/v1/chat/completions", "/v1/messages")
    )
    assert (ours.status_code, theirs.status_code) == (400, 400)
    assert set(ours.json()["error"]) == {"message", "type", "param", "code"}
    assert (theirs.json()["type"], theirs.json()["error"]["type"]) == (
        "error",
        "invalid_request_error",
    )
    assert reason in ours.json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"[" * 100_000, "nested"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "nested"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (rb'{"messages": [{"role": "user", "content": "\ud83d"}]}', "not valid JSON"),
        (b'{"a": "\xff"}', "not valid JSON"),
        (b"", "not valid JSON"),
        (b"[]", "The body"),
    ],
    ids=range(7),
)
def test_a_body_that_is_not_sound_json(api, body, reason):
    answer = api.http.post("/v1/responses", content=body)
    assert (answer.status_code, reason in answer.json()["error"]["message"]) == (400, True)


def test_a_large_body_is_refused_before_it_is_read(api):
    with socket.create_connection(("127.0.0.1", api.server.port)) as link:
        link.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\n")
        link.sendall(b"Content-Length: %d\r\n\r\n" % (LARGEST_BODY + 1))
        assert link.recv(1000).startswith(b"HTTP/1.1 413")
    unannounced = iter([b" " * 1_000_000] * 33)
    assert api.http.post("/v1/messages", content=unannounced).status_code == 413


def test_a_web_page_cannot_reach_it_unless_it_is_allowed(registry, dummy):
    friend = "http://localhost:3000"
    with serving_here(registry, dummy(), origins=(friend,)) as api:
        for headers in (
            {"Host": "rebound.example"},
            {"Host": "127.0.0.1.example:80"},
            {"Origin": "https://site.example"},
            {"Origin": "http://localhost:3001"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            answer = api.chat("hi", headers)
            assert (answer.status_code, "access-control-allow-origin" in answer.headers) == (
                403,
                False,
            )
        assert api.chat("hi", {"Host": "[::1]:1"}).status_code == 200
        assert api.chat("hi", {"Origin": friend}).headers["access-control-allow-origin"] == friend
        asking = {"Origin": friend, "Access-Control-Request-Method": "POST"}
        assert api.http.options("/v1/messages", headers=asking).status_code == 200


def test_a_key_is_checked_and_is_needed_beyond_loopback(registry, dummy):
    with serving_here(registry, dummy(), key="sesame") as api:
        wrong = ({}, {"Authorization": "Bearer sesam"}, {"x-api-key": "sésame".encode()})
        assert [api.chat("hi", headers).status_code for headers in wrong] == [401] * 3
        right = ({"Authorization": "bearer sesame"}, {"x-api-key": "sesame"})
        assert [api.chat("hi", headers).status_code for headers in right] == [200] * 2
        assert [api.http.get(path).status_code for path in ("/health", "/v1/models")] == [200, 401]
        assert "another program" in homespun("serve", "--port", api.server.port, status=1).stderr
    assert "needs a key" in homespun("serve", "--host", "0.0.0.0", status=2).stderr


def test_a_request_never_downloads_or_names_a_path(api, hub):
    for name in ("org/repo", "qwen3.5-4b", str(HYBRID_GGUF), "../x", "\0"):
        answer = api.chat("hi", model=name)
        assert (answer.status_code, answer.json()["error"]["code"]) == (404, "model_not_found")
    assert hub.requests == []


def test_installed_models_load_on_demand_and_take_turns(registry):
    names = [registry.link(path)[0].name for path in (HYBRID_GGUF, WINDOW_GGUF)]
    with serving() as api, ThreadPoolExecutor(6) as pool:
        assert sorted(model.id for model in api.openai.models.list()) == sorted(names)
        server = psutil.Process(api.process.pid)
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        answers = pool.map(lambda n: api.chat(f"say {n}23", model=names[n % 2]).json(), range(6))
        for n, answer in enumerate(answers):
            assert (answer["model"], answer["choices"][0]["message"]["content"]) == (
                names[n % 2],
                f"{n}23",
            )
        (engine,) = server.children()
    wait_until(lambda: not engine.is_running() or engine.status() == psutil.STATUS_ZOMBIE)


def test_a_full_queue_refuses_at_once_and_clients_that_leave_are_cancelled(slow):
    with contextlib.ExitStack() as streams:
        for _ in range(exchange.MOST_WAITING // 16):
            assert streams.enter_context(slow.stream("hi", n=16)).status_code == 200
        full = slow.chat("hi")
        assert (full.status_code, full.headers["retry-after"]) == (429, "1")
    body = json.dumps({"messages": said("hi")}).encode()
    wait_until(lambda: slow.server._desk._waiting == 0)
    with socket.create_connection(("127.0.0.1", slow.server.port)) as link:
        head = b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        link.sendall(head % len(body) + body)
        wait_until(lambda: slow.server._desk._waiting == 1)
    wait_until(lambda: slow.server._desk._waiting == 0)
    assert [visit.status for visit in slow.visits] == [429] + [exchange.CLIENT_LEFT] * 5
    assert slow.ask("hi", max_tokens=4) == "word"


def test_a_killed_engine_fails_running_replies_and_waiting_ones_never_know(slow):
    def begin(**options):
        create = slow.openai.chat.completions.create
        return create(model="dummy", messages=said("hi"), stream=True, **options)

    running = begin(n=4)
    next(chunk for chunk in running if chunk.choices[0].delta.content)
    waiting = begin(max_tokens=4)
    psutil.Process(slow.host._process.pid).kill()
    with pytest.raises(openai.APIError, match="The engine stopped"):
        list(running)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in waiting) == "word"


def test_switching_off_ends_a_stream_with_the_reason(slow):
    with slow.stream("hi") as stream:
        slow.server.close()
        assert "switched off" in stream.read().decode()


def test_schemathesis_finds_no_server_error(registry, tmp_path):
    settings = tmp_path / "schemathesis.toml"
    settings.write_text('[parameters]\n"body.model" = "default"\n')
    registry.link(HYBRID_GGUF)
    with serving("--model", HYBRID_GGUF, "--context", 256, stderr=subprocess.DEVNULL) as api:
        arguments = ["--config-file", settings, "run", f"{api.address}/openapi.json"]
        arguments += ["--checks=not_a_server_error", "--max-examples=15", "--seed=1"]
        arguments += ["--phases=fuzzing", "--suppress-health-check=all", "--no-color"]
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"]
        done = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 100
