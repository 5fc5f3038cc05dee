import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.formats.metadata import read_config
from backends.protocol.failure import HomespunError
from tests.support.data import HYBRID, HYBRID_GGUF, PROJECTOR, WINDOW, WINDOW_GGUF

GGUF = WINDOW_GGUF.read_bytes()


@pytest.mark.parametrize(("folder", "file"), [(HYBRID, HYBRID_GGUF), (WINDOW, WINDOW_GGUF)])
def test_a_folder_and_its_gguf_describe_the_same_caches(folder, file):
    def caches(path):
        return [(n.token_bytes, n.window, n.state_bytes) for n in read_config(path).layers]

    assert caches(folder) == caches(file)
    assert len(set(caches(file))) == 2


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\3\4 and so on", "not a GGUF model"),
        (GGUF[:300], "cut short"),
        (GGUF[: len(GGUF) // 2], "cut short"),
        (b"GGUF\3\0\0\0" + b"\xff" * 16, "damaged header"),
        (PROJECTOR.read_bytes(), "image part"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, content, said):
    path = tmp_path / "model.gguf"
    path.write_bytes(content)
    with pytest.raises(HomespunError, match=said) as raised:
        read_config(path)
    assert str(path) in raised.value.failure.message


@pytest.mark.parametrize(
    ("name", "keep", "said"),
    [
        ("model.safetensors", 100_000, "cut short"),
        ("model.safetensors", None, "no model.safetensors"),
        ("config.json", 40, "not valid JSON"),
        ("tokenizer.json", None, "no tokenizer.json"),
    ],
)
def test_a_damaged_folder_names_the_file(tmp_path, name, keep, said):
    file = shutil.copytree(WINDOW, tmp_path / "model") / name
    file.write_bytes(file.read_bytes()[:keep]) if keep else file.unlink()
    with pytest.raises(HomespunError, match=said):
        read_config(file.parent)


@given(st.lists(st.tuples(st.integers(4, 1500), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_header_is_read_or_refused_but_never_a_bug(tmp_path, damage):
    content = bytearray(GGUF)
    for at, byte in damage:
        content[at] = byte
    (path := tmp_path / "model.gguf").write_bytes(content)
    try:
        assert read_config(path).layers
    except HomespunError as error:
        assert error.failure.kind == "bad_model"
