import pytest

from backends.protocol.cancel import CancelToken
from desktop.models.hub import transfer
from desktop.models.model import ModelChoice
from desktop.models.resolve import resolve


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS_S", (0, 0, 0))


@pytest.fixture
def library(registry):
    return registry.library


@pytest.fixture
def events():
    return []


@pytest.fixture
def get(registry, events):
    def resolved(text, engine="llama.cpp", cancel=None):
        return resolve(
            ModelChoice(str(text), engine), registry, events.append, cancel or CancelToken()
        )

    return resolved
