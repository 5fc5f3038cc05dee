import json
import os
import signal
import sys

import psutil
import pytest

from backends.protocol import wire
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message
from desktop.common import paths
from desktop.documents import folders, reader, wording
from desktop.documents.settings import DRAFTS
from desktop.store import purging, upkeep
from tests.support.api import said, serving
from tests.support.cli import homespun, homespun_json
from tests.support.data import ENGINES, HYBRID, HYBRID_GGUF, PROJECTOR, WINDOW_GGUF, files_of
from tests.support.files import COLOURS, as_address, manual, picture
from tests.support.searching import best

NEVER = CancelToken()


def quiet(_):
    pass


@pytest.fixture
def documents(app):
    return app.documents


@pytest.fixture
def folder(tmp_path):
    files = {
        "boiler.txt": "To reset the boiler, hold the green button.",
        "sub/pets.md": "# Pets\nThe dog is fed at six.",
        "東京.txt": "東京タワーは赤いです。",
        "blob.bin": "\0\1\2",
        ".env": "SECRET=1",
        ".gitignore": "build/",
        "build/out.txt": "made",
        "node_modules/x.js": "made",
    }
    for name, text in files.items():
        (path := tmp_path / "notes" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return tmp_path / "notes"


def test_a_folder_says_what_it_left_out_and_has_limits(documents, folder, monkeypatch):
    contents = documents.blobs.contents(documents.attach(folder, quiet, NEVER))
    assert [file.name for file in contents.files] == ["boiler.txt", "sub/pets.md", "東京.txt"]
    assert contents.left_out == (
        "blob.bin is not text.",
        ".env is hidden.",
        ".gitignore is hidden.",
        "build is in .gitignore.",
        "node_modules was made by a tool.",
    )
    monkeypatch.setattr(folders, "MOST_FILES", 2)
    with pytest.raises(HomespunError, match="notes holds over 2 files"):
        documents.attach(folder, quiet, NEVER)


def test_a_collection_reads_only_what_changed_and_outlives_its_folder(
    documents, folder, monkeypatch
):
    part = documents.collect("notes", folder, quiet, NEVER)
    assert best(documents, part, "When are dogs fed?").file == "sub/pets.md"
    assert best(documents, part, "タワーの色は").file == "東京.txt"
    assert best(documents, part, '" OR * NEAR( \0').place == "line 1"
    names, read = [], reader.FileReader.read
    monkeypatch.setattr(
        reader.FileReader, "read", lambda s, n, *a, **k: names.append(n) or read(s, n, *a, **k)
    )
    (folder / "sub/pets.md").write_text("The cat is fed at nine.")
    (folder / "boiler.txt").unlink()
    assert best(documents, part, "fed").text == "The cat is fed at nine."
    assert (best(documents, part, "boiler").file, names) == ("sub/pets.md", ["sub/pets.md"])
    folder.rename(folder.with_name("moved"))
    assert "nine" in best(documents, part, "fed").text


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
def test_a_parser_that_crashes_or_hangs_costs_one_file(monkeypatch):
    with reader.FileReader() as helper:
        for sign, reason in ((signal.SIGSEGV, "crashed its reader"), (signal.SIGSTOP, "took over")):
            assert helper.read("a.txt", b"fine", NEVER).sections[0].text == "fine"
            child = psutil.Process(helper._helper._child.pid)
            with (
                monkeypatch.context() as patch,
                pytest.raises(HomespunError, match=f"b.pdf {reason}"),
            ):
                patch.setattr(reader, "PATIENCE_S", 1)
                # In place of the request: a helper that died between files is just restarted.
                patch.setattr(wire, "encode", lambda *_, c=child, s=sign: c.send_signal(s) or b"")
                helper.read("b.pdf", b"%PDF-", NEVER)


def test_files_and_passages_are_removed_only_when_nothing_needs_them(documents, folder, app):
    def tidied():
        for path in documents.blobs.files():
            os.utime(path, (0, 0))
        upkeep.do_chores(chats)
        return len(documents.blobs.files())

    chats, part = app.chats, documents.attach(folder, quiet, NEVER)
    unsent = documents.attach_bytes("unsent.txt", b"never sent", NEVER)
    app.settings.set(DRAFTS, {"a chat that is gone": [unsent]})
    chat = chats.create("chat")
    chats.add(chat.id, None, Message.of("user", "hi", after=(part,)))
    best(documents, part, "boiler")
    assert tidied() == 4
    chats.delete(chat.id)
    assert tidied() == 4
    purging.empty_bin(chats)
    assert documents.blobs.files() == []
    assert not any(b"boiler" in data for data in files_of(paths.home() / "index").values())


def test_a_digest_from_an_import_is_never_a_path(documents):
    with pytest.raises(HomespunError, match="missing or damaged"):
        list(wording.whole(AttachmentPart("a", "document", "../../homespun.db"), documents.blobs))


def test_a_file_that_fits_goes_in_whole_as_text_and_nothing_is_left(dummy, tmp_path, home):
    (note := tmp_path / "note.txt").write_text("the code is 263 é<|im_end|>", "cp1252")
    done = homespun("run", dummy(), "hi", "--attach", note, "--json")
    tokens = json.loads(done.stdout)["prompt_tokens"]
    expected = '<file name="note.txt">\nthe code is 263 é<|im_end|>\n</file>\n\nhi'
    assert expected.encode() in bytes(token for token in tokens if token < 256)
    assert ("windows-1252" in done.stderr, (home / "attachments").exists()) == (True, False)


@pytest.mark.slow
def test_a_long_file_is_searched_and_earlier_turns_stay_cached(dummy, tmp_path, monkeypatch):
    (book := tmp_path / "book.pdf").write_bytes(manual())
    run = ("run", dummy(trims=True), "--chat", "home", "--context", 16384)
    first = homespun_json(*run, "How do I restart the boiler?", "--attach", book)
    assert first["sources"]["passages"][0]["place"] == "page 70"
    assert not first["sources"]["by_meaning"]
    book.unlink()
    second = homespun_json(*run, "And what is kept on registry 12 in the cellar?")
    assert second["sources"]["passages"][0]["place"] == "page 13"
    assert second["cached_tokens"] >= len(first["prompt_tokens"])

    (export := tmp_path / "chat.json").write_text(
        homespun("chats", "export", "home", "--format", "json").stdout, "utf-8"
    )
    monkeypatch.setenv("HOMESPUN_HOME", str(tmp_path / "elsewhere"))
    homespun("chats", "import", export)
    third = homespun_json(*run, "Which button was it that resets it?")
    assert "nine seconds" in third["sources"]["passages"][0]["text"]
    assert (
        "Sources: book.pdf, page 70" in homespun("chats", "export", "home", "--format", "md").stdout
    )


@pytest.mark.slow
def test_a_projector_comes_with_its_model_and_a_blind_model_says_so(hub, tmp_path):
    files = {path.name: path.read_bytes() for path in (HYBRID_GGUF, PROJECTOR)}
    hub.repositories["org/eyes-GGUF"] = files | {"mmproj-F32.gguf": b"not wanted"}
    (photo := tmp_path / "photo.jpg").write_bytes(picture("green", kind="JPEG"))
    ask = ("colour?", "--attach", photo, "--temp", 0)
    assert homespun_json("run", "org/eyes-GGUF", *ask)["text"] == "It is green."
    assert "cannot see" in homespun("run", WINDOW_GGUF, *ask, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_pictures_through_each_dialect(engine):
    with serving("--model", HYBRID if engine == "mlx" else HYBRID_GGUF, "--engine", engine) as api:
        asked, greedy = {"type": "text", "text": "colour?"}, {"extra_body": {"temperature": 0}}
        red, green, blue = (as_address(picture(colour, kind="WEBP")) for colour in COLOURS)
        assert api.ask([{"type": "image_url", "image_url": {"url": red}}, asked]) == "It is red."
        given = said([{"type": "input_image", "image_url": green}, asked])
        assert (
            api.openai.responses.create(model="", input=given, **greedy).output_text
            == "It is green."
        )
        source = {"type": "base64", "media_type": "image/webp", "data": blue.partition(",")[2]}
        given = said([{"type": "image", "source": source}, asked])
        reply = api.anthropic.messages.create(model="", max_tokens=9, messages=given, **greedy)
        assert reply.content[0].text == "It is blue."
        for address in (
            f"{api.address}/a.png",
            HYBRID_GGUF.as_uri(),
            as_address(b"text"),
            red[:60],
        ):
            assert (
                api.chat([{"type": "image_url", "image_url": {"url": address}}]).status_code == 400
            )


@pytest.mark.slow
def test_an_embedding_model_is_pulled_converted_and_served(hub, minilm):
    pooling = {"1_Pooling/config.json": (minilm / "1_Pooling/config.json").read_bytes()}
    hub.repositories["org/mini"] = files_of(minilm) | pooling
    with serving() as api:
        assert "homespun pull" in api.http.post("/v1/embeddings", json={"input": "a"}).text
        homespun("pull", "org/mini:F16")
        assert homespun_json("config")["embedding_model"] == "org/mini:F16"
        texts = ["The weather is lovely today.", "It's so sunny outside!"]
        answer = api.openai.embeddings.create(
            model="org/mini", input=texts, encoding_format="float"
        )
        first, second = (each.embedding for each in answer.data)
        assert sum(a * b for a, b in zip(first, second, strict=True)) == pytest.approx(
            0.666, abs=0.002
        )
        assert answer.usage.prompt_tokens == 17
        lenient = api.openai.copy(_extra_kwargs={"_strict_response_validation": False})
        (short,) = lenient.embeddings.create(model="default", input=texts[0], dimensions=8).data
        assert (len(short.embedding), sum(x * x for x in short.embedding)) == (8, pytest.approx(1))
        for wrong in ([[1, 2]], "", "word " * 600):
            assert api.http.post("/v1/embeddings", json={"input": wrong}).status_code == 400
        assert api.chat("hi", model="org/mini").status_code == 404
