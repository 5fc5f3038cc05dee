"""A release folder on loopback, and an edition that points at it."""

import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from bootstrap.shell import ROOT
from release_feed import write_feed

EDITION = "linux-x86_64"
CATALOGUE = ROOT / "desktop/models/catalogue.toml"


def later_catalogue(revision=99):
    entries = (
        f'[[models]]\nname = "{name}"\ntitle = "The {name}"\nsummary = "New."\ngb = 1.5\n'
        f'repository = "org/{name}"\nmlx_repository = "org/{name}"\nmemory_gb = 0\n{more}\n'
        for name, more in (("first", ""), ("second", "new_key = 1"), ("third", 'needs = "99.0.0"'))
    )
    return f"revision = {revision}\n" + "".join(entries)


class Releases:
    def __init__(self, folder):
        self.folder, self.requests = folder, []
        folder.mkdir()
        requests = self.requests

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.headers)

        self._server = ThreadingHTTPServer(
            ("127.0.0.1", 0), lambda *request: Handler(*request, directory=folder)
        )
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.point_at(self.address)

    def point_at(self, address):
        (self.folder / "edition.json").write_text(json.dumps({"name": EDITION, "updates": address}))

    def publish(self, version, catalogue=None):
        for ending in (".tar.xz", ".deb", "-nvidia.deb"):
            (self.folder / f"Homespun-{version}-{EDITION}{ending}").write_bytes(b"app")
        write_feed(self.folder)
        if catalogue is not None:
            (self.folder / "catalogue.toml").write_bytes(catalogue.encode())

    def close(self):
        self._server.shutdown()
        self._server.server_close()
