"""The `python` tool, in its real sandbox. The cases share one process until one uses it up."""

import contextlib
import datetime
import io
import socket
import threading

import psutil
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled
from desktop.tools.builtin.python.protocol import Limits
from desktop.tools.builtin.python.tool import PythonTool
from desktop.tools.provider import Attached, ToolContext

NOTHING = ToolContext(None)
USUAL_CODE = """
import math, statistics; print(math.comb(50, 6), statistics.stdev([1, 2, 5.5]), 3**5000 % 97)
import datetime as d; print(f"{d.datetime.strptime('3 May 2021', '%d %B %Y'):%A %j}")
import datetime as d; print(repr(d.date(2024, 3, 1) - d.timedelta(45)), d.date(2021, 1, 1).ctime())
import calendar; print(calendar.monthrange(2024, 2)[1], calendar.day_name[2])
import json, re; print(json.dumps({"é": re.sub(r"(.)\\1", lambda m: m[1], "aabb")}))
import dataclasses as d; print(d.make_dataclass("P", ["x"])(1), type("E", (Exception,), {})("e"))
import collections, itertools; print(collections.Counter("abb"), *itertools.pairwise("abc"))
import random; random.seed(1); print(random.sample(range(99), 3))
import decimal, fractions; print(decimal.Decimal(1) / 7, fractions.Fraction(1, 3) * 6)
import csv, io; print(*csv.DictReader(io.StringIO('a,b\\n1,"x,y"')), f"{1234.567:,.2f} 試験")
import datetime as d, zoneinfo as z; print(d.datetime(2024, 7, 1, tzinfo=z.ZoneInfo("Asia/Tokyo")))
import graphlib; print(*graphlib.TopologicalSorter({1: [2]}).static_order(), "é".encode("cp1252"))
""".strip().splitlines()


@pytest.fixture(scope="module")
def tool():
    with contextlib.closing(PythonTool()) as made:
        yield made


@pytest.fixture
def run(tool):
    def run(code, context=NOTHING, cancel=None, **limits):
        tool.limits = Limits(**limits)
        return tool.run(code, context, cancel or CancelToken())

    yield run
    assert run("6 * 7").text == "42"  # whatever happened, the next call works


def test_usual_code_prints_what_any_python_does(run):
    for code in USUAL_CODE:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, {})
        assert run(code)[:2] == (printed.getvalue().rstrip(), False)


def test_a_small_models_habits_still_give_the_answer(run):
    for code, text in {
        "x = 5\nx * 2": "10",
        "total = 3 * 4": "total = 12",
        "print(1)\ntotal = 2": "1",
        "math.floor(sqrt(17))": "4",
        "datetime(2024, 1, 2).day + (date(2024, 1, 2) + timedelta(1)).day": "5",
        "datetime.date(2024, 1, 2)": "2024-01-02",
        "```python\nprint('a', end='')\n```": "a",
        "  x = 1\n  print(x)": "1",
        "if __name__ == '__main__': print(1); exit()": "1",
        "import math": "The code ran, but printed nothing. Use print().",
    }.items():
        assert run(code)[:2] == (text, False)


def test_an_error_says_how_to_try_again(run):
    for code, words in {
        "print('so far')\n1 / 0": "so far\nLine 2: 1 / 0\nZeroDivisionError",
        "x = (": "'(' was never closed",
        "import numpy as np": "Use math, statistics and lists",
        "import pandas": "csv.DictReader",
        "input()": "Put the values in the code",
        "def f(): f()\nf()": "RecursionError",
        "raise SystemExit('no')": "SystemExit: no",
    }.items():
        result = run(code)
        assert result.failed and words in result.text


def test_nothing_is_kept_between_calls(run):
    run("import math; math.pi = secret = 3")
    assert run("math.pi").text.startswith("3.14")
    assert "Nothing is kept between runs" in run("secret").text
    assert run("random.random()") != run("random.random()")


