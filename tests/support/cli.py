"""The `homespun` command, in a process of its own."""

import json
import signal
import subprocess
import sys
import time

COMMAND = [sys.executable, "-P", "-m", "desktop"]


def homespun(*arguments, given=b"", status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=given, capture_output=True, **options
    )
    done.stdout = done.stdout.decode().replace("\r\n", "\n")
    done.stderr = done.stderr.decode().replace("\r\n", "\n")
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def homespun_json(*arguments, **options):
    return json.loads(homespun(*arguments, "--json", **options).stdout)


def start(*arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A test run that was started in the background ignores Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
