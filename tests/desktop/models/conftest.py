import pytest

from backends.cancel import CancelToken
from desktop.models import transfer
from desktop.models.model import ModelChoice
from desktop.models.obtain import obtain


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS_S", (0, 0, 0))


@pytest.fixture
def library(shelf):
    return shelf.library


@pytest.fixture
def events():
    return []


@pytest.fixture
def get(shelf, events):
    def obtained(text, engine="llama.cpp", cancel=None):
        return obtain(ModelChoice(str(text), engine), shelf, events.append, cancel or CancelToken())

    return obtained
