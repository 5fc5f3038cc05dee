"""Finding a source in its file, and reading what an earlier release stored again."""

import msgspec
import pytest
from msgspec.structs import replace

from backends.protocol.messages import AttachmentPart, Message
from desktop.chat.rereading import read_attachments_again
from desktop.documents import origins, wording
from desktop.store import purging
from desktop.store.attachments import Contents, File, Section
from desktop.store.records import Passage
from tests.support.reading import INPUTS
from tests.support.searching import NEVER, best, quiet, stored


def located(app, passages, *parts):
    return origins.locate(passages, parts, app.documents, app.settings)


def marked(origin):
    return [origin.excerpt.text[start:end] for start, end in origin.excerpt.marks]


def test_passages_are_marked_at_their_own_place_in_the_file_that_has_them(app):
    pages = ["Same words.", "x " * 9000, "Same words. Then more.", "y " * 9000, "The end."]
    part, namesake = stored(app.documents, "a.pdf", *pages), stored(app.documents, "a.pdf", "New.")
    passages = [Passage("a.pdf", "page 3", "", text) for text in ("The end.", "Same words.")]
    origin = located(app, passages, part, namesake)
    assert (marked(origin), origin.original) == (["Same words.", "The end."], part.original)
    assert origin.excerpt.text[: origin.excerpt.marks[0][0]].endswith("[Page 3]\n")
    assert located(app, passages, namesake).excerpt is None


def test_a_file_in_a_folder_is_found_on_the_disk_but_never_outside_it(app, tmp_path):
    (folder := tmp_path / "notes/sub").mkdir(parents=True)
    (note := folder / "bins.txt").write_text("Bins go out on Monday.")
    part = app.documents.attach(folder.parent, quiet, NEVER)
    passage = best(app.documents, part, "bins")
    assert located(app, [passage], part).path == note
    (tmp_path / "secret.txt").touch()
    (file,) = app.documents.blobs.contents(part).files
    forged = msgspec.json.encode(Contents((replace(file, name="../secret.txt"),)))
    imported = replace(part, contents=app.documents.blobs.put(forged))
    assert not located(app, [replace(passage, file="../secret.txt")], imported).has_file


@pytest.mark.parametrize(
    ("name", "opened_as"),
    [("Plan.PDF", "Plan.PDF"), ("../../run.bat", "_.._run.bat.txt"), ("con.txt", "_con.txt")],
)
def test_a_copy_opens_as_a_document_or_as_text_and_goes_with_the_app(app, name, opened_as):
    origin = origins.Origin(name, None, app.documents.blobs.put(b"bytes"))
    path = origins.copy_out(origin, app.documents)
    assert (path.name, path.read_bytes()) == (opened_as, b"bytes")
    assert path.parents[1] == app.documents.folder_for_copies
    app.documents.close()
    assert not path.exists()


def test_stored_attachments_gain_the_better_reading_or_keep_their_text(app, home):
    def as_first_released(name, original, text):
        file = File(name, blobs.put(msgspec.json.encode([Section(text)])), len(text))
        contents = blobs.put(msgspec.json.encode(Contents((file,))))
        return AttachmentPart(name, "document", contents, blobs.put(original))

    blobs, chat = app.chats.blobs, app.chats.create("chat")
    struck = as_first_released("a.docx", (INPUTS / "struck-text-a.docx").read_bytes(), "900 450")
    refused = as_first_released("b.pdf", b"no reader takes this", "It was read once.")
    question = Message.of("user", "Price?", after=(struck, refused))
    _, reply = app.chats.add(chat.id, None, question, Message.of("assistant", ""))
    read_attachments_again(app.chats, app.documents, chat.id, reply.id, NEVER)
    now = app.chats.branch(app.chats.get(chat.id))[0].message
    first, second = ("".join(wording.whole(part, blobs)) for part in now.attachments)
    assert "~~900~~ 450" in first and "It was read once." in second
    assert [app.documents.read_again(part, NEVER) for part in now.attachments] == [*now.attachments]
    assert (now.text, now.attachments[0].original) == ("Price?", struck.original)
    app.chats.delete(chat.id)
    purging.empty_bin(app.chats)
    assert blobs.files() == []
