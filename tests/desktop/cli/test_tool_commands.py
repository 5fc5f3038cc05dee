"""`tools list`, `tools call` and `run --tool`."""

import json

import pytest

from backends.protocol.messages import Tool
from desktop.store.records import ReplyOptions
from desktop.tools.builtin.web.tool import WebTools
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import McpServerConfig
from tests.desktop.chat.test_service import calculator  # noqa: F401 (a fixture)
from tests.released.test_surface import terminal  # noqa: F401 (a fixture)
from tests.support.scripted_calls import calling


@pytest.fixture
def cli(terminal):  # noqa: F811
    return terminal


def test_a_server_may_have_any_built_in_name(cli, app):
    for name in ("python", "built in", "web"):
        servers.add(app.settings, name, McpServerConfig(("absent",)))
        servers.change(app.settings, name, tools=(Tool("python", "Theirs."),))
    listed = {each["name"]: each["server"] for each in cli.json("tools list")}
    ours = dict.fromkeys(["python", "sql", "chart", "web_search", "fetch_page"])
    theirs = {"python_python": "python", "built_in_python": "built in", "web_python": "web"}
    assert listed == ours | theirs
    assert "Theirs." in cli.call("tools", "list").out
    # A chat that chose the server's tool still has that one, by its old name, and is still asked.
    (tool,) = app.tools.bind([("python", "python")]).values()
    assert (tool.tool.name, tool.provider) == ("python", app.mcp)


def test_a_call_that_was_made_exits_with_0(cli, tmp_path, app):
    (table := tmp_path / "pets.csv").write_text("kind;kg\ncat;4,5\ndog;20\ncat;3,25\n")
    query = json.dumps({"query": "SELECT SUM(kg) AS kg FROM pets WHERE kind = 'cat'"})
    found = cli.json("tools call", "sql", "--arguments", query, "--attach", table)
    assert (found["text"], found["outcome"]) == ("kg\n7.75", "done")
    assert found["table"]["rows"] == [[7.75]] and not app.chats.blobs.files()
    assert cli.json("tools call", "python")["outcome"] == "failed"
    printed = cli.call("tools", "call", "python", "--arguments", '{"code": 7}')
    assert "must be some text" in printed.out and "Failed" in printed.err


def test_a_call_that_cannot_be_made_says_why(cli, dummy):
    assert "tools list" in cli.call("tools", "call", "absent", status=1).err
    assert "tools list" in cli.call("run", dummy(), "hi", "--tool", "absent", status=1).err
    for wrong in ("{", "[]", ""):
        assert "JSON object" in cli.call("tools", "call", "sql", "--arguments", wrong, status=2).err


@pytest.mark.slow
def test_the_flag_allows_a_tool_for_one_run_only(cli, app, dummy, calculator):  # noqa: F811
    model = dummy(script={"": calling("add", a=17, b=25), "42\n</tool_response>": "It is 42."})
    app.chats.create("sums", options=ReplyOptions(tools=(("", "chart"),)))
    assert cli.json("run", model, "Go", "--chat", "sums", "--tool", "add")["text"] == "It is 42."
    assert calculator() == 1 and app.mcp.needs_approval("calculator", "add")
    assert app.chats.require("sums").options.tools == (("", "chart"),)


def test_the_flag_does_not_allow_an_address_that_the_model_made_up(
    cli, dummy, closed_address, monkeypatch
):
    monkeypatch.setattr(WebTools, "needs_approval", lambda *_: True)  # as for a public address
    model = dummy(script={"": calling("fetch_page", url=closed_address), "not allow": "No."})
    printed = cli.call("run", model, "Go", "--tool", "fetch_page")
    assert "fetch_page: Denied" in printed.err and "Sent" not in printed.err


def test_config_chooses_the_search_provider(cli, closed_address):
    found = cli.json("config", "--searxng-address", f"{closed_address}/search")
    assert (found["web_search"], found["searxng_address"]) == ("searxng", closed_address)
    printed = cli.call("config", "--web-search", "brave", given="zebrafinch\n")
    assert "brave" in printed.out and "zebrafinch" not in printed.out + printed.err
    cli.call("config", "--web-search", "searxng", status=2)
    assert cli.json("config", "--web-search", "none")["web_search"] is None
