"""Runs inside the sandbox, on Python 3.14. Each call starts from a snapshot taken after import.

Nothing in this folder guards anything: it only makes the sandbox feel like an ordinary Python.
"""

import ast
import builtins
import contextlib
import importlib
import linecache
import random
import re
import sys
import traceback
import types

import wit_world

from . import clock, files, library

clock.install()
library.install()
sys.set_int_max_str_digits(0)

_SCRIPT = "main.py"
_FRAMES = 4
_LONGEST_MESSAGE = 1000
# Small models forget to import these.
_MODULES = ("calendar", "collections", "csv", "itertools", "json", "math", "random", "re")
_UNIMPORTED = {name: importlib.import_module(name) for name in (*_MODULES, "statistics")} | {
    name: getattr(importlib.import_module(module), name)
    for module, names in {
        "collections": ("Counter", "defaultdict"),
        "datetime": ("date", "datetime", "timedelta"),
        "decimal": ("Decimal",),
        "fractions": ("Fraction",),
        "math": ("ceil", "comb", "factorial", "floor", "gcd", "lcm", "pi", "sqrt"),
    }.items()
    for name in names
}
_INSTEAD = {
    "numpy": "math, statistics and lists",
    "scipy": "math and statistics",
    "pandas": "csv.DictReader(open(name)), or the sql tool for an attached table",
    "openpyxl": "the sql tool",
    "sympy": "fractions, decimal and math",
    "matplotlib": "the chart tool after a sql query, or print the numbers",
    "dateutil": "datetime and calendar",
    "pytz": "zoneinfo",
}
_NO_NETWORK = "There is no network here, and no other process or thread. Do without them."
_OUTSIDE = {"asyncio", "http", "multiprocessing", "socket", "subprocess", "threading", "urllib"}
_OUTSIDE |= {"httpx", "requests", "ssl", "_ssl", "_multiprocessing"}


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self, code: str, names: list[str]) -> str:
        random.seed()  # or every call would draw the snapshot's numbers
        files.install(names)
        sys.argv = [_SCRIPT]
        linecache.cache[_SCRIPT] = (len(code), None, code.splitlines(True), _SCRIPT)
        try:
            _execute(code)
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                return _explained(error).encode(errors="replace").decode()
        finally:
            with contextlib.suppress(Exception):
                _output.flush()
        return ""


class _Output:
    """Both standard streams, in the order that they were written."""

    is_used = False

    def __init__(self) -> None:
        self._stream = sys.stdout
        self._stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)  # type: ignore[union-attr]

    def write(self, text: str) -> int:
        self.is_used = True
        return self._stream.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()


_output = sys.stdout = sys.stderr = _Output()


def _execute(code: str) -> None:
    """As a notebook does, it shows the last expression. Failing that, the last assignment."""
    tree = ast.parse(code, _SCRIPT)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    scope = vars(module)
    scope["__file__"] = _SCRIPT
    vars(builtins).update(_UNIMPORTED, exit=sys.exit, quit=sys.exit)
    if re.search(r"\bdatetime\.(datetime|date|timedelta)\b", code):
        vars(builtins)["datetime"] = sys.modules["datetime"]
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    exec(compile(tree, _SCRIPT, "exec"), scope)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), _SCRIPT, "eval"), scope)
        if value is not None:
            print(value)
    elif isinstance(last, ast.Assign | ast.AugAssign | ast.AnnAssign) and not _output.is_used:
        target = ast.unparse(last.targets[0] if isinstance(last, ast.Assign) else last.target)
        if target in scope:
            print(f"{target} = {scope[target]}")


def _explained(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        traceback.clear_frames(error.__traceback__)
        vars(sys.modules["__main__"]).clear()
        return "MemoryError"
    frames = traceback.extract_tb(error.__traceback__)
    own = [f"Line {f.lineno}: {(f.line or '')[:200]}" for f in frames if f.filename == _SCRIPT]
    said = "".join(traceback.format_exception_only(error)).rstrip()[:_LONGEST_MESSAGE]
    modules = {
        frame.f_globals.get("__name__", "").partition(".")[0]
        for frame, _ in traceback.walk_tb(error.__traceback__)
    }
    return "\n".join(filter(None, [*dict.fromkeys(own[-_FRAMES:]), said, _hint(error, modules)]))


def _hint(error: BaseException, modules: set[str]) -> str:
    missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if _OUTSIDE & {missing, *modules}:
        return _NO_NETWORK
    if missing:
        instead = _INSTEAD.get(missing, "math, statistics, datetime, json, re or csv")
        return f"Only the standard library is here, and nothing can be installed. Use {instead}."
    if isinstance(error, NameError):
        return "Nothing is kept between runs, so define and import all that the code uses."
    if isinstance(error, EOFError):
        return "Nobody can type an answer here. Put the values in the code."
    return ""
