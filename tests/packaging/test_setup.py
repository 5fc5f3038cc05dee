import os
import site
import subprocess
import sys
import tomllib
import zipfile

import pytest

from backends.hardware.gpus import Gpu
from bootstrap import assets, environment, llama_build, main, system
from bootstrap.shell import ROOT, SetupError
from check_catalogue import problem_with
from desktop.models.reference import RepositoryReference
from tests.support.data import WINDOW_GGUF

CUDA, VULKAN = Gpu("cuda", "RTX"), Gpu("vulkan", "RTX")


@pytest.mark.parametrize(
    ("gpus", "nvcc", "backends"),
    [
        ([], "nvcc", ["cpu"]),
        ([CUDA, VULKAN], "nvcc", ["cuda", "vulkan", "cpu"]),
        ([CUDA, VULKAN], None, ["vulkan", "cpu"]),
        ([Gpu("metal", "M2")], None, ["metal", "cpu"]),
    ],
)
def test_a_gpu_build_needs_both_a_device_and_its_tools(monkeypatch, gpus, nvcc, backends):
    monkeypatch.setattr(llama_build, "find_nvcc", lambda: nvcc)
    assert llama_build.candidates(gpus) == backends


def test_a_source_folder_outside_ascii_is_found_in_any_code_page(tmp_path, monkeypatch):
    file, source = tmp_path / "Lib/site-packages/_editable_impl_homespun.pth", "C:\\Søren 試験"
    file.parent.mkdir(parents=True)
    file.write_text(f"{source}\n{source}", "utf-8")
    for _ in range(2):
        environment.escape_source_paths(tmp_path)
    monkeypatch.setattr(sys, "path", [])
    site.addpackage(file.parent, file.name, set())
    assert (file.read_bytes().isascii(), sys.path) == (True, [source])


def test_a_gpu_build_that_fails_gives_way_to_the_cpus(monkeypatch, tmp_path, capsys):
    def no_compiler():
        raise SetupError("No compiler.")

    monkeypatch.setenv("HOMESPUN_BUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(system, "require_compiler", no_compiler)
    wheel = tmp_path / llama_build.build_key("cpu") / "llama.whl"
    wheel.parent.mkdir()
    wheel.touch()
    assert llama_build.wheel_for(["cuda", "cpu"], sys.executable) == wheel
    assert "Going on without cuda" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="system packages are a Linux matter")
def test_an_ordinary_user_is_given_the_exact_command(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(system.shutil, "which", lambda name: name == "dnf")
    with pytest.raises(SetupError, match=r"sudo dnf install -y b$"):
        system.require([system.Need(lambda: False, "a", "b", "c"), system.Need(lambda: 1, *"xyz")])


@pytest.mark.parametrize(
    ("given", "fetch", "passed"),
    [(["--large", "-x"], "fetch_large", ["tests/large", "-x"]), (["-x"], "fetch", ["-x"])],
)
def test_large_models_are_fetched_and_run_only_when_asked_for(monkeypatch, given, fetch, passed):
    steps = []

    def run(command, cwd):
        steps.append(command[3:])
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(system, "require", lambda needs: None)
    monkeypatch.setattr(environment, "prepare", lambda with_tests: None)
    for name in ("fetch", "fetch_large"):
        monkeypatch.setattr(assets, name, lambda python, name=name: steps.append(name))
    monkeypatch.setattr(subprocess, "run", run)
    assert (main.main(["--test", *given]), steps) == (0, [fetch, passed])


def test_the_launcher_builds_the_version_that_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert f"llama-cpp-python=={llama_build.VERSION}" in project["dependencies"]


@pytest.mark.slow
def test_the_wheel_holds_everything_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    script = (
        "import sys, desktop; from desktop.cli.main import run_command\n"
        "from PySide6.QtWidgets import QApplication\n"
        "from desktop.ui.windows import make_window\n"
        "application = QApplication(); window = make_window(); window.show(); window.close()\n"
        "from desktop.markdown import manual; print(manual.FOLDER, manual.contents()['api.md'])\n"
        "print(desktop.__file__); run_command(['run', sys.argv[1], 'say otter', '--temp=0'])"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, WINDOW_GGUF],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        stdin=subprocess.DEVNULL,
        text=True,
    )
    assert output.splitlines() == [
        f"{site / 'desktop/docs'} The local API",
        str(site / "desktop/__init__.py"),
        "otter",
    ]


def test_the_catalogue_check_notices_what_has_changed(hub):
    hub.repositories["org/m"] = {"m-Q4_0.gguf": b"x" * 1000}
    assert problem_with(RepositoryReference("org/m", "Q4_0"), 1e-6) is None
    assert "not 2" in problem_with(RepositoryReference("org/m", "Q4_0"), 2)
    assert "no complete Q8_0" in problem_with(RepositoryReference("org/m", "Q8_0"), 2)
    assert "not found" in problem_with(RepositoryReference("org/gone"), None)
