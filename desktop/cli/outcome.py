"""The one place where an outcome becomes an exit status."""

import io
import os
import sys
from collections.abc import Callable

from backends.protocol.failure import Cancelled, failure_from
from desktop.cli.output import tell
from desktop.common import log

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def exit_status(work: Callable[[], int]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows would get a legacy code page
            stream.reconfigure(encoding="utf-8", errors="replace")
    log.start()
    try:
        status = work()
        sys.stdout.flush()
        return status
    except (KeyboardInterrupt, Cancelled):
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Without this, Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        failure = failure_from(error)
        tell(f"Error: {failure}")
        if failure.kind == "bug":
            log.failure(failure)
        if failure.details and os.environ.get("HOMESPUN_DEBUG"):
            tell(failure.details)
        elif failure.kind == "peer" and sys.argv[1:2] in (["run"], ["serve"], ["bench"]):
            tell("--local keeps a model on this computer.")
        elif failure.kind in ("bug", "crash"):
            tell("Set HOMESPUN_DEBUG=1 to see the details.")
        return WRONG_USAGE if failure.kind == "usage" else FAILED
