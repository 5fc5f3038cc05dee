"""Servers of every age and transport, and those that break the rules."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse, StreamingResponse

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Progress
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Tool
from desktop.common import log
from desktop.store.records import ReplyOptions
from desktop.tools.mcp import config, connection, servers, transports
from desktop.tools.mcp.crash_line import crash_line
from desktop.tools.mcp.results import text_of
from desktop.tools.mcp.servers import McpServerConfig, OAuthClient
from tests.support.cli import start, wait_until
from tests.support.mcp_site import plain_server


class Gate:
    """Holds the plain server up until it is opened."""

    def __init__(self, path):
        self.path, self.name = path, str(path)

    def wait_until_reached(self):
        wait_until(self.path.with_suffix(".begun").exists)

    def open(self):
        self.path.touch()


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


@pytest.fixture
def gate(tmp_path, pool):
    yield (made := Gate(tmp_path / "gate"))
    made.open()


def test_a_server_that_dies_of_the_discover_probe_connects(user):
    probe = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "server/discover"})
    died = subprocess.run(plain_server().command, input=probe, text=True, capture_output=True)
    assert (died.returncode, died.stdout) == (1, "")
    user.add(plain_server())
    assert user.call().isdigit()


def test_a_server_that_refuses_the_old_handshake_connects(user, site):
    def only_modern(scope):
        if dict(scope["headers"]).get(b"mcp-protocol-version", b"") < b"2026":
            error = {"code": -32022, "message": "Unsupported protocol version"}
            return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
        return None

    (modern := site()).intercept = only_modern
    user.add(McpServerConfig(url=modern.url))
    assert user.sum() == "3"
    assert user.mcp.offers("it", CancelToken()).offers


def test_replies_share_a_server_that_is_starting_even_if_the_first_stops(
    user, gate, pool, monkeypatch
):
    monkeypatch.setattr(connection, "CHECK_S", 0.05)
    user.add(plain_server(gate=gate.name))
    stopped = pool.submit(user.call, cancel=(cancel := CancelToken()))
    gate.wait_until_reached()
    calls = [pool.submit(user.call) for _ in range(2)]
    cancel.cancel()
    assert stopped.exception()
    time.sleep(0.2)
    gate.open()
    first, second = (call.result() for call in calls)
    assert first == second and first.isdigit()


@pytest.mark.slow
def test_progress_resets_the_limit_of_a_call_and_of_one_that_is_queued(
    user, gate, pool, monkeypatch
):
    monkeypatch.setattr(connection, "CHECK_S", 0.05)
    monkeypatch.setattr(connection, "CALL_S", 1)
    user.add(plain_server())
    working = pool.submit(user.call, gate=gate.name)
    gate.wait_until_reached()
    queued = pool.submit(user.call)
    wait_until(lambda: len(user.events) > 13 or working.done())  # which come every 0.1 s at most
    gate.open()
    assert working.result() == queued.result() and queued.result().isdigit()
    assert set(user.events) == {Progress("tool", 400, 1000, note="<b>Carrying")}


def test_a_call_that_times_out_leaves_the_server_to_another(user, gate, pool, monkeypatch):
    user.add(plain_server())
    working = pool.submit(user.call, gate=gate.name, quiet=True)
    gate.wait_until_reached()
    with monkeypatch.context() as patch:
        patch.setattr(connection, "CALL_S", 0.1)
        assert "did not answer within 0.1 s" in user.call()
    gate.open()
    assert working.result().isdigit()
    assert user.call() != working.result()  # and only then is it started afresh


@pytest.mark.parametrize(
    ("done", "total", "shown"),
    [
        (7, 2, (1000, 1000, "")),
        (1234, None, (0, 0, "1,234 done")),
        (1e308, 1e-9, (0, 0, "1e+308 done")),
    ],
)
def test_odd_progress(done, total, shown):
    progress = connection._progress(done, total, "")
    assert (progress.done, progress.total, progress.note) == shown


def test_a_result_that_misses_its_schema_or_the_rules_is_passed_on(user):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tools = [
        {"name": "add", "inputSchema": {"type": "object"}, "outputSchema": schema},
        {"name": "loose", "inputSchema": {}, "outputSchema": {"type": "array"}},
    ]
    user.add(plain_server(tools_list={"tools": tools}))
    process, words = user.call(), [{"type": "text", "text": "many"}]
    for result, text in (
        ({"content": words}, "many"),
        ({"content": words, "structuredContent": {"n": "many"}}, "many"),
        ({"content": words, "structuredContent": [1]}, "many"),
        ({"structuredContent": {"m": 1}}, '{"m":1}'),
        ({"content": [*words, {"type": "video"}]}, "many\n[video, left out]"),
    ):
        assert user.call(result=result) == text
    assert (user.call(), len(user.server.tools)) == (process, 2)


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (
            {"type": "resource_link", "uri": "a://b", "name": "Bee", "description": "It hums."},
            "[Link to Bee: a://b] It hums.",
        ),
        ({"type": "resource", "resource": {"uri": "a://b", "text": "Hi"}}, "[Resource a://b]\nHi"),
        (
            {"type": "resource", "resource": {"uri": "a:", "blob": "SGk=", "mimeType": "text/csv"}},
            "[Resource a:]\nHi",
        ),
        (
            {"type": "resource", "resource": {"uri": "a:", "blob": "", "mimeType": "image/png"}},
            "[Resource a:, image/png, left out]",
        ),
    ],
)
def test_resources_in_a_result(block, text):
    assert text_of({"content": [block]}) == text


_KEYS = st.sampled_from(["type", "text", "uri", "resource", "blob", "mimeType"])
_LEAVES = st.sampled_from(["text", "resource", "resource_link", "text/plain", "é", 1, None])


@given(st.recursive(_LEAVES, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner)))
def test_any_content_becomes_text_after_the_words_before_it(block):
    assert text_of({"content": [{"type": "text", "text": "Hi"}, block]}).startswith("Hi")


def test_a_tool_that_requires_tasks_is_not_offered_and_endless_pages_end(user):
    pages = [
        {
            "tools": [{"name": need, "inputSchema": {}, "execution": {"taskSupport": need}}],
            "nextCursor": cursor,
        }
        for need, cursor in (("optional", "1"), ("required", "2"), ("forbidden", "2"))
    ]
    user.add(plain_server(tools_list=pages))
    user.mcp.refresh("it", CancelToken())
    assert [tool.name for tool in user.server.tools] == ["optional", "forbidden"]


@pytest.mark.parametrize(
    ("printed", "line"),
    [
        (
            "/a/s.js:1\nthrow e\n^\n\nError: Cannot find module 'zod'\nRequire stack:\n- /a/s.js\n"
            "    at load (node:internal/x:1:2)\n    at node:main:2:3 {\n  code: 'X'\n}\n"
            "\nNode.js v20.1.0",
            "Error: Cannot find module 'zod'",
        ),
        (
            "\x1b[31mTypeError [ERR_X]: no path\x1b[0m\n    at f (s.js:1:2)\n\nNode.js v22.1.0",
            "TypeError [ERR_X]: no path",
        ),
        (
            "s.js:1\nthrow 'no key'\n^\nno key\n(Use `node --trace-uncaught ...` to show)\n"
            "\nNode.js v20.1.0",
            "no key",
        ),
        (
            'Traceback (most recent call last):\n  File "s.py", line 1\n    f()\n'
            "pydantic.ValidationError: 1 error for Settings\nkey\n  Field required",
            "pydantic.ValidationError: 1 error for Settings",
        ),
        (
            "  | ExceptionGroup: in a TaskGroup\n  +-+--- 1 ---\n"
            "    | Traceback (most recent call last):\n"
            "    |   File \"s.py\", line 1\n    | KeyError: 'KEY'\n    +------",
            "KeyError: 'KEY'",
        ),
        (
            "panic: no token\n\ngoroutine 1 [running]:\nmain.main()\n"
            "\t/a/m.go:5 +0x1\nexit status 2",
            "panic: no token",
        ),
        (
            "thread 'main' panicked at m.rs:2:5:\nno token\nnote: run with `RUST_BACKTRACE=1`",
            "no token",
        ),
        (
            'Exception in thread "main" java.io.IOException: outer\n\tat A.b(A.java:1)\n'
            "Caused by: java.net.BindException: in use\n\tat A.c(A.java:2)\n\t... 1 more",
            "Caused by: java.net.BindException: in use",
        ),
        (
            "npm error code E404\nnpm error 404 Not Found\nnpm error A complete log is in /a",
            "npm error 404 Not Found",
        ),
        ("docker: no such image.\nSee 'docker run --help'.", "docker: no such image."),
        ("Error: retrying\n    at f (s.js:1:2)\nThe disk is full", "The disk is full"),
        ("Error: retrying\nThe disk is full", "The disk is full"),
        ("", ""),
    ],
    ids=range(13),
)
def test_a_crash_is_told_by_its_own_line(printed, line):
    assert crash_line(printed) == line


def test_a_crash_with_a_long_stack(user):
    stack = "Error: no key\\n" + "    at f (server.js:1:2)\\n" * 200 + "\\nNode.js v20.1.0"
    user.add(McpServerConfig((sys.executable, "-c", f"raise SystemExit('{stack}')")))
    assert "it stopped (Error: no key)." in user.call()


@pytest.mark.parametrize(("path", "kind"), [("/sse", ""), ("/events", "sse"), ("/events", "")])
def test_the_sse_transport(user, site, path, kind):
    entry = {"type": kind, "url": (old := site(path)).url, "headers": {"X-Mine": "otter"}}
    user.add(config.from_json(json.dumps({"it": entry}))["it"])
    assert (user.sum(), user.sum()) == ("3", "3")
    assert {headers["x-mine"] for *_, headers in old.requests} == {"otter"}


def test_a_newer_server_that_is_called_sse(user, site, monkeypatch):
    async def silence():
        yield ": hello\n\n"
        await anyio.sleep_forever()

    def opens_a_stream(scope):
        return scope["method"] == "GET" and StreamingResponse(
            silence(), 200, None, "text/event-stream"
        )

    monkeypatch.setattr(transports, "SSE_GUESS_S", 0.1)
    (newer := site()).intercept = opens_a_stream
    user.add(McpServerConfig(url=newer.url, sse=True))
    assert user.sum() == "3"
    user.add(McpServerConfig(url=f"{newer.origin}/wrong"))
    newer.intercept = lambda _: None
    assert "Check its address" in user.sum()


def test_variables_in_an_address_are_filled_in_and_never_shown(
    user, site, home, monkeypatch, closed_address
):
    monkeypatch.setenv("BASE", (server := site()).origin)
    monkeypatch.setenv("WORD", "otter+lamp&x")
    url = "${BASE}/${PLACE:-mcp}?word=${WORD}"
    user.add(config.from_form("it", url, ""))
    assert user.sum() == "3"
    assert server.requests[0][:2] == ("/mcp", b"word=otter%2Blamp%26x")
    said = user.call("complain", about="otter+lamp&x or otter%2Blamp%26x")
    assert said.count("${secret:WORD}") == 2
    for base in (closed_address, f"{server.origin}/wrong", "otter"):
        monkeypatch.setenv("BASE", base)
        user.restart()
        with pytest.raises(HomespunError) as caught:
            user.mcp.refresh("it", CancelToken())
        said += repr(caught.value.failure)
    said += log.recent() + repr(user.server)
    assert "otter" not in said and "127.0.0.1" not in said
    monkeypatch.delenv("WORD")
    assert "needs the variable WORD, which is not set" in user.sum()


@pytest.mark.parametrize(
    ("given", "client"),
    [
        ({"oauth": False}, OAuthClient()),
        ({"auth": {"CLIENT_ID": "a", "CLIENT_SECRET": "b"}}, OAuthClient("a", "b")),
        (
            {"oauth": {"clientId": "a", "callbackPort": 8080, "scopes": ["x", "y"]}},
            OAuthClient("a", "", "http://localhost:8080/callback", "x y"),
        ),
    ],
)
def test_oauth_clients_as_other_apps_spell_them(given, client):
    pasted = json.dumps({"it": {"url": "https://x.example/mcp"} | given})
    assert config.from_json(pasted)["it"].oauth == client


@pytest.mark.slow
def test_the_terminal_shows_a_calls_progress(user, app, dummy, gate):
    user.add(plain_server(calls=gate.name))
    servers.change(app.settings, "it", tools=(Tool("add"),), always=("add",))
    app.chats.create("sums", options=ReplyOptions(tools=(("it", "add"),)))
    model = dummy(reply='<tool_call>{"name": "add", "arguments": {}}</tool_call>')
    with start("run", model, "go", "--chat", "sums") as run:
        shown = next((line for line in run.stderr if line.startswith(b"Running")), b"")
        run.kill()
        gate.open()
    assert shown.decode().strip() == "Running 40% · <b>Carrying"
