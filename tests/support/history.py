"""A small history with a telltale word in every place where words are kept."""

import hashlib
import os
from contextlib import closing

import apsw
import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart, Message
from desktop.chat.settings import PRESETS, SAVED_PROMPTS
from desktop.documents.search.scope import entries_of
from desktop.documents.settings import DRAFTS
from desktop.store import layout
from desktop.store.attachments import Contents, File, Section
from desktop.store.passages import PassageIndex
from desktop.store.records import ReplyDetails, ReplyOptions, Summary
from desktop.store.settings import Settings


def attach(blobs, name, text):
    """What the readers store of a text file, without their process."""
    file = File(name, blobs.put(msgspec.json.encode([Section(text)])), len(text))
    contents = blobs.put(msgspec.json.encode(Contents((file,))))
    return AttachmentPart(name, "document", contents, blobs.put(text.encode()))


def add_chat(chats, word):
    """Its title, prompt, draft, messages, files and passages all have the word, and no other's."""
    database, blobs = chats.database, chats.blobs
    chat = chats.create(f"{word} title", f"{word} system")
    part = attach(blobs, f"{word}.txt", f"{word} in a file")
    question = Message.of("user", f"{word} question " + "long " * 1000, after=(part,))
    _, reply = chats.add(chat.id, None, question, Message.of("assistant", f"{word} at first"))
    answer = Message.of("assistant", f"{word} answer", f"{word} reasoning")
    chats.update_reply(reply.id, answer, ReplyDetails(finish_reason="stop"))
    chats.set_draft(chat.id, f"{word} draft")
    Settings(database).put(DRAFTS, chat.id, [attach(blobs, f"{word} 2.txt", f"{word} unsent")])
    with closing(PassageIndex(database.home / layout.INDEX, database.key)) as index:
        (file,) = blobs.contents(part).files
        index.add(
            [
                (
                    file.name,
                    file.sections,
                    list(entries_of(file.name, blobs.sections(file), CancelToken())),
                )
            ]
        )
        index.remember(f"/{word}", {file.name: file})
    return chat


def add_project(chats, word):
    """With a file, and a chat that has a model, a summary and an unfinished edit."""
    name, files = f"{word} project", (attach(chats.blobs, f"{word}.md", f"{word} in a project"),)
    chats.projects.update(
        chats.projects.create(name).id,
        system_prompt=f"{word} instructions",
        files=files,
        model="org/model",
        options=ReplyOptions(seed=5),
    )
    chat = chats.create(f"{word} chat in a project", project=name, model="org/model")
    (question,) = chats.add(chat.id, None, Message.of("user", f"{word} asked"))
    details = ReplyDetails("org/model", finish_reason="stop")
    (reply,) = chats.add(chat.id, question.id, Message.of("assistant", word), details=details)
    chats.summaries.save(Summary(reply.id, f"{word} summary", "org/model"))
    chats.set_edits(chat.id, {question.id: f"{word} edit"})
    return chats.projects.get(name), chats.get(chat.id)


def add_presets(chats, word):
    Settings(chats.database).put(PRESETS, f"{word} preset", ReplyOptions(seed=7))
    Settings(chats.database).put(SAVED_PROMPTS, f"{word} prompt", f"Be {word}.")


def contents_of(chats):
    """All that a person would miss, by name."""
    stored, found = Settings(chats.database), {}
    for chat in chats.recent():
        whole, drafts = chats.whole(chat), stored.get(DRAFTS).get(chat.id, [])
        parts = [*drafts, *(part for each in whole.messages for part in each.message.attachments)]
        found[chat.title] = (whole, drafts, chats.blobs.pack(parts), chats.blobs.missing(parts))
    for project in chats.projects.all():  # a migration gives each a random id
        files, described = project.files, msgspec.structs.replace(project, id="")
        found[project.name] = (described, [], chats.blobs.pack(files), chats.blobs.missing(files))
    return found | stored.get(PRESETS) | stored.get(SAVED_PROMPTS)


def places_with(word, folder):
    """Searches every byte and every name. A text's hash in a name would give it away too."""
    spellings = [word.encode(code) for code in ("utf-8", "utf-16-le")]
    digest = hashlib.sha256(f"{word} in a file".encode()).hexdigest()
    return sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if word in path.name
        or digest in path.name
        # Opening a database or a lock behind SQLite's back would drop this process's locks.
        or (path.is_file() and path.stat().st_size and any(s in _bytes(path) for s in spellings))
    )


def _bytes(path):
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_MAIN_DB
    if path.name.endswith("-shm"):  # page numbers only
        return b""
    if path.suffix != ".db":
        return path.read_bytes()
    file = apsw.VFSFile("unix" if os.name != "nt" else "win32", str(path), [flags, 0])
    try:
        return b"".join(file.xRead(4096, at) for at in range(0, path.stat().st_size, 4096))
    finally:
        file.xClose()
