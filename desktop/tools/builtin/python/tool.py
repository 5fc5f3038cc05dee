"""Runs a model's code in the sandbox, and words what came of it."""

import re
import textwrap
import threading

from backends.helper import Helper, HelperLost
from backends.protocol.cancel import CancelToken
from desktop.common.text_input import well_formed
from desktop.tools.builtin.python.attachments import Attachments
from desktop.tools.builtin.python.protocol import Limits, Outcome
from desktop.tools.provider import ToolContext, ToolOutput

_PREPARING_S = 600  # the first call ever compiles the interpreter, outside the code's own time
_IDLE_S = 300
_FENCED = re.compile(r"\s*```\w*\n(.*?)\n?```\s*", re.DOTALL)
_CUT = "\n[{:,} characters were left out here.]\n"


class PythonTool:
    """Calls may overlap, each in a process of its own. One process is kept warm for a while."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self._lock = threading.Lock()
        self._warm: tuple[Helper, threading.Timer] | None = None

    def run(self, code: str, context: ToolContext, cancel: CancelToken) -> ToolOutput:
        fenced, files = _FENCED.fullmatch(code), Attachments(context.attachments)
        code = well_formed(fenced[1] if fenced else code)
        if code.lstrip("\r\n").startswith((" ", "\t")):
            code = textwrap.dedent(code).lstrip(" \t")
        helper = self._swap(None) or Helper("desktop.tools.builtin.python.sandbox")
        limits = self.limits
        try:
            outcome: Outcome = helper.call(
                (code, files.names, limits),
                Outcome,
                limits.seconds + _PREPARING_S,
                cancel,
                files.answer,
            )
        except HelperLost:
            return ToolOutput("Python's process ended unexpectedly. Try again.", failed=True)
        except BaseException:
            helper.close()
            raise
        if spare := helper if outcome.is_spent else self._swap(helper):
            spare.close()
        return _worded(outcome, limits, context.longest_result)

    def close(self) -> None:
        if helper := self._swap(None):
            helper.close()

    def _swap(self, helper: Helper | None) -> Helper | None:
        """Keeps that one warm, and gives the one that was."""
        with self._lock:
            before, self._warm = self._warm, None
            if helper:
                timer = threading.Timer(_IDLE_S, self.close)
                timer.daemon = True
                timer.start()
                self._warm = helper, timer
        if before:
            before[1].cancel()
        return before[0] if before else None


def _worded(outcome: Outcome, limits: Limits, longest: int) -> ToolOutput:
    error = {
        None: outcome.error,
        "time": f"The code was stopped after {limits.seconds:g} s. "
        "Look for an endless loop, or use a quicker method.",
        "memory": f"MemoryError: the code may use {limits.memory / 1e6:g} MB. "
        "Hold less at once, and read a file line by line.",
        "output": f"The code was stopped after printing {limits.output / 1e6:g} MB. "
        "Print only the answer.",
        "stack": "RecursionError: the calls went too deep. Use a loop instead.",
    }[outcome.exceeded]
    printed = _shortened(outcome.printed.rstrip(), longest - len(error) - 1)
    text = "\n".join(filter(None, (printed, error)))
    return ToolOutput(text or "The code ran, but printed nothing. Use print().", bool(error))


def _shortened(text: str, room: int) -> str:
    """The answer usually comes last, so the middle goes."""
    if len(text) <= room:
        return text
    half = max(0, room - len(_CUT.format(len(text)))) // 2
    return text[:half] + _CUT.format(len(text) - 2 * half) + text[len(text) - half :]
