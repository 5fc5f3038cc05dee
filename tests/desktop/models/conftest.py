import pytest
from huggingface_hub import constants

from backends.protocol.cancel import CancelToken
from desktop.models.hub import transfer
from desktop.models.model import ModelChoice
from desktop.models.resolve import resolve


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_WAITS_S", (0, 0, 0))


@pytest.fixture(autouse=True)
def hub_folders(tmp_path, monkeypatch):
    """huggingface_hub reads HF_HOME only once, when it is imported."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf/hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf/token"))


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
