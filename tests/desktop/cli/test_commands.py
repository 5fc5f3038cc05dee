import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import homespun, homespun_json
from tests.support.data import WINDOW_GGUF

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="other systems always have a display"
)


def test_pull_list_and_remove(hub):
    hub.repositories["org/tiny"] = dict.fromkeys(
        ["a-F16.gguf", "a-Q8_0.gguf"], WINDOW_GGUF.read_bytes()
    )
    assert homespun_json("models") == homespun_json("chats", "list") == []
    pulled = [homespun_json("pull", name) for name in ("org/tiny:F16", "org/tiny:Q8_0")]
    assert homespun_json("models") == pulled
    assert "org/tiny:F16, org/tiny:Q8_0" in homespun("rm", "org/tiny", status=2).stderr
    homespun("rm", "org/tiny:F16")
    assert [Path(model["path"]).exists() for model in pulled] == [False, True]
    assert "org/tiny:Q8_0  1.2 MB" in homespun("models").stdout


def test_rm_never_deletes_a_file_given_by_path(tmp_path):
    (file := tmp_path / "mine.gguf").write_text("mine")
    assert "`homespun models` lists them" in homespun("rm", file, status=1).stderr
    assert file.exists()


def test_an_unknown_chat_or_command_is_explained():
    assert "homespun chats list" in homespun("chats", "export", "nope", status=1).stderr
    assert "No such command" in homespun("rnu", status=2).stderr


def test_doctor_reports_the_engines():
    found = homespun_json("doctor")
    llama = found["engines"][0]
    assert (llama["name"], llama["available"], "rpc" in llama["backends"]) == (
        "llama.cpp",
        True,
        True,
    )
    assert 0 < found["memory_available"] <= found["memory_total"]
    assert found["processor"] in homespun("doctor").stdout


@linux_only
@pytest.mark.parametrize("platform", [{}, {"QT_QPA_PLATFORM": "xcb"}])
def test_without_a_display_it_points_to_run(platform):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    assert "`homespun run MODEL`" in homespun(env=environment | platform, status=1).stderr


def test_the_windows_process_stays_light():
    script = "import sys, desktop.cli.main, desktop.ui.application; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"llama_cpp", "mlx", "numpy", "huggingface_hub", "httpx2", "jinja2"}.isdisjoint(loaded)
