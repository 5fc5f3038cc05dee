"""What has been released keeps working. Later releases may add to it, and never drop anything.

With RECORD_SURFACE set to a file, these tests add what they find to it. Do that for a release.
"""

import io
import json
import os
import re
import sys
from pathlib import Path

import click
import pytest
from PySide6.QtWidgets import QWidget

import desktop
from desktop.__main__ import main
from desktop.cli.main import homespun as root_command
from tests.desktop.ui.conftest import person  # noqa: F401 (a fixture)
from tests.released.stored import RELEASED, declared_settings, recorded, settings_in
from tests.support.api import serving
from tests.support.cli import homespun_json, start
from tests.support.computers import WorkerProcess
from tests.support.data import WINDOW_GGUF
from tests.support.hub import TOKEN


def assert_kept(section, found):
    """`found` gives a set of facts for each name, such as the flags of each command."""
    if target := os.environ.get("RECORD_SURFACE"):
        record = json.loads(Path(target).read_bytes())
        known = record.setdefault(section, {})
        known |= {name: sorted({*facts, *known.get(name, ())}) for name, facts in found.items()}
        Path(target).write_bytes(json.dumps(record, indent=1, sort_keys=True).encode() + b"\n")
    released = recorded("surface")[section]
    assert released.keys() - found.keys() == set()
    dropped = {name: set(facts) - set(found[name]) for name, facts in released.items()}
    assert {name: facts for name, facts in dropped.items() if facts} == {}


def keys_of(value, above=""):
    """Every key at any depth, as in `versions[].memory.total`."""
    if isinstance(value, list):
        return {key for each in value for key in keys_of(each, f"{above}[]")}
    keys = set()
    for key, each in value.items() if isinstance(value, dict) else ():
        path = f"{above}.{key}" if above else key
        keys |= {path, *keys_of(each, path)}
    return keys


