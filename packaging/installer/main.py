"""The steps of a build, in order."""

import argparse
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from bootstrap import assets, llama_build
from bootstrap.shell import ROOT, SetupError, run_step, say
from installer import engine, environment, linux, macos, windows
from installer.target import DIST, PACKAGING, Recipe, Target

_PACKERS = {"linux": linux, "windows": windows, "macos": macos}
_TINY_MODEL = ROOT / "tests/data/models/tiny-hybrid-gguf/tiny-hybrid-F16.gguf"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description="Build Homespun's installer for this system.")
    parser.add_argument("--nvidia", action="store_true", help="the NVIDIA edition, with CUDA")
    parser.add_argument(
        "--updates",
        type=_web_address,
        metavar="URL",
        help="the folder that holds release.json; without it the app has no Check for updates",
    )
    parser.add_argument("--homepage", type=_web_address, metavar="URL", help="shown by installers")
    parser.add_argument("--app-only", action="store_true", help="stop before packing the installer")
    chosen = parser.parse_args(arguments)
    if chosen.nvidia and sys.platform == "darwin":
        parser.error("macOS has no CUDA, so there is no NVIDIA edition for it")
    try:
        target = Target.here(chosen.nvidia)
        for made in build(target, chosen.updates or "", chosen.homepage or "", chosen.app_only):
            print(made)
    except SetupError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _web_address(text: str) -> str:
    address = urlsplit(text)
    is_local = address.scheme == "http" and address.hostname in ("127.0.0.1", "localhost", "::1")
    if not (is_local or (address.scheme == "https" and address.hostname)):
        raise argparse.ArgumentTypeError(f"{text} is not an https address")
    return text


def build(target: Target, updates: str, homepage: str, app_only: bool) -> list[Path]:
    packer = _PACKERS[target.system]
    packer.require_tools()
    python = environment.prepare(target)
    libraries = engine.libraries(target, python)
    recipe = Recipe(target, str(libraries), str(engine.source_folder(python)), updates, homepage)
    freeze(recipe, python)
    packer.finish_app(recipe)
    self_test(target, python)
    if app_only:
        return [target.app]
    say("Packing...")
    DIST.mkdir(exist_ok=True)
    made: list[Path] = packer.pack(recipe, python)
    return made


def freeze(recipe: Recipe, python: Path) -> None:
    say("Freezing the app...")
    work = recipe.target.work
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    folders = ["--workpath", str(work / "scratch"), "--distpath", str(work)]
    run_step(
        [python, "-m", "PyInstaller", "--noconfirm", *folders, PACKAGING / "homespun.spec"],
        "PyInstaller failed. Its message is above.",
        {"HOMESPUN_RECIPE": recipe.as_json(), "PYTHONPATH": str(PACKAGING)},
    )


def self_test(target: Target, python: Path) -> None:
    """With a GGUF file, and with safetensors, which go through MLX or the converter."""
    assets.fetch_model(python)
    has_display = target.system != "linux" or os.environ.get("DISPLAY")
    screen = [] if has_display else ["xvfb-run", "--auto-servernum"]
    for model in (_TINY_MODEL, assets.MODEL):
        say(f"Testing the built app with {model.name}...")
        with tempfile.TemporaryDirectory(prefix="homespun-") as home:
            speech: list[str | Path] = ["--transcribe", assets.WHISPER, _clip(Path(home), python)]
            run_step(
                [*screen, target.command, "doctor", "--self-test", model, *speech],
                "The built app failed its self-test, so no installer was made.",
                {"HOMESPUN_HOME": home, "HOMESPUN_DEBUG": "1"},
                lambda line: say(f"  {line.rstrip()}"),
            )


def _clip(folder: Path, python: Path) -> Path:
    """The sample of speech in whisper.cpp's source."""
    with tarfile.open(llama_build.whisper_archive(python)) as members:
        sample = members.extractfile(next(m for m in members if m.name.endswith("/jfk.mp3")))
        assert sample
        (clip := folder / "speech.mp3").write_bytes(sample.read())
    return clip
