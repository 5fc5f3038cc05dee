import contextlib
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import CallPart, Tool
from desktop.common.schema_input import read_schema
from desktop.store import secrets
from desktop.tools import wording
from desktop.tools.mcp import config, connection, connections, servers
from desktop.tools.mcp.provider import McpProvider
from desktop.tools.mcp.servers import SERVERS, McpServerConfig
from desktop.tools.provider import LONGEST_RESULT, ToolContext
from desktop.tools.registry import BoundTool, ToolRegistry
from tests.support.cli import wait_until
from tests.support.data import MCP_SERVER

FILES = McpServerConfig(("npx", "-y", "https://x.example//a", "8"), {"DEBUG": "true"})
ENTRY = '{"command": "npx", "args": ["-y", "https://x.example//a", 8], "env": {"DEBUG": true}}'


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"files": ENTRY}}',
        '\ufeff{ // mine\r\n"mcpServers": {/* one */ "files": ENTRY,},}',
        '```json\n{"mcp": {"servers": {"files": ENTRY}}, "theme": "dark"}\n```',
        '"mcpServers": {"files": ENTRY}',
        '"files": ENTRY, // from the middle',
        '{"files": ENTRY, "old": {"command": "x", "disabled": true}}',
    ],
)
def test_servers_as_people_paste_them(text):
    assert config.from_json(text.replace("ENTRY", ENTRY)) == {"files": FILES}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "not valid JSON"),
        ('{"a": {\n"command": }}', "on line 2"),
        ("{“a”: 1}", "straight quotes"),
        (r'{"a": {"command": "C:\Users\new.exe"}}', "written twice"),
        (r'{"a": {"command": "C:\tools\run.exe"}}', "written twice"),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "given twice"),
        ('{"command": "x", "env": {}}', "named servers"),
        ('{"a": {"command": "x", "args": "-y"}}', "args"),
        ('{"a": {"args": []}}', "command or an address"),
        ('{"a": {"url": "file:///x"}}', "web address"),
        ('{"a": {"url": "http://x.example", "oauth": {"callbackPort": "x"}}}', "redirect"),
        ('{"a": {"command": "x", "env": {"K": "${input:key}"}}}', "real value"),
        ("[" * 50_000, "nested"),
        (" " * 200_000, "characters long"),
    ],
    ids=range(14),
)
def test_what_cannot_be_read_is_refused_with_the_reason(text, reason):
    with pytest.raises(HomespunError, match=reason):
        config.from_json(text)


@pytest.mark.skipif(sys.platform == "win32", reason="its quoting is another")
@given(st.lists(st.text("a \\\"'#$é"), max_size=4))
def test_the_form_gives_back_the_command_that_it_shows(arguments):
    server_config = McpServerConfig(("run", *arguments), {"KEY": "a=b: c"})
    assert config.from_form("x", *config.as_form(server_config)) == server_config


def test_schemas_as_people_give_them():
    plain = '{"type":"string"}'
    assert read_schema('{"type": "string", /* note */}') == plain
    assert read_schema('{"json_schema": {"name": "x", "schema": {"type": "string"}}}') == plain
    for wrong in ('{"name": "Ada"}', "[]", r'{"type": "string", "pattern": "\d"}'):
        with pytest.raises(HomespunError):
            read_schema(wrong)


def test_tools_of_the_same_name_are_told_apart_and_approval_is_not_inherited(registry):
    stored = registry.settings
    for name in ("a b", "c"):
        servers.add(stored, name, FILES)
        servers.change(stored, name, tools=(Tool("add"),), always=("add",))
    assert list(ToolRegistry(McpProvider(stored)).bind([("c", "add"), ("gone", "add")])) == ["add"]
    assert list(ToolRegistry(McpProvider(stored)).bind([("c", "add"), ("a b", "add")])) == [
        "a_b_add",
        "c_add",
    ]
    servers.add(stored, "c", McpServerConfig(("other",)))
    assert [server.always for server in stored.get(SERVERS).values()] == [("add",), ()]


def test_characters_that_hide_are_shown():
    assert r"é\u202e" in wording.arguments(CallPart("1", "rm", {"path": "é\u202e"}))


@pytest.fixture
def add(registry):
    def call(a, server_config=None):
        servers.add(registry.settings, "calculator", server_config or McpServerConfig(MCP_SERVER))
        tool = BoundTool(provider, "calculator", "add", Tool("add"))
        result = tool.run(CallPart("1", "add", {"a": a, "b": 1}), ToolContext(None), CancelToken())
        return result.outcome, result.text

    with contextlib.closing(McpProvider(registry.settings)) as provider:
        yield call


@pytest.mark.slow
def test_a_server_that_errs_floods_dies_or_hangs_gives_a_message_and_comes_back(add, monkeypatch):
    assert add(88)[0] == "failed"
    _, flood = add(99)
    assert flood == "9" * LONGEST_RESULT + "\n[Cut here: 980,000 more characters were left out.]"
    outcome, text = add(66)
    assert (outcome, "calculator stopped (The abacus broke)" in text) == ("failed", True)
    with monkeypatch.context() as patch:
        patch.setattr(connection, "CALL_S", 0.3)
        assert "did not answer within 0.3 s" in add(77)[1]
    assert add(1) == ("done", "2")