class Terminal:
    """Calls `main` in this process, since a new one for each command would be slow."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.keys = {}

    def call(self, *arguments, given="", status=0):
        self._monkeypatch.setattr(sys, "argv", ["homespun", *map(str, arguments)])
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        printed = self._capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    def json(self, command, *arguments, **options):
        value = json.loads(self.call(*command.split(), *arguments, "--json", **options).out)
        self.keys.setdefault(command, set()).update(keys_of(value))
        return value


@pytest.fixture
def terminal(monkeypatch, capsys):
    return Terminal(monkeypatch, capsys)


def usage_of(command):
    """Positions count for arguments, and spellings for flags; their names in Python do not."""
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        is_argument = parameter in arguments
        spellings = [*parameter.opts, *parameter.secondary_opts]
        for name in [f"argument {arguments.index(parameter) + 1}"] if is_argument else spellings:
            yield name if getattr(parameter, "is_flag", False) else f"{name} VALUE"
            yield from (f"{name} {each}" for each in getattr(parameter.type, "choices", ()))
            if parameter.multiple or parameter.nargs == -1:
                yield f"{name} (repeatable)"
            if is_argument and not parameter.required:
                yield f"{name} (optional)"


def commands_under(command, name):
    yield name, set(usage_of(command))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from commands_under(command.get_command(context, each), f"{name} {each}")


def test_commands_flags_and_arguments():
    assert_kept("commands", dict(commands_under(root_command, "homespun")))


def test_the_version_help_and_exit_statuses(terminal):
    assert re.match(r"\d+\.\d+\.\d+", desktop.__version__)
    assert desktop.__version__ in terminal.call("--version").out
    assert terminal.call("-h").out == terminal.call("--help").out != ""
    assert terminal.call("chats", "export", "absent", status=1).out == ""
    assert terminal.call("run", "--absent", status=2).out == ""


def test_flags_can_be_spelt_with_underscores(terminal):
    assert terminal.json("config", "--unload_after", 5)["unload_after"] == 5


def test_json_of_the_chat_commands(terminal):
    terminal.json("chats import", RELEASED / "export.json")
    terminal.json("chats list")
    terminal.json("chats search", "cafe")
    terminal.json("chats export", "Tools")
    for command in ("edit", "rm", "undelete"):
        terminal.json(f"chats {command}", "Tools")
    terminal.json("chats empty-bin")
    backup, *_ = terminal.json("chats backups", "--now")
    terminal.json("chats restore", backup["path"])
    assert_kept("json: chats", terminal.keys)


@pytest.mark.slow
def test_json_of_the_model_commands(terminal, hub, home, calibrated):
    hub.repositories["org/tiny"] = {"a-F16.gguf": WINDOW_GGUF.read_bytes()}
    (unfinished := home / "models/org/other/F16").mkdir(parents=True)
    (unfinished / "a-F16.gguf.part").touch()
    terminal.json("search", "tiny")
    for command in ("info", "pull", "settings"):
        terminal.json(command, "org/tiny")
    for command in ("models", "models --catalogue", "recommend", "downloads", "config"):
        terminal.json(command)
    terminal.json("rm", "org/tiny")
    terminal.json("add", WINDOW_GGUF)
    terminal.json("login", given=TOKEN)
    assert_kept("json: models", terminal.keys)


@pytest.mark.slow
def test_json_of_the_commands_that_start_an_engine(terminal, tmp_path):
    (long := tmp_path / "long.txt").write_text("The otter is in the river.\n\n" * 300)
    terminal.json("run", WINDOW_GGUF, "otter?", "--attach", long, "--context", 1024, "--max-len", 2)
    terminal.json("bench", WINDOW_GGUF, "--rounds", 1, "--context", 256, "--threads", 1)
    assert_kept("json: engines", terminal.keys)


def test_json_of_doctor_and_updates(terminal, releases):
    releases.publish("99.0.0")
    terminal.json("updates")
    # What lies deeper depends on the computer.
    terminal.keys["doctor"] = set(terminal.json("doctor"))
    assert_kept("json: upkeep", terminal.keys)


@pytest.mark.slow
def test_json_of_the_commands_for_other_computers(terminal, tmp_path, monkeypatch):
    with WorkerProcess(tmp_path / "lender", "study", "--threads", 1) as lender:
        terminal.json("peers add", lender.code)
        terminal.json("peers list")
        split = terminal.call("run", WINDOW_GGUF, "hi", "--peer=study", "--max-len=1", "--json")
        terminal.keys["run --peer"] = keys_of({"computers": json.loads(split.out)["computers"]})
        terminal.json("peers remove", "study")
    monkeypatch.setenv("HOMESPUN_HOME", str(lender.home))
    (borrower,) = terminal.json("peers borrowers")
    terminal.json("peers revoke", borrower["name"])
    terminal.json("peers clear-cache")
    assert_kept("json: computers", terminal.keys)


def test_json_of_the_commands_that_keep_running():
    keys = {}
    for command in ("serve", "share"):
        with start(command, "--host", "127.0.0.1", "--port", 0, "--json") as process:
            try:
                keys[command] = keys_of(json.loads(process.stdout.readline()))
            finally:
                process.kill()
    assert_kept("json: servers", keys)


def fields_of(schema, document, above="", inside=()):
    """Every field and named value of a JSON Schema, without the names of its classes."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in inside:
            target = document["components"]["schemas"][name]
            yield from fields_of(target, document, above, (*inside, name))
        return
    for key, each in schema.get("properties", {}).items():
        yield (path := f"{above}.{key}" if above else key)
        yield from fields_of(each, document, path, inside)
    for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from fields_of(each, document, above, inside)
    if "items" in schema:
        yield from fields_of(schema["items"], document, f"{above}[]", inside)
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{above}={value}"


