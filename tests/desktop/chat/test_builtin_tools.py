"""The built-in tools in a chat: what the model is offered and given, and what stays here."""

import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import CallPart, Column, Message, ResultPart, Table, WebSource
from backends.runtime.tool_turns import in_plain_words
from desktop.chat.reply_writer import after_rounds
from desktop.chat.transfer.chat_json import as_json, from_document
from desktop.store.records import Project
from desktop.tools.builtin import LOCAL, WEB, switched
from desktop.tools.builtin.definitions import PYTHON
from desktop.tools.builtin.web.settings import choose
from tests.desktop.chat.test_service import GREEDY, Talk
from tests.support.cli import homespun
from tests.support.pool import load, model_at
from tests.support.scripted_calls import calling

CALCULATES = switched(GREEDY, LOCAL, True)
EVERYTHING = switched(CALCULATES, WEB, True)
PETS = b"kind,kg\ncat,4000\ndog,20\ncat,321\n"

# Run by every Python process, so that the engine and the tools' helpers are watched too.
WATCHER = """
import os, sys
def note(event, arguments):
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.gethostname"):
        with open(os.environ["WATCHED"], "a") as log:
            print(event, arguments, file=log)
sys.addaudithook(note)
with open(os.environ["WATCHED"], "a") as log:
    print("started", file=log)
"""


def test_only_tools_that_can_work_are_offered(app, closed_address):
    def offered(*parts):
        return {
            t.name: t.parameters["required"] for t in app.tools.offered(EVERYTHING.tools, parts)
        }

    assert list(offered()) == ["python", "chart", "fetch_page"]
    assert offered()["chart"] == ["kind", "labels", "values"]
    choose(app.settings, "searxng", closed_address)
    with_table = offered(app.documents.attach_bytes("pets.csv", PETS, CancelToken()))
    assert list(with_table) == [*LOCAL, *WEB] and with_table["chart"] == ["kind", "query"]


def test_the_engine_gets_only_a_results_text(app, dummy):
    table, source = Table((Column("a"),), (("hidden",),), 1), WebSource("hidden", "hidden")
    result = ResultPart("1", "shown", table=table, sources=(source,), sent=("hidden",))
    parts = CallPart("1", "sql", {}), result
    history = [Message.of("user", "Go"), Message("assistant", parts), Message.of("user", "On")]
    runner = load(app.pool, model_at(dummy()))
    request = app.chat_service.build_request(runner, history, CALCULATES, CancelToken())
    sent = repr(after_rounds(request, parts))
    assert sent.count("'shown'") == 2 and "hidden" not in sent


def test_a_model_with_no_tool_template_sees_examples_after_the_system_prompt():
    chat = [Message.of("system", "Be brief."), Message.of("user", "Go")]
    system, question, call, result, answer, *_, last = in_plain_words(chat, [PYTHON])
    example = PYTHON.examples[0]
    assert system.text.startswith("Be brief.") and last == chat[1]
    assert (question.text, answer.text) == (example.question, example.answer)
    assert call.text == calling("python", **example.arguments) and example.result in result.text


def test_a_call_that_fails_twice_is_told_to_change(app, dummy):
    script = {"": calling("chart", kind="bar", labels=["a"], values=[]), "simpler way": "Sorry."}
    reply = Talk(app, dummy(script=script)).send("Go", CALCULATES).message
    assert ["simpler way" in each.text for each in reply.results.values()] == [False, True]


def test_an_imported_chat_and_its_project_arrive_with_the_web_off(app):
    chat = app.chats.create("talk", "", EVERYTHING, "Work")
    whole = replace(app.chats.whole(chat), project=Project("1", "Work", options=EVERYTHING))
    whole = from_document(json.loads(as_json(whole)))
    assert whole.chat.options == whole.project.options == CALCULATES


@pytest.mark.slow
def test_with_the_web_off_no_process_opens_a_connection(app, dummy, tmp_path, closed_address):
    choose(app.settings, "searxng", closed_address)  # set up, but not on in this chat
    (tmp_path / "pets.csv").write_bytes(PETS)
    script = {
        "": calling("sql", query="SELECT SUM(kg) FROM pets WHERE kind = 'cat'"),
        "4321\n</tool": calling("python", code="print(4321 * 2)"),
        "8642\n</tool": calling("web_search", query="cats"),
        "no tool named web_search": "Twice that is 8642.",
    }
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    watched = os.environ | {"PYTHONPATH": search_path, "WATCHED": str(log := tmp_path / "log")}
    flags = "--tool=python", "--tool=sql", "--attach", tmp_path / "pets.csv"
    done = homespun("run", dummy(script=script, context=8192), "Go", *flags, env=watched)
    assert done.stdout == "Twice that is 8642.\n"
    events = log.read_text().splitlines()
    assert set(events) == {"started"} and len(events) >= 4  # the command, engine, sql and python


def test_the_window_starts_without_the_tools():
    script = (
        "import sys; from desktop.ui.windows import make_window;"
        "from PySide6.QtWidgets import QApplication;"
        "qt = QApplication(); window = make_window(); window.show(); qt.processEvents();"
        "print(*sys.modules); window.close()"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = ("wasmtime", "xlsxwriter", "desktop.store.tables.query", "desktop.documents.tables.")
    heavy += tuple(
        f"desktop.tools.builtin.{n}" for n in ("python", "sql.tool", "chart", "web.tool")
    )
    assert "desktop.ui.window" in loaded and not [m for m in loaded if m.startswith(heavy)]
