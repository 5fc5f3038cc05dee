"""Workers: real `homespun share` processes, each with a home of its own."""

import contextlib
import json
import os
import subprocess

import psutil

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta
from backends.protocol.options import LoadOptions
from desktop.cluster.peers import dial, pair
from desktop.cluster.protocol import PeerMessage, receive, send
from desktop.models.model import Model
from tests.support.cli import COMMAND, homespun
from tests.support.pool import load as load_model
from tests.support.rig import request

NEVER = CancelToken()


class WorkerProcess:
    def __init__(self, home, name, *flags, host="127.0.0.1", inside=()):
        self.home, self.name, self.port = home, name, 0
        self._command = [*inside, *COMMAND, "share", "--json", "--name", name, "--host", host]
        self._command += map(str, flags)
        self.environment = os.environ | {"HOMESPUN_HOME": str(home), "OMP_WAIT_POLICY": "passive"}
        self.environment.pop("HOMESPUN_MEMORY_LIMIT", None)
        self.start()

    def start(self):
        """On the same port as before, so that it is still paired."""
        self.process = psutil.Popen(
            [*self._command, "--port", str(self.port)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.environment,
        )
        first = json.loads(self.process.stdout.readline())
        self.code, self.port = first["code"], first["port"]

    def paired(self):
        pair(self.code, "", NEVER)
        return self

    def command(self, *arguments):
        return homespun(*arguments, env=self.environment)

    @property
    def engines(self):
        return self.process.children(recursive=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        engines = []
        with contextlib.suppress(psutil.Error):  # a test may have stopped it already
            engines = self.engines
        for process in (*engines, self.process):
            with contextlib.suppress(psutil.Error):  # such as a probe that has just ended
                process.kill()
        self.process.wait()
        self.process.stdout.close()


def answer(peer, message, context=None):
    with dial(peer, NEVER, context).link as link:
        send(link, message)
        return receive(link, PeerMessage)


def load(pool, path, peers=None, **options):
    model = Model(str(path), str(path), "mlx" if path.is_dir() else "llama.cpp")
    return load_model(pool, model, LoadOptions(peers=peers, **options))


def ask(loaded, *arguments, on_text=lambda _: None, cancel=NEVER, **options):
    """The completion, and its text."""
    texts = []

    def listen(event):
        if isinstance(event, Delta) and event.text:
            texts.append(event.text)
            on_text(texts)

    return loaded.generate(request(*arguments, **options), listen, cancel), "".join(texts)


def gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))
