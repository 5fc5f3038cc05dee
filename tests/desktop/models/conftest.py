import pytest

from backends.cancel import CancelToken
from desktop import paths
from desktop.models import transfer
from desktop.models.library import Library
from desktop.models.obtain import obtain


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS_S", (0, 0, 0))


@pytest.fixture
def library():
    return Library(paths.models())


@pytest.fixture
def events():
    return []


@pytest.fixture
def get(library, events):
    def obtained(text, engine="llama.cpp", cancel=None):
        return obtain(str(text), engine, library, events.append, cancel or CancelToken())

    return obtained
