"""Every test gets an empty home, and a hub address on loopback where nothing listens."""

import json
import os
import socket
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, settings

from backends.protocol.results import Rates
from bootstrap import assets
from desktop.app import App
from desktop.common import edition, log
from desktop.inference.estimator import machine_name
from desktop.models.reference import use_mirror
from desktop.models.settings import CALIBRATION, Calibration
from desktop.store import keychain as system_keychain
from tests.support.cli import wait_until
from tests.support.hub import Hub
from tests.support.needs import fetched
from tests.support.releases import Releases

collect_ignore = ["large"]  # collected only when it is named, as `--test --large` does
_SETTINGS = (
    "HF_",
    "HUGGINGFACE_",
    "HOMESPUN_",
    "XDG_DATA",
    "XDG_CACHE",
    "XDG_CONFIG",
    "LLAMA_CACHE",
)
if "PYTEST_XDIST_WORKER" in os.environ:  # or each engine's threads spin on the others' cores
    os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    if sys.platform == "linux":  # or a woken thread preempts its waker, as MLX's does at every step
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every helper process compiles the app again
os.environ.pop("DBUS_SESSION_BUS_ADDRESS", None)  # a developer's desktop is left alone
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"  # and so is their keychain
os.environ["PULSE_SERVER"] = "unix:/none"  # and their sound
os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["HOMESPUN_ENGINE_PLUGINS"] = _DUMMY = "dummy=tests.support.dummy_engine"
if sys.platform == "win32":  # where that platform finds no fonts by itself
    os.environ["QT_QPA_FONTDIR"] = os.environ["WINDIR"] + "/Fonts"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def closed_address():
    with socket.socket() as held:  # bound but not listening, so connections are refused
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, closed_address):
    for name in list(os.environ):
        if name.startswith(_SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # Other apps' models on a developer's computer must not be found.
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_APPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "user/.ollama/models"))
    folder = tmp_path / "Prøve 試験"
    monkeypatch.setenv("HOMESPUN_HOME", str(folder))
    monkeypatch.setenv("HOMESPUN_ENGINE_PLUGINS", _DUMMY)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_ENDPOINT", closed_address)
    monkeypatch.setenv("HF_TOKEN", "hf_test")  # so that a developer's own login is never sent
    # huggingface_hub reads HF_HOME only once, when it is imported.
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf/hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf/token"))
    log.start()
    return folder


@pytest.fixture
def keychain(tmp_path_factory, monkeypatch):
    """A working keychain, in child processes too. Without this fixture there is none."""
    from tests.support.keychain import FOLDER, Keychain

    made = Keychain(tmp_path_factory.mktemp("keychain"))
    monkeypatch.setenv(FOLDER, str(made.folder))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "tests.support.keychain.Backend")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    yield made
    made.state = "locked"  # which ends any wait for a prompt
    wait_until(lambda: not system_keychain._overdue)


@pytest.fixture
def hub(monkeypatch):
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        yield server


@pytest.fixture
def releases(tmp_path, monkeypatch):
    with closing(Releases(tmp_path / "releases")) as server:
        monkeypatch.setattr(edition, "FOLDER", server.folder)
        yield server


@pytest.fixture
def app(home):
    with App(report=pytest.fail) as made:
        yield made
    use_mirror("")


@pytest.fixture
def registry(app):
    return app.registry


@pytest.fixture
def calibrated(registry):
    """A computer that reads 10 GB of weights a second, so that no test waits for a timing."""
    formats = [f"ggml-{number}" for number in range(48)] + [f"mlx-{n}" for n in (4, 8, 16, 32)]
    rates = Rates(dict.fromkeys(formats, 1e-10), 5e-5, 2e-10)
    keys = [f"{engine} {device}" for engine in ("llama.cpp", "mlx") for device in ("cpu", "gpu")]
    registry.settings.set(CALIBRATION, Calibration(machine_name(), dict.fromkeys(keys, rates)))


@pytest.fixture
def dummy(tmp_path):
    """Makes a model for the dummy engine."""

    def make(name="model", **behaviour):
        path = tmp_path / f"{name}.dummy"
        path.write_text(json.dumps(behaviour))
        return path

    return make


@pytest.fixture(scope="session")
def smollm():
    return fetched(assets.MODEL)


@pytest.fixture(scope="session")
def templates():
    return fetched(assets.TEMPLATES)


@pytest.fixture(scope="session")
def smollm_gguf(smollm, tmp_path_factory):
    """Gives SmolLM2 at a quantisation, converted once by the code under test."""
    from backends.convert.writer import convert
    from backends.protocol.requests import Convert

    folder = tmp_path_factory.mktemp("smollm")

    def converted(quantisation):
        path = folder / f"SmolLM2-{quantisation}.gguf"
        if not path.exists():
            convert(Convert(str(smollm), str(path), quantisation), lambda _: None)
        return path

    yield converted
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="session")
def minilm():
    return fetched(assets.EMBEDDER)


def _as_gguf(source, tmp_path_factory, quantisation="F16"):
    from backends.convert.writer import convert
    from backends.protocol.requests import Convert

    path = tmp_path_factory.mktemp("search") / f"{source.name}-{quantisation}.gguf"
    convert(Convert(str(source), str(path), quantisation), lambda _: None)
    return path


@pytest.fixture(scope="session")
def minilm_gguf(minilm, tmp_path_factory):
    return _as_gguf(minilm, tmp_path_factory)


@pytest.fixture(scope="session")
def reranker_gguf(tmp_path_factory):
    return _as_gguf(fetched(assets.RERANKER), tmp_path_factory)


@pytest.fixture(scope="session")
def whisper():
    return fetched(assets.WHISPER)


@pytest.fixture(scope="session")
def whisper_gguf(whisper, tmp_path_factory):
    return _as_gguf(whisper, tmp_path_factory, "Q8_0")


@pytest.fixture(scope="session")
def sound_server():
    from tests.support.speech import SoundServer

    # Not pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as folder, closing(SoundServer(Path(folder))) as server:
        yield server
