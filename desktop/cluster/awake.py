"""Keeps a worker from idle sleep: nobody touches it while it serves a shard."""

import logging
import threading

from wakepy import keep

from backends.protocol.cancel import CancelToken

_logger = logging.getLogger(__name__)


def stay_awake_until(over: CancelToken) -> None:
    """Give it a thread, as a desktop may be slow to answer. The screen still locks and dims."""
    woken = threading.Event()
    try:
        with keep.running(on_fail="error"), over.on_cancel(woken.set):
            woken.wait()
    except RuntimeError:  # such as on a server, which has no desktop to ask and does not sleep
        _logger.info("The system did not take a request about idle sleep.")
