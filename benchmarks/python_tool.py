"""What a call of the `python` tool costs, beside starting an ordinary Python."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable

import click

from backends.protocol.cancel import CancelToken
from benchmarks.common import empty_home, median_text
from desktop.cli.home import open_app
from desktop.tools.builtin.python.tool import PythonTool
from desktop.tools.provider import ToolContext

_SHORT = "import math, statistics; print(statistics.mean([math.sqrt(2), 3]))"
_LONG = "print(sum(n * n for n in range(3_000_000)))"


def _report(name: str, work: Callable[[], object], times: int) -> None:
    waits = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        waits.append(1000 * (time.perf_counter() - began))
    click.echo(f"{name}: {median_text(waits, 1)} ms")


@click.command(help=__doc__)
def main() -> None:
    with empty_home(), open_app() as app, contextlib.closing(PythonTool()) as tool:
        context = ToolContext(app.documents)

        def run(code: str, cold: bool = False) -> None:
            if cold:
                tool.close()
            result = tool.run(code, context, CancelToken())
            assert not result.failed, result.text

        def ordinary(code: str) -> None:
            subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

        run(_SHORT)  # which may compile the interpreter
        _report("A call that starts the process", lambda: run(_SHORT, cold=True), 5)
        _report("A warm call", lambda: run(_SHORT), 100)
        _report("The same in a new, ordinary Python", lambda: ordinary(_SHORT), 5)
        _report("A long loop", lambda: run(_LONG), 3)
        _report("The same in a new, ordinary Python", lambda: ordinary(_LONG), 3)


if __name__ == "__main__":
    main()