def test_servers_that_never_start(add, monkeypatch, closed_address):
    assert "no-such-program was not found" in add(1, McpServerConfig(("no-such-program",)))[1]
    assert "cannot be reached" in add(1, McpServerConfig(url=closed_address))[1]
    monkeypatch.setattr(connection, "START_S", 0.3)
    assert (
        "did not answer"
        in add(1, McpServerConfig((sys.executable, "-c", "import sys; sys.stdin.read()")))[1]
    )


@pytest.mark.slow
def test_streamable_http_also_after_the_server_restarts(add):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as link:
            return link.connect_ex(("127.0.0.1", port)) == 0

    for number in (1, 2):
        with subprocess.Popen([*MCP_SERVER, str(port)]) as server:
            try:
                wait_until(is_up)
                server_config = McpServerConfig(url=f"http://127.0.0.1:{port}/mcp")
                assert add(number, server_config) == ("done", str(number + 1))
            finally:
                server.kill()


@pytest.fixture
def hanging_call(tmp_path):
    """A call that the server has begun and never ends, and that server's process."""
    record, cancel = tmp_path / "record", CancelToken()
    with ThreadPoolExecutor() as pool, contextlib.closing(connections.Connections()) as mcp:
        launch = McpServerConfig(MCP_SERVER, {"RECORD": str(record)})
        mcp.add = partial(mcp.call, "calculator", launch, "add")
        call = pool.submit(mcp.add, {"a": 77, "b": 1}, cancel)
        wait_until(lambda: record.exists() and record.read_text().endswith("\n"))
        yield mcp, call, cancel, psutil.Process(int(record.read_text().split()[2]))


@pytest.mark.slow
def test_a_cancelled_call_leaves_its_server_running(hanging_call):
    mcp, call, cancel, server = hanging_call
    cancel.cancel()
    assert isinstance(call.exception(), Cancelled)
    assert mcp.add({"a": 1, "b": 1}, CancelToken())[0][:2] == ("2", False)
    assert server.is_running()


@pytest.mark.slow
def test_disconnecting_ends_a_call_and_its_server(hanging_call):
    mcp, call, _, server = hanging_call
    mcp.disconnect("calculator")
    assert "calculator was closed" in str(call.exception())
    wait_until(lambda: not server.is_running())


@pytest.mark.slow
def test_closing_ends_a_call_and_its_server(hanging_call):
    mcp, call, _, server = hanging_call
    mcp.close()
    assert isinstance(call.exception(), Cancelled)
    wait_until(lambda: not server.is_running())


@pytest.mark.slow
def test_connections_that_are_never_closed_do_not_block_the_exit():
    script = f"""
from backends.protocol.cancel import CancelToken
from desktop.tools.mcp.connections import Connections, McpServerConfig
mcp = Connections()
print(len(mcp.tools("calculator", McpServerConfig({MCP_SERVER!r}), CancelToken())))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"


def with_key(key="otter-lamp", program="no-such-program"):
    return McpServerConfig((program, "--token", key), {"DEBUG": "true", "API_KEY": key})


def test_a_servers_keys_stay_out_of_its_row_and_go_with_it(registry, keychain, home):
    def launch():
        return servers.with_keys("a", stored.get(SERVERS)["a"].launch)

    stored = registry.settings
    servers.add(stored, "a", with_key())
    servers.set_always(stored, "a", "add", True)
    assert not any(b"otter" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert servers.add(stored, "a", with_key()) is None
    undo = servers.add(stored, "a", with_key("stone"))
    assert (launch(), stored.get(SERVERS)["a"].always) == (with_key("stone"), ())
    assert "otter" not in keychain.text
    undo()
    assert (launch(), stored.get(SERVERS)["a"].always) == (with_key(), ("add",))
    undo = servers.remove(stored, "a")
    assert keychain.text == ""
    undo()
    assert launch() == with_key()


def test_a_server_whose_keys_are_elsewhere_names_them_and_is_not_started(registry, keychain):
    def result():
        tool = BoundTool(provider, "a", "add", Tool("add"))
        return tool.run(
            CallPart("1", "add", {}), ToolContext(None, longest_result=1000), CancelToken()
        ).text

    servers.add(registry.settings, "a", with_key())
    launch = registry.settings.get(SERVERS)["a"].launch
    with contextlib.closing(McpProvider(registry.settings)) as provider:
        keychain.state = "locked"
        assert "keychain is locked" in result()
        keychain.state = "open"
        secrets.remove(launch.secret)
        assert "not stored here: token, API_KEY. Edit it" in result()
    with pytest.raises(HomespunError, match="real value"):
        config.from_form("a", *config.as_form(launch))


def test_a_server_gets_its_keys_and_its_failure_does_not_quote_them(add, keychain):
    script = "import os, sys; sys.exit(sys.argv[2] + ' is ' + os.getenv('API_KEY')[::-1])"
    command = (sys.executable, "-c", script, "--token", "otter-lamp")
    _, text = add(1, McpServerConfig(command, {"API_KEY": "enots"}))
    assert "stopped (${secret:token} is stone)" in text
