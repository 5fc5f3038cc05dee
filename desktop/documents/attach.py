"""From a file, a folder or pasted bytes to an attachment that is stored."""

import io
import itertools
import stat
import time
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError, failure_from
from backends.protocol.messages import AttachmentPart
from desktop.common.text_input import MAX_INPUT_BYTES, decode_text, well_formed
from desktop.documents.folders import FolderListing
from desktop.documents.formats import is_delimited
from desktop.documents.private_keys import holds_key
from desktop.documents.reader import FileReader
from desktop.store.attachments import (
    LARGEST_FILE,
    READER,
    Contents,
    File,
    Reading,
    Section,
    StoredImage,
)
from desktop.store.blobs import Blobs
from desktop.store.passages import PassageIndex

_MOST_NOTES = 1000
_TABLE_START = 200_000  # bytes of a table that is too long to be text
_PROGRESS_EVERY_S = 0.1
_SCREENING = 1  # raise it when more kinds of key are known, so that every file is read again


class _Seen(msgspec.Struct, array_like=True):
    stamp: tuple[int, int, int]
    file: File | None
    notes: list[str]
    screening: int
    reader: int


def from_path(
    path: Path,
    blobs: Blobs,
    index: PassageIndex,
    listener: Listener,
    cancel: CancelToken,
    encoding: str = "",
) -> AttachmentPart:
    if path.is_dir():
        return from_folder(path, "folder", name_of(path), blobs, index, listener, cancel)
    return from_bytes(name_of(path), _bytes_of(path, name_of(path)), blobs, cancel, encoding)


def name_of(path: Path) -> str:
    return well_formed(path.resolve().name if path.name in ("", "..") else path.name) or str(path)


def from_bytes(
    name: str, data: bytes, blobs: Blobs, cancel: CancelToken, encoding: str = ""
) -> AttachmentPart:
    if len(data) > MAX_INPUT_BYTES and is_delimited(name, data[:8]):
        return from_reading(name, data, _start_of_table(name, data, encoding), blobs, is_start=True)
    with FileReader() as reader:
        return from_reading(name, data, reader.read(name, data, cancel, encoding), blobs)


def _start_of_table(name: str, data: bytes, encoding: str) -> Reading:
    """The `sql` tool reads the whole from its stored copy."""
    start = data[:_TABLE_START]
    is_wide = b"\0" in start  # UTF-16 or UTF-32
    if not (encoding or is_wide or data.isascii()):  # the first accent may come late
        unusual = itertools.filterfalse(bytes.isascii, io.BytesIO(data))
        sample = b"".join(itertools.islice(unusual, 2000))[:_TABLE_START]
        encoding = decode_text(_whole_lines(sample), name)[1] or ""
    text, guess = decode_text(start if is_wide else _whole_lines(start), name, encoding)
    text = text[: text.rfind("\n") + 1] or text
    count = text.count("\n")
    note = f"All after its first {count:,} lines, except for the sql tool, which reads every row."
    section = Section(text, heading=text[:300].partition("\n")[0])
    return Reading([section], left_out=[note], encoding=encoding or guess or "")


def _whole_lines(data: bytes) -> bytes:
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1] or data


def again(old: AttachmentPart, blobs: Blobs, cancel: CancelToken) -> AttachmentPart:
    """What today's readers refuse keeps its old text, and is not tried again."""
    contents, data = blobs.contents(old), blobs.get(old.original)
    # A guess is made afresh, since it is not known which were chosen. UTF-8 is never a wrong one.
    encoding = "utf-8" if contents.encoding == "utf-8" else ""
    try:
        return replace(from_bytes(old.name, data, blobs, cancel, encoding), tokens=old.tokens)
    except HomespunError:
        return replace(
            old, contents=blobs.put(msgspec.json.encode(replace(contents, reader=READER)))
        )


