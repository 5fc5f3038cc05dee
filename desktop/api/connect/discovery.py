"""Finds the server that runs on this computer, and asks it about a model."""

import http.client
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import quote

import msgspec

from backends.common.addresses import LOOPBACK
from backends.protocol.failure import HomespunError
from desktop.api.connect.recipe import Endpoint

_PATIENCE_S = 30  # the first answer may wait for a GPU's driver
_LARGEST_ANSWER = 1_000_000


class _ModelEntry(msgspec.Struct):
    id: str
    context_length: int | None = None
    kind: str = "chat"


@dataclass(frozen=True)
class RunningServer:
    port: int
    key: str = ""

    def endpoint(self, model: str) -> Endpoint | None:
        """None if it has no such model."""
        status, body = self.get(f"/v1/models/{quote(model, safe='')}")
        if status == 404:
            return None
        try:
            entry = msgspec.json.decode(body, type=_ModelEntry)
        except msgspec.DecodeError:
            raise _stranger(self.port) from None
        if entry.kind != "chat" or not entry.context_length:
            message = f"The server on port {self.port} cannot chat with {entry.id}."
            raise HomespunError("bad_model", message, "Choose another model, with `--model`.")
        return Endpoint(f"http://{LOOPBACK}:{self.port}", self.key, entry.id, entry.context_length)

    def get(self, path: str) -> tuple[int, bytes]:
        """The status is 0 if nothing listens. `http.client` knows no proxy, and no redirect."""
        headers = {"User-Agent": "homespun"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, _PATIENCE_S)) as link:
            try:
                link.request("GET", path, headers=headers)
                response = link.getresponse()
                return response.status, response.read(_LARGEST_ANSWER)
            except ConnectionRefusedError:
                return 0, b""
            except ValueError:  # a key that no header can hold
                return 401, b""
            except (OSError, http.client.HTTPException):
                raise _stranger(self.port) from None


def find_server(port: int, keys: Iterable[str]) -> RunningServer | None:
    """The first of `keys` that it accepts is used. None is sent to a program of another kind."""
    status, body = RunningServer(port).get("/health")
    if not status:
        return None
    if not body.startswith(b'{"status"'):
        raise _stranger(port)
    for key in keys:
        if (server := RunningServer(port, key)).get("/v1/models/default")[0] != 401:
            return server
    message = f"The server on port {port} needs its key."
    raise HomespunError("access", message, "Set HOMESPUN_API_KEY to it, or give `--key`.")


def _stranger(port: int) -> HomespunError:
    message = f"The program on port {port} does not answer as Homespun does."
    return HomespunError("network", message, "Give Homespun's port, or a free one, with `--port`.")
