import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from bootstrap import assets, llama_build
from bootstrap.shell import SetupError
from installer import engine
from installer.target import Target
from tests.support.needs import fetched

PYTHON = Path(sys.executable)
PATCH = "Why.\n\n--- a/code.c\n+++ b/code.c\n@@ -1,2 +1,2 @@\n one\n-{}\n+{}\n"


@pytest.fixture
def patches(tmp_path, monkeypatch):
    (folder := tmp_path / "Prøve patches").mkdir()
    monkeypatch.setattr(llama_build, "PATCHES", folder)
    return folder


@pytest.mark.slow
def test_every_patch_applies_to_the_pinned_source(tmp_path):
    lines = [
        line
        for patch in llama_build.PATCHES.glob("*.patch")
        for line in patch.read_text("utf-8").splitlines()
    ]
    top = f"llama_cpp_python-{llama_build.VERSION}"
    files = {f"{top}/{line[6:]}" for line in lines if line.startswith("+++ b/")}
    added = {line[1:] for line in lines if line.startswith("+") and not line.startswith("+++")}
    fetched(assets.TEMPLATES)  # these come out of the source archive, so it is there too
    with tarfile.open(assets.ASSETS.parent / f"{top}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path, (member for member in archive if member.name in files))
    llama_build.apply_patches(tmp_path / top, PYTHON, llama_build.patches())
    patched = {line for file in files for line in (tmp_path / file).read_text("utf-8").splitlines()}
    assert added and added <= patched


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_patches_apply_in_order_with_no_tools_and_either_line_ending(
    patches, tmp_path, monkeypatch, newline
):
    monkeypatch.setenv("PATH", "")
    (patches / "02.patch").write_text(PATCH.format("three", "four"), newline=newline)
    (patches / "01.patch").write_text(PATCH.format("two", "three"), newline=newline)
    (tmp_path / "code.c").write_bytes(b"one\ntwo\n")
    llama_build.apply_patches(tmp_path, PYTHON, llama_build.patches())
    assert (tmp_path / "code.c").read_bytes() == b"one\nfour\n"


@pytest.mark.parametrize(
    "text",
    [PATCH.format("other", "new"), PATCH.format("two", "new").replace("code", "gone"), "Why.\n"],
    ids=["changed line", "missing file", "no diff"],
)
def test_a_patch_that_does_not_apply_is_named(patches, tmp_path, text):
    (patches / "stale.patch").write_text(text)
    (tmp_path / "code.c").write_text("one\ntwo\n")
    with pytest.raises(SetupError, match=r"stale\.patch does not apply"):
        llama_build.apply_patches(tmp_path, PYTHON, llama_build.patches())
    assert (tmp_path / "code.c").read_text() == "one\ntwo\n"


def test_cached_builds_follow_the_bytes_of_the_patches_and_kernels(patches, tmp_path, monkeypatch):
    def cached():
        return {
            llama_build.build_key("cpu"),
            engine.source_key(),
            engine.libraries_key(Target("linux", "x86_64")),
        }

    (patches / "01.patch").write_text(PATCH.format("two", "three"))
    before = cached()
    monkeypatch.setattr(llama_build, "PATCHES", shutil.copytree(patches, tmp_path / "clone"))
    assert cached() == before
    (tmp_path / "clone/01.patch").write_text(PATCH.format("two", "four"))
    assert cached().isdisjoint(before)
    before, kernels = cached(), shutil.copytree(llama_build.KERNELS, tmp_path / "kernels")
    monkeypatch.setattr(llama_build, "KERNELS", kernels)
    assert cached() == before
    (kernels / "simd.h").write_text("")
    assert cached().isdisjoint(before)