def test_the_clock_is_the_computers(run):
    local = datetime.datetime.fromtimestamp(1.7e9).astimezone()
    assert run("datetime.fromtimestamp(1.7e9).astimezone()").text == str(local)


def test_attachments_are_read_by_name_and_only_in_their_chat(run, app, tmp_path):
    documents, lines = app.documents, "name;city\n" + "Zoë;Köln\n" * 70_000
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/plan.txt").write_text("Sail at dawn.")
    parts = [
        documents.attach_bytes("Prøve.csv", lines.encode("utf-16"), CancelToken()),
        documents.attach(tmp_path / "notes", print, CancelToken()),
    ]
    chat = ToolContext(documents, [Attached(part, documents) for part in parts])
    for code, text in {
        "rows = [*csv.reader(open('Prøve.csv'), delimiter=';')]\nlen(rows), rows[-1]": str(
            (70_001, ["Zoë", "Köln"])
        ),
        "len(open('./Prøve.csv', 'rb').read())": str(len(lines.encode("utf-16"))),
        "f = open('/mnt/data/Prøve.csv'); f.read(); f.seek(0); f.read(4)": "name",
        "from pathlib import Path\n[p.read_text() for p in Path().rglob('*.txt')]": str(
            ["Sail at dawn."]
        ),
    }.items():
        assert run(code, chat).text == text
    assert "'Prøve.csv'" in run("open('other.csv')", chat).text
    assert "No file can be written" in run("open('Prøve.csv', 'a')", chat).text
    assert "No file is attached" in run("open('Prøve.csv')").text


def test_the_computers_files_and_variables_are_out_of_reach(run, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("zebra")
    old, new = repr(secret.as_posix()), repr((tmp_path / "new.txt").as_posix())
    # `open` is only a convenience, so these go beneath it too.
    for code in (
        f"print(open({old}).read())",
        f"import io; print(io.FileIO({old}).read())",
        f"open({new}, 'w')",
        f"import os; os.open({new}, os.O_CREAT | os.O_WRONLY)",
        f"import os; os.remove({old})",
        f"import posix; posix.listdir({tmp_path.as_posix()!r})",
    ):
        result = run(code)
        assert result.failed and "zebra" not in result.text
    assert secret.exists() and not (tmp_path / "new.txt").exists()
    assert run("import os; dict(os.environ)").text == "{}"


def test_no_socket_opens(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run(f"import socket; socket.socket().connect({listener.getsockname()})")
        assert result.failed and "no network" in result.text
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_process_starts(run, tmp_path):
    command = f"mkdir {(tmp_path / 'made').as_posix()}"
    assert "no other process" in run(f"import subprocess; subprocess.run({command!r})").text
    assert run(f"import os; os.system({command!r})").failed
    assert not (tmp_path / "made").exists()


def test_memory_is_limited(run):
    result = run("x = []\nwhile True: x.append(bytes(1_000_000))", memory=80_000_000)
    assert result.failed and "may use 80 MB" in result.text


def test_an_endless_loop_ends_and_keeps_what_it_printed(run):
    run("1")
    result = run("print('began')\nwhile True: pass", seconds=0.5)
    assert result.failed and result.text.startswith("began\nThe code was stopped after 0.5 s")


def test_output_is_limited_and_keeps_its_end(run):
    short = ToolContext(None, longest_result=200)
    text = run("print('first', 'x' * 9000, 'last'); 1 / 0", short).text
    assert len(text) <= 200 and text.startswith("first") and "last\nLine 1" in text
    assert "Print only the answer" in run("while True: print('x' * 9000)").text


def test_stop_ends_the_process(run):
    run("1")
    before = set(psutil.Process().children())
    threading.Timer(0.1, (cancel := CancelToken()).cancel).start()
    with pytest.raises(Cancelled):
        run("while True: pass", cancel=cancel)
    assert any(not child.is_running() for child in before)