def from_reading(
    name: str, data: bytes, reading: Reading, blobs: Blobs, is_start: bool = False
) -> AttachmentPart:
    original = blobs.put(data)
    files = (_stored(name, reading, blobs),) if reading.sections else ()
    images = tuple(StoredImage(blobs.put(image), place) for place, image in reading.images)
    contents = Contents(
        files,
        images,
        tuple(reading.left_out),
        reading.encoding,
        READER,
        tuple(reading.cautions),
        original * is_start,
    )
    kind: Literal["picture", "document"] = (
        "picture" if images and not images[0].place else "document"
    )
    return AttachmentPart(name, kind, blobs.put(msgspec.json.encode(contents)), original)


def from_folder(
    root: Path,
    kind: Literal["folder", "collection"],
    name: str,
    blobs: Blobs,
    index: PassageIndex,
    listener: Listener,
    cancel: CancelToken,
) -> AttachmentPart:
    """Only its text is kept. A file that has not changed since the last time is not read."""
    listing, key = FolderListing(root, cancel), well_formed(str(root.resolve()))
    before = index.recall(key, dict[str, _Seen]) or {}
    seen, said_at = dict[str, _Seen](), 0.0
    with FileReader() as reader:
        try:
            for done, (inner, (path, status)) in enumerate(listing.files.items()):
                stamp, old = (
                    (status.st_size, status.st_mtime_ns, status.st_ctime_ns),
                    before.get(inner),
                )
                is_same = old and (old.stamp, old.screening, old.reader) == (
                    stamp,
                    _SCREENING,
                    READER,
                )
                if old and is_same and (not old.file or blobs.has(old.file.sections)):
                    seen[inner] = old
                    continue
                if time.monotonic() - said_at > _PROGRESS_EVERY_S:
                    said_at = time.monotonic()
                    listener(Progress("read", done, len(listing.files)))
                seen[inner] = _Seen(
                    stamp, *_read_inner(inner, path, reader, blobs, cancel), _SCREENING, READER
                )
        finally:  # so that a cancelled folder goes on where it was
            if seen != before:
                kept = {inner: each for inner, each in before.items() if inner in listing.files}
                index.remember(key, kept | seen)
    notes = [note for each in seen.values() for note in each.notes] + listing.skipped
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"And {len(notes) - _MOST_NOTES:,} more."]
    if not (files := tuple(each.file for each in seen.values() if each.file)):
        message = f"There is no document that Homespun can read in {name}."
        raise HomespunError("input", message, "Attach another folder.", "\n".join(notes))
    return AttachmentPart(
        name, kind, blobs.put(msgspec.json.encode(Contents(files, (), tuple(notes))))
    )


def _read_inner(
    name: str, path: Path, reader: FileReader, blobs: Blobs, cancel: CancelToken
) -> tuple[File | None, list[str]]:
    try:
        reading = reader.read(name, _bytes_of(path, name), cancel, with_images=False)
    except (HomespunError, OSError) as error:
        return None, [failure_from(error).message]
    if holds_key("".join(section.text for section in reading.sections)):
        return None, [f"{name} holds a private key."]
    guessed = [f"It is not UTF-8, and was read as {reading.encoding}."] * bool(reading.encoding)
    notes = [f"{name}: {note}" for note in reading.left_out + guessed]
    return _stored(name, reading, blobs, durable=False), notes


def _stored(name: str, reading: Reading, blobs: Blobs, durable: bool = True) -> File:
    digest = blobs.put(msgspec.json.encode(reading.sections), durable)
    return File(name, digest, sum(len(section.text) for section in reading.sections))


def _bytes_of(path: Path, name: str) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise HomespunError("input", f"{name} is not a regular file.", "Attach a file or a folder.")
    if status.st_size > LARGEST_FILE:
        message = (
            f"{name} is {size_text(status.st_size)}, and the limit is {size_text(LARGEST_FILE)}."
        )
        raise HomespunError("input", message, "Attach a part of it.")
    return path.read_bytes()
