"""Lets a command clean up when its terminal closes."""

import contextlib
import signal
import sys
from collections.abc import Iterator


class Ended(KeyboardInterrupt):
    pass


@contextlib.contextmanager
def stopping_when_ended() -> Iterator[None]:
    """A closed terminal or a SIGTERM then saves the reply so far, and removes temporary files."""

    def end(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a closed terminal sends it twice
        raise Ended(number)

    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores one
            signal.signal(number, end)
    try:
        yield
    except Ended as ended:
        sys.exit(128 + ended.args[0])
