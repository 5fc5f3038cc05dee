import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from backends.protocol.events import Progress
from desktop.cli.output import Reporter
from tests.support.cli import COMMAND, homespun, homespun_json, start, wait_until
from tests.support.data import WINDOW_GGUF
from tests.support.exports import chatgpt_chat
from tests.support.hub import TOKEN

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="other systems always have a display"
)


@pytest.mark.slow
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


@pytest.mark.slow
def test_search_info_and_recommend(hub, calibrated):
    hub.repositories["org/tiny"] = {"a-F16.gguf": WINDOW_GGUF.read_bytes(), "README.md": b"# Tiny"}
    assert homespun_json("search", "tin") == [{"name": "org/tiny", "downloads": 0, "likes": 0}]
    page = homespun_json("info", "org/tiny", "--context", 1024)
    (version,) = page["versions"]
    assert (page["architecture"], page["card"], version["name"]) == (
        "gemma3",
        "# Tiny",
        "org/tiny:F16",
    )
    assert (version["supported"], version["fit"], version["context"]) == (True, "fits", 1024)
    assert (
        homespun_json("info", WINDOW_GGUF, "--context", 1024)["versions"][0]["memory"]["total"]
        == version["memory"]["total"]
    )
    assert "Fits" in homespun("info", "org/tiny").stdout
    assert sum(entry["recommended"] for entry in homespun_json("recommend")) == 1
    assert homespun_json("models") == []


@pytest.mark.slow
def test_unfinished_downloads_are_listed_and_resumed(hub):
    hub.repositories["org/tiny"], hub.stall_at = {"a-F16.gguf": WINDOW_GGUF.read_bytes()}, 500_000
    with start("pull", "org/tiny") as pull:
        wait_until(
            lambda: homespun_json("downloads") == [{"name": "org/tiny:F16", "downloaded": 500_000}]
        )
        pull.kill()
    hub.stall_at = None
    assert homespun_json("pull", "--resume")["name"] == "org/tiny:F16"
    assert homespun_json("downloads") == []


def test_settings_are_shown_in_words():
    homespun("add", WINDOW_GGUF)
    shown = homespun("settings", WINDOW_GGUF, "--local", "--no-flash-attention").stdout
    rows = dict(line.split(maxsplit=1) for line in shown.splitlines())
    assert (rows["peers"], rows["flash_attention"], rows["batch"]) == ("none", "off", "automatic")


def test_a_logged_stage_does_not_run_into_its_note(capsys):
    Reporter()(Progress("load", note="asking the other computers"))
    assert capsys.readouterr().err == "Loading: asking the other computers\n"


@pytest.mark.slow
def test_a_models_settings_are_kept_and_flags_go_over_them():
    homespun("add", WINDOW_GGUF)
    homespun("settings", WINDOW_GGUF, "--context", 256)
    kept = homespun_json("settings", WINDOW_GGUF, "--threads", 1)
    assert (kept["context"], kept["threads"], kept["cache_type"]) == (256, 1, None)
    assert homespun_json("run", WINDOW_GGUF, "say a")["context"] == 256
    assert homespun_json("run", WINDOW_GGUF, "say a", "--context", 512)["context"] == 512
    assert homespun_json("settings", WINDOW_GGUF, "--reset")["context"] is None
    assert homespun_json("models")[0]["last_used"] > "2026"


def test_config_and_login(hub, tmp_path):
    changed = homespun_json("config", "--models-folder", tmp_path / "big", "--unload-after", 0)
    assert (
        changed
        == homespun_json("config")
        == {
            "models_folder": str(tmp_path / "big"),
            "unload_after": 0,
            "read_ahead": True,
            "speculation": True,
            "cache_limit": 8,
            "mirror": None,
            "embedding_model": None,
            "reranking_model": None,
            "expand_questions": True,
            "as_ollama": False,
            "fallback_model": None,
            "save_prefixes": True,
            "prefixes_size": 0,
            "web_search": None,
            "searxng_address": None,
        }
    )
    assert "starts with https://" in homespun("config", "--mirror", "nonsense", status=2).stderr
    assert homespun_json("login", given=f"{TOKEN}\r\n".encode()) == {"name": "tester"}
    assert (tmp_path / "hf/token").read_text() == TOKEN


def test_a_model_runs_where_nothing_can_be_saved(home):
    home.write_text("a file, where the folder should be")
    assert homespun("run", WINDOW_GGUF, "say otter", "--temp=0").stdout == "otter\n"


def test_rm_never_deletes_a_file_given_by_path(tmp_path):
    (file := tmp_path / "mine.gguf").write_text("mine")
    assert "`homespun models` lists them" in homespun("rm", file, status=1).stderr
    assert file.exists()


@pytest.mark.slow
def test_chats_are_imported_found_organised_exported_and_restored(tmp_path):
    (path := tmp_path / "conversations.json").write_text(json.dumps([chatgpt_chat("Trip")]))
    assert [homespun_json("chats", "import", path)["imported"] for _ in range(2)] == [1, 0]
    (found,) = homespun_json("chats", "search", "cafe")
    assert (found["title"], found["snippet"]) == ("Trip", "[Image] Où est le café ?")
    edited = homespun_json("chats", "edit", "Trip", "--title", "Paris", "--pin", "--folder", "Away")
    assert homespun_json("chats", "list") == [edited]
    assert (edited["title"], edited["pinned"], edited["folder"]) == ("Paris", True, "Away")
    exported = homespun_json("chats", "export", "--all")
    pdf = subprocess.check_output([*COMMAND, "chats", "export", "Paris", "--format", "pdf"])
    assert (pdf[:5], len(exported[0]["messages"])) == (b"%PDF-", 3)

    backup, _by_the_import = homespun_json("chats", "backups", "--now")
    for command in (("rm", "Paris"), ("undelete", "Paris"), ("rm", "Paris")):
        homespun("chats", *command)
    assert homespun_json("chats", "list", "--bin") == [edited]
    assert homespun_json("chats", "empty-bin")["deleted"] == 1
    restored = homespun_json("chats", "restore", backup["path"])
    assert (restored["chats"], restored["messages"]) == (1, 3)
    assert homespun_json("chats", "export", "--all") == exported


def test_an_unknown_chat_or_command_is_explained():
    assert "homespun chats list" in homespun("chats", "export", "nope", status=1).stderr
    assert "No such command" in homespun("rnu", status=2).stderr


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_self_test_passes_and_leaves_the_persons_chats_alone():
    found = homespun_json("doctor", "--self-test", WINDOW_GGUF)
    assert found["passed"] and "from llama.cpp on" in found["checks"][2]["found"]
    assert homespun_json("chats", "list") == []


@linux_only
@pytest.mark.parametrize("platform", [{}, {"QT_QPA_PLATFORM": "xcb"}])
def test_without_a_display_it_points_to_run(platform):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    assert "`homespun run MODEL`" in homespun(env=environment | platform, status=1).stderr


def test_the_windows_process_stays_light():
    script = "import sys, desktop.cli.main, desktop.ui.application; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {
        "llama_cpp",
        "mlx",
        "numpy",
        "psutil",
        "huggingface_hub",
        "httpx2",
        "jinja2",
        "ziamath",
    }.isdisjoint(loaded)
