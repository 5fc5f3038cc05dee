"""The quick checks. `packaging/build.py` is the slow one, and tests what it has built."""

import ast
import configparser
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtGui import QImageReader

from backends import spawn
from bootstrap import assets, llama_build
from bootstrap.shell import ROOT, SetupError
from desktop import APP_ID
from frozen import contents, icons, user_path
from installer import engine, linux, main, target, windows
from installer.target import Recipe, Target
from release_feed import write_feed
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


@pytest.mark.parametrize(("system", "ending"), [("linux", ".deb"), ("windows", "-setup.exe")])
def test_the_release_commands_give_each_edition_an_update(system, ending, tmp_path, monkeypatch):
    """Follows the workflow's command lines through the real parser to the feed."""
    address = "https://example.org/releases"

    def build(wanted, updates, homepage, app_only):
        assert updates == address and not app_only
        wanted.download(ending).touch()
        return []

    monkeypatch.setattr(main, "build", build)
    monkeypatch.setattr(target, "DIST", tmp_path)
    monkeypatch.setattr(Target, "here", lambda nvidia: Target(system, "x86_64", nvidia))
    job = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"][system]
    (command,) = [step["run"] for step in job["steps"] if "build.py" in step.get("run", "")]
    for edition in job["strategy"]["matrix"]["edition"]:
        line = re.sub(r"\$(env:)?\w+", address, command.replace("${{ matrix.edition }}", edition))
        with monkeypatch.context() as runner:
            runner.setattr(sys, "platform", "linux")  # a Mac would refuse --nvidia
            assert main.main(shlex.split(line)[2:]) == 0
    write_feed(tmp_path)
    offered = json.loads((tmp_path / "release.json").read_text())["downloads"]
    assert set(offered) == {f"{system}-x86_64", f"{system}-x86_64-nvidia"}


def test_the_windows_programs_use_utf8_and_long_paths():
    settings = ElementTree.parse(windows.MANIFEST).find(".//{*}windowsSettings")
    assert {each.tag: each.text for each in settings} == {
        "{http://schemas.microsoft.com/SMI/2019/WindowsSettings}activeCodePage": "UTF-8",
        "{http://schemas.microsoft.com/SMI/2016/WindowsSettings}longPathAware": "true",
    }
    assert "windows.MANIFEST" in (ROOT / "packaging/homespun.spec").read_text()


@pytest.mark.slow
def test_llama_cpp_knows_every_build_option():
    """CMake ignores a misspelt or renamed option, and the default then applies."""
    targets = [Target("windows", "x86_64", nvidia=True), Target("macos", "arm64")]
    options = {name for wanted in targets for name in engine.cmake_options(wanted)}
    fetched(assets.TEMPLATES)  # these come out of the source archive, so it is there too
    known = set()
    source = assets.ASSETS.parent / f"llama_cpp_python-{llama_build.VERSION}.tar.gz"
    with tarfile.open(source) as archive:
        for member in archive:
            if re.search(r"/llama\.cpp/(.*/)?CMakeLists\.txt$", member.name):
                known.update(re.findall(r"\w+", archive.extractfile(member).read().decode()))
    assert {name for name in options - known if not name.startswith("CMAKE_")} == set()


# Qt rejects the last entry of a correct ICNS table of contents. That size is stored twice.
@pytest.mark.qt_log_ignore("Table of contents contains a bad entry", extend=True)
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("ico", {16, 24, 32, 48, 64, 128, 256}), ("icns", {32, 64, 128, 256, 512, 1024})],
)
def test_another_reader_finds_the_icon_at_every_size(recipe, name, sizes):
    reader, found = QImageReader(str(recipe.target.icons / f"homespun.{name}")), set()
    for index in range(reader.imageCount()):
        reader.jumpToImage(index)
        picture = reader.read()
        found.add(size := picture.width())
        assert picture.pixelColor(size // 2, size * 3 // 16).name() == "#b4501e"
        assert picture.pixelColor(0, 0).alpha() == 0
    assert found == sizes


def source_modules():
    for package in ("backends", "desktop"):
        for file in (ROOT / package).rglob("*.py"):
            name = ".".join(file.relative_to(ROOT).with_suffix("").parts)
            yield name.removesuffix(".__init__"), file


def test_no_module_is_hidden_from_the_freezer(monkeypatch):
    """A folder without `__init__.py` imports from source, but the search for modules skips it."""
    monkeypatch.setattr(contents, "has_mlx", lambda: True)
    names = {name for name, _ in source_modules() if "." in name}
    names -= {name for name in names if ".python.guest." in name}  # these are in the WebAssembly
    assert names - set(contents.modules_named_at_run_time()) == set()


def helpers_that_the_app_starts():
    for module, file in source_modules():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if not (isinstance(node, ast.Call) and node.args):
                continue
            if ast.unparse(node.func).rpartition(".")[2] in ("spawn", "command_for", "Helper"):
                if isinstance(node.args[0], ast.Constant):
                    yield node.args[0].value
                elif ast.unparse(node.args[0]) == "__name__":
                    yield module


@pytest.mark.slow
def test_the_installed_app_runs_its_own_helpers_and_no_other_module(monkeypatch):
    ran = {}
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(spawn, "is_frozen", lambda: True)
    monkeypatch.setattr(runpy, "run_module", lambda name, **_: ran.update({name: sys.argv[1:]}))
    script = (ROOT / "packaging/frozen/start_helper.py").read_text("utf-8")

    def start(module):
        monkeypatch.setattr(sys, "argv", [*spawn.command_for(module), "an argument"])
        exec(script, {"__name__": "__main__"})

    wanted = set(helpers_that_the_app_starts())
    assert wanted and wanted <= dict(source_modules()).keys()
    for module in wanted:
        with pytest.raises(SystemExit):  # or the app's own script would follow
            start(module)
    start("this")
    assert ran == {module: ["an argument"] for module in wanted}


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
