"""The quick checks. `packaging/build.py` is the slow one, and tests what it has built."""

import configparser
import os
import re
import shutil
import struct
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtGui import QImageReader

from bootstrap import assets
from bootstrap.shell import ROOT, SetupError
from desktop import APP_ID
from frozen import contents, icons, user_path
from installer import engine, linux, main, target, windows
from installer.target import Recipe, Target
from tests.support.needs import fetched, program

on_debian = pytest.mark.skipif(not shutil.which("dpkg"), reason="the Linux build needs Debian")


@pytest.fixture
def recipe(tmp_path, monkeypatch, qapp):
    """For a stand-in app, which is one of the system's programs."""
    monkeypatch.setattr(target, "ROOT", tmp_path / "a folder")
    monkeypatch.setattr(target, "DIST", tmp_path)
    made = Recipe(Target.here(), str(tmp_path / "engine"), "", homepage="https://example.org/?a&b")
    (made.target.app / "_internal").mkdir(parents=True)
    shutil.copy(shutil.which("echo") or sys.executable, made.target.app / "homespun")
    (made.target.work / "LICENCES.txt").write_text("MIT")
    icons.write_all(made.target.icons)
    return made


def run(*command, **more):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **more).stdout


@on_debian
def test_the_deb_has_a_command_a_menu_entry_and_valid_metadata(recipe, tmp_path):
    deb, root = linux.make_deb(recipe), tmp_path / "root"
    run("dpkg-deb", "-x", deb, root)
    assert run(root / "usr/bin/homespun", "hello") == "hello\n"
    assert re.fullmatch(
        r"libc6 \(>= 2\.\d+\), ca-certificates\n", run("dpkg", "-f", deb, "Depends")
    )
    entry = root / f"usr/share/applications/{APP_ID}.desktop"
    assert run(program("desktop-file-validate"), entry) == ""
    run(program("appstreamcli"), "validate-tree", "--no-net", root)
    assert (root / f"usr/share/icons/hicolor/48x48/apps/{APP_ID}.png").exists()
    assert "/home" not in run("dpkg-deb", "-c", deb).replace("/homespun", "")


@on_debian
def test_the_archive_joins_the_menu_from_any_folder_and_leaves_it(recipe, tmp_path):
    (folder := tmp_path / 'Prøve $1 "50%"').mkdir()
    run("tar", "-xf", linux.make_archive(recipe), "-C", folder)
    run(folder / "Homespun/add-to-menu.sh")
    local = tmp_path / "user/.local"
    assert run(local / "bin/homespun", "hello") == "hello\n"
    entry = local / f"share/applications/{APP_ID}.desktop"
    assert run(program("desktop-file-validate"), entry) == ""
    (fields := configparser.RawConfigParser()).read(entry, "utf-8")
    wanted = rf'"{tmp_path}/Prøve \\$1 \\"50%%\\"/Homespun/homespun" %f'
    assert fields["Desktop Entry"]["Exec"] == wanted
    run(folder / "Homespun/add-to-menu.sh", "--remove")
    assert not entry.exists() and not (local / "bin/homespun").is_symlink()


@on_debian
@pytest.mark.parametrize(
    ("flags", "said"),
    [(["-Wl,-rpath,$ORIGIN:"], "outside the app"), (["-l:libanl.so.1"], "needs libanl.so.1")],
)
def test_a_library_that_would_not_be_found_safely_fails_the_build(recipe, flags, said):
    library = recipe.target.app / "_internal/libnew.so"
    run("cc", "-shared", "-Wl,--no-as-needed", "-o", library, "-xc", os.devnull, *flags)
    with pytest.raises(SetupError, match=said):
        linux.requirements(recipe.target.app)


@on_debian
def test_the_nsis_script_compiles_without_a_warning(recipe):
    program("makensis")
    (setup,) = windows.pack(recipe, sys.executable)
    assert b'level="asInvoker"' in setup.read_bytes()


@on_debian
def test_the_workflows_pass_actionlint():
    tools = fetched(assets.WORKFLOW_LINTERS) / "bin"
    files = list(ROOT.glob(".github/workflows/*.yml"))
    assert len(files) == 2
    run(tools / "actionlint", "-shellcheck", tools / "shellcheck", *files)
    run(tools / "shellcheck", ROOT / "packaging/linux/add-to-menu.sh")


def test_a_release_has_the_nvidia_editions():
    jobs = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]
    assert all(
        "--nvidia" in jobs[name]["strategy"]["matrix"]["edition"] for name in ("linux", "windows")
    )


@pytest.mark.parametrize(
    ("wanted", "on"),
    [
        (Target("linux", "x86_64"), {"VULKAN", "RPC"}),
        (Target("windows", "x86_64", nvidia=True), {"CUDA", "VULKAN", "RPC"}),
        (Target("macos", "arm64"), {"METAL", "METAL_EMBED_LIBRARY", "RPC"}),
        (Target("macos", "x86_64"), {"METAL_EMBED_LIBRARY", "RPC"}),
    ],
)
def test_no_edition_is_tuned_to_the_computer_that_builds_it(wanted, on):
    options = engine.cmake_options(wanted)
    switched_on = {name[5:] for name in options if name[:5] == "GGML_" and options[name] == "ON"}
    assert switched_on == on | {"BACKEND_DL", "CPU_ALL_VARIANTS"}
    assert options["GGML_NATIVE"] == "OFF"


def test_the_icons_can_be_read(recipe):
    reader = QImageReader(str(recipe.target.icons / "homespun.ico"))
    assert reader.imageCount() == 7 and reader.read().pixelColor(8, 3).name() == "#b4501e"
    apple = recipe.target.icons / "homespun.icns"
    assert struct.unpack(">4sI", apple.read_bytes()[:8]) == (b"icns", apple.stat().st_size)
    assert QImageReader(str(apple)).imageCount() == 6


def test_every_module_and_helper_is_frozen():
    source = [file for name in ("backends", "desktop") for file in (ROOT / name).rglob("*.py")]
    names = {".".join(file.relative_to(ROOT).with_suffix("").parts) for file in source}
    missing = names - set(contents.modules_named_at_run_time())
    assert all(
        name.endswith("__init__") or (".mlx" in name and not contents.has_mlx()) for name in missing
    )
    helpers = re.findall(r'spawn\(\s*("[\w.]+")', "".join(f.read_text("utf-8") for f in source))
    dispatcher = (ROOT / "packaging/frozen/start_helper.py").read_text()
    assert len(helpers) >= 3 and all(helper in dispatcher for helper in helpers)


@pytest.mark.parametrize("address", ["http://example.org/feed", "example.org", "https://"])
def test_updates_are_never_read_in_the_clear(address, capsys):
    with pytest.raises(SystemExit):
        main.main(["--updates", address])
    assert "is not an https address" in capsys.readouterr().err


@given(st.lists(st.text(r'ab:\%" é'), max_size=40))
def test_the_windows_path_gains_one_entry_and_is_given_back_whole(entries):
    before, folder = ";".join(entries), r"C:\Users\Zoë\Homespun"
    added = user_path.edited(before, folder, True)
    assert added.split(";")[-1] == folder
    assert user_path.edited(added, folder.upper() + "\\", True) == added
    assert user_path.edited(added, folder, False) == before
