"""One window for each data folder. A second launch hands its model to the first, and leaves."""

import hashlib
import os
import time
from pathlib import Path

import msgspec
from PySide6.QtCore import QLockFile, QObject, Signal
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from desktop.models.model import ModelChoice

_PATIENCE_S = 5  # the first may still be starting


class Launch(msgspec.Struct, frozen=True):
    model: ModelChoice | None
    options: LoadOptions


class SingleInstance(QObject):
    launched_again = Signal(object)

    def __init__(self, home: Path) -> None:
        super().__init__()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._name = f"homespun-{hashlib.sha256(os.fsencode(home.resolve())).hexdigest()[:16]}"
        self._lock = QLockFile(str(home / "window.lock"))
        self._lock.setStaleLockTime(0)  # stale only when its process has gone
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._accept)

    def claim(self, launch: Launch) -> bool:
        """True if this is the first window. Else `launch` has been handed to that one."""
        deadline = time.monotonic() + _PATIENCE_S
        while not self._lock.tryLock(50) and self._is_held():
            if self._hand_over(launch):
                return False
            if time.monotonic() > deadline:
                message = "Homespun is already running, but does not answer."
                raise HomespunError("engine", message, "Close it, then start it again.")
        QLocalServer.removeServer(self._name)  # left by a crash
        self._server.listen(self._name)
        return True

    def release(self) -> None:
        self._server.close()
        self._lock.unlock()

    def _is_held(self) -> bool:
        # A full disk also fails to lock, and the app must still start.
        return self._lock.error() == QLockFile.LockError.LockFailedError

    def _hand_over(self, launch: Launch) -> bool:
        socket = QLocalSocket()
        socket.connectToServer(self._name)
        if not socket.waitForConnected(500):
            return False
        socket.write(msgspec.json.encode(launch) + b"\n")
        socket.waitForBytesWritten(2000)
        socket.disconnectFromServer()
        return True

    def _accept(self) -> None:
        socket = self._server.nextPendingConnection()

        def read() -> None:
            if socket.canReadLine():
                line = bytes(socket.readLine().data())
                socket.deleteLater()
                self.launched_again.emit(msgspec.json.decode(line, type=Launch))

        socket.readyRead.connect(read)
        read()
