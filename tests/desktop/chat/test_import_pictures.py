"""Other apps' pictures become attachments, and stay notes when they cannot."""

import base64
import io
import json

import pytest
from PIL import Image

from desktop.chat.transfer import pictures
from tests.support.exports import bring, jan_messages, lm_studio_chat, node, outline, zipped
from tests.support.other_apps import put


@pytest.fixture
def chats(app):
    return app.chats


def png(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


RED, BLUE = png("red"), png("blue")


def showing(*keys, text="Look."):
    parts = [{"content_type": "image_asset_pointer", "asset_pointer": key} for key in keys]
    return {"content_type": "multimodal_text", "parts": [*parts, text]}


def conversations(*nodes):
    return [{"id": "1", "title": "c", "mapping": {each["id"]: each for each in nodes}}]


def attached(chats, title):
    return [
        (saved.message.text, [(p.name, chats.blobs.get(p.original)) for p in parts])
        for saved in chats.whole(chats.require(title)).messages
        if (parts := saved.message.attachments)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("packed", [True, False])
def test_chatgpts_pictures_take_the_place_of_their_notes(chats, tmp_path, packed):
    uploads = [{"id": "file-A", "name": "../cat.png"}, {"id": "file-P", "name": "plan.pdf"}]
    question = showing("file-service://file-A", "sediment://file_B")
    chat = conversations(
        node("q", None, "user", question, metadata={"attachments": uploads}),
        node("t", "q", "tool", showing("file-service://file-C", text="")),
        node("a", "t", "assistant", "Drawn."),
        node("r", "a", "user", showing("sediment://file-gone", "sediment://file-cut")),
    )
    files = {
        "conversations.json": json.dumps(chat),
        "conversation_asset_file_names.json": json.dumps({"file_B.dat": "sky.png"}),
        "file-A-cat.png": RED,
        "file-AB-other.png": BLUE,
        "file_B.dat": BLUE,
        "dalle-generations/file-C-1.png": RED,
        "file-cut.dat": RED[:40],
    }
    if packed:
        export = zipped(tmp_path / "export.zip", files)
    else:
        export = tmp_path / "export"
        for name, content in files.items():
            put(export / name, content)
    bare = put(tmp_path / "bare/conversations.json", files["conversations.json"])
    bring(chats, bare)

    report = bring(chats, export)
    assert attached(chats, "c") == [
        ("[Attached: plan.pdf]\n\nLook.", [("../cat.png", RED), ("sky.png", BLUE)]),
        ("Drawn.", [("file-C-1.png", RED)]),
    ]
    links, shown = outline(chats, "c")
    assert (report.updated, len(links), shown[-1]) == (1, 3, "[Image]\n\n[Image]\n\nLook.")
    assert ["file-cut.dat is damaged" in each for each in report.problems] == [True]
    part = chats.branch(chats.require("c"))[0].message.attachments[0]
    (image,) = chats.blobs.contents(part).images
    prepared = Image.open(io.BytesIO(chats.blobs.get(image.digest)))
    assert (part.kind, prepared.getpixel((0, 0))) == ("picture", (255, 0, 0))
    assert bring(chats, export if packed else bare).unchanged == 1


def test_lm_studios_pictures_are_beside_its_conversations(chats, tmp_path):
    chat = lm_studio_chat() | {"name": "c"}
    file = {"type": "file", "fileType": "image", "fileIdentifier": "17 - 4.png"}
    chat["messages"][0]["versions"][0]["content"].append(file)
    put(tmp_path / "lm/conversations/Work/1.conversation.json", json.dumps(chat))
    bring(chats, tmp_path / "lm/conversations")
    assert outline(chats, "c")[1][0] == "Hallo\n\n[Attached: 17 - 4.png]"
    put(tmp_path / "lm/user-files/17 - 4.png", RED)
    assert bring(chats, tmp_path / "lm/conversations").updated == 1
    assert attached(chats, "c") == [("Hallo", [("17 - 4.png", RED)])]
    assert len(outline(chats, "c")[0]) == 4


def test_jans_pictures_are_in_its_messages_or_its_thread(chats, tmp_path):
    inline = "data:image/png;base64,"
    addresses = [inline + base64.b64encode(RED).decode(), "threads/t/files/b.png", inline + "A"]
    line = jan_messages()[0]
    line["content"] += [{"type": "image_url", "image_url": {"url": url}} for url in addresses]
    put(tmp_path / "threads/t/messages.jsonl", json.dumps(line))
    put(tmp_path / "threads/t/thread.json", '{"title": "c"}')
    put(tmp_path / "threads/other/files/b.png", RED)
    put(tmp_path / "threads/t/files/b.png", BLUE)
    assert len(bring(chats, tmp_path / "threads").problems) == 1
    assert attached(chats, "c") == [("old\n\n[Image]", [("Picture.png", RED), ("b.png", BLUE)])]


def test_what_is_outside_the_export_too_large_or_no_picture_stays_a_note(
    chats, tmp_path, monkeypatch
):
    monkeypatch.setattr(pictures, "LARGEST_FILE", 1000)
    outside = put(tmp_path / "private.png", RED)
    keys = ["../private", str(outside.with_suffix("")), "", "file-link", "file-big", "file-text"]
    chat = conversations(node("q", None, "user", showing(*keys)))
    put(tmp_path / "export/conversations.json", json.dumps(chat))
    put(tmp_path / "export/file-big.png", RED + bytes(1000))
    put(tmp_path / "export/file-text.dat", "words")
    (tmp_path / "export/file-link.png").symlink_to(outside)
    big, text = bring(chats, tmp_path / "export").problems
    assert ("over the limit" in big, "file-text.dat is damaged" in text) == (True, True)
    assert outline(chats, "c")[1] == ["[Image]\n\n" * 6 + "Look."]