@pytest.mark.slow
def test_routes_their_fields_and_their_answers(monkeypatch):
    monkeypatch.setenv("HOMESPUN_API_KEY", "secret")
    said = {"messages": [{"role": "user", "content": "say otter"}], "max_tokens": 16}
    bodies = {
        "/v1/chat/completions": said | {"logprobs": True, "top_logprobs": 1},
        "/v1/completions": {"prompt": "say", "max_tokens": 2},
        "/v1/responses": {"input": "say otter"},
        "/v1/messages": said,
        "/v1/messages/count_tokens": said,
    }
    with serving("--model", WINDOW_GGUF) as clients:
        http = clients.http
        answers = {"without the key": http.get("/v1/models")}
        assert answers["without the key"].status_code == 401
        http.headers["Authorization"] = "Bearer secret"
        document = http.get("/openapi.json").raise_for_status().json()
        for route in ("/health", "/v1/models"):
            answers[route] = http.get(route).raise_for_status()
        for route, body in bodies.items():
            answers[route] = http.post(route, json=body | {"temperature": 0}).raise_for_status()
        # The schema leaves out second spellings. A field that is not known would be ignored.
        assert clients.chat("hi", repeat_penalty=99).status_code == 400
        thought = {"role": "assistant", "content": "Hi", "reasoning": [1]}
        assert clients.chat("", messages=[thought, *said["messages"]]).status_code == 400

    routes = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            content = operation.get("requestBody", {}).get("content", {})
            schema = content.get("application/json", {}).get("schema", {})
            route = f"{method.upper()} {re.sub(r'{.*}', 'ID', path)}"
            routes[route] = set(fields_of(schema, document))
    assert_kept("routes", routes)
    assert_kept("json: api", {name: keys_of(each.json()) for name, each in answers.items()})


def test_setting_keys():
    keys = settings_in(RELEASED / "home").keys()
    assert keys and keys <= declared_settings(keys).keys()


def test_environment_variables(terminal, hub, home, tmp_path, monkeypatch):
    assert Path(terminal.json("config")["models_folder"]).parent == home  # HOMESPUN_HOME

    hub.repositories["org/tiny"] = {"a-F16.gguf": WINDOW_GGUF.read_bytes()}
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    terminal.json("search", "tiny")  # at HF_ENDPOINT
    assert hub.requests[-1][1]["Authorization"] == f"Bearer {TOKEN}"
    terminal.json("login", given=TOKEN)
    assert (Path(os.environ["HF_HOME"]) / "token").read_text() == TOKEN

    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    terminal.call("pull", "org/tiny", status=1)
    assert hub.requests == []

    (snapshot := tmp_path / "cache/models--org--cached/snapshots" / ("a" * 40)).mkdir(parents=True)
    (snapshot / "a-F16.gguf").write_bytes(WINDOW_GGUF.read_bytes())
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    assert [Path(model["path"]).parent for model in homespun_json("models")] == [snapshot]

    monkeypatch.setenv("HOMESPUN_MEMORY_LIMIT", "lots")
    assert "HOMESPUN_MEMORY_LIMIT" in terminal.call("recommend", status=2).err


def test_the_debug_variable_adds_a_failures_details(terminal, tmp_path, monkeypatch):
    (folder := tmp_path / "unreadable").mkdir()
    (folder / "broken.pdf").write_bytes(b"%PDF-")
    arguments = ("run", WINDOW_GGUF, "hi", "--attach", folder)
    assert "broken.pdf" not in terminal.call(*arguments, status=1).err
    monkeypatch.setenv("HOMESPUN_DEBUG", "1")
    assert "broken.pdf" in terminal.call(*arguments, status=1).err


def test_accessible_names(person):  # noqa: F811
    stable = {"Message", "Send", "Stop", "New chat", "Search chats", "Models"}
    stable |= {"Temperature", "Top-p", "Min-p", "Top-k"}
    assert stable <= {each.accessibleName() for each in person.launch().findChildren(QWidget)}
