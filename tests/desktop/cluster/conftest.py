import contextlib
import shutil

import pytest

from desktop.cluster import trust
from desktop.cluster.settings import Sharing
from desktop.cluster.worker_server import WorkerServer
from tests.support.computers import WorkerProcess


@pytest.fixture
def pool(app, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # every engine here shares the same cores
    return app.pool


@pytest.fixture
def worker():
    """In this process, and with the test's own home."""
    with contextlib.closing(WorkerServer(Sharing("127.0.0.1", 0, 10**9, "attic"), print)) as server:
        yield server


@pytest.fixture(scope="session")
def _two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("computers")
    with (
        WorkerProcess(folder / "Prøve a", "attic") as attic,
        WorkerProcess(folder / "b", "barn") as barn,
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOMESPUN_HOME", str(folder))
            workers = attic.paired(), barn.paired()
        yield workers, folder / "computers"


@pytest.fixture
def workers(_two_workers):
    """Two that are paired already, for tests that do them no harm."""
    shutil.copytree(_two_workers[1], trust.folder())
    return _two_workers[0]


@pytest.fixture
def attic(tmp_path):
    with WorkerProcess(tmp_path / "attic", "attic") as process:
        yield process
