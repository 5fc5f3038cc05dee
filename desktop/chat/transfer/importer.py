"""Finds the chats in a file, an archive or a folder, and adds them one at a time."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import msgspec

from backends.common.units import count_text, size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from desktop.chat.transfer import chatgpt, jan, lm_studio
from desktop.chat.transfer.builder import words
from desktop.chat.transfer.chat_json import FORMAT, from_document
from desktop.chat.transfer.entries import LARGEST_ENTRY, Damage, entries
from desktop.models.scan import walk
from desktop.store.chats import Chats
from desktop.store.merge import merge
from desktop.store.records import WholeChat

LARGEST_UNPACKED = 4_000_000_000
_MOST_PROBLEMS = 100  # in one file, after which it is given up
_MOST_FOLDERS = 200_000
_CHAT_FILE = re.compile(r"conversations(-\d+)?\.json|.*\.conversation\.json|messages\.jsonl")
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError)
_ACCEPTED = "Choose Homespun's JSON, ChatGPT's export zip, or LM Studio's or Jan's chats folder."

_Files = dict[PurePosixPath, Callable[[], IO[bytes]]]


@dataclass
class Report:
    imported: int = 0
    updated: int = 0  # were here, and gained messages
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        others = {"gained messages": self.updated, "already here": self.unchanged}
        notes = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
        return f"Imported {count_text(self.imported, 'chat')}{f' ({notes})' if notes else ''}."


def import_chats(chats: Chats, path: Path, listener: Listener, cancel: CancelToken) -> Report:
    report = Report()
    for number, found in enumerate(_chats_at(path), 1):
        cancel.check()
        if isinstance(found, str):
            report.problems.append(found)
        elif found.messages:
            for data in found.files.values():
                chats.blobs.put(data)
            is_new, added = merge(chats, found)
            report.imported += is_new
            report.updated += bool(added) and not is_new
            report.unchanged += not added and not is_new
        if number % 50 == 0:
            listener(Progress("import", note=count_text(number, "chat")))
    if not (report.imported or report.updated or report.unchanged):
        message = report.problems[0] if report.problems else f"There are no chats in {path}."
        raise HomespunError("input", message, _ACCEPTED, "\n".join(report.problems))
    return report


def _chats_at(path: Path) -> Iterator[WholeChat | str]:
    """Each chat, or a sentence about one that could not be read."""
    if path.name in ("thread.json", "messages.jsonl"):
        path = path.parent
    if path.is_dir():
        found = (
            folder / file.name for folder, files in walk(path, 8, _MOST_FOLDERS) for file in files
        )
        yield from _chats_in({PurePosixPath(f.as_posix()): partial(_open, f) for f in found})
        return
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        yield from _read_file(
            PurePosixPath(path.absolute().as_posix()), {}, partial(_open, path), True
        )
        return
    try:
        archive = zipfile.ZipFile(path)
    except _UNREADABLE:
        raise HomespunError(
            "input", f"{path} is a damaged archive.", "Download it again."
        ) from None
    with archive:
        members = [
            m
            for m in archive.infolist()
            if re.search(r"\.jsonl?$", m.filename) and "__MACOSX" not in m.filename
        ]
        if (size := sum(member.file_size for member in members)) > LARGEST_UNPACKED:
            limit = size_text(LARGEST_UNPACKED)
            message = f"The chats in {path} unpack to {size_text(size)}, and the limit is {limit}."
            raise HomespunError("input", message, "Unpack it yourself, and import the folder.")
        yield from _chats_in(
            {
                PurePosixPath(m.filename.replace("\\", "/")): partial(archive.open, m)
                for m in members
            }
        )


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _chats_in(files: _Files) -> Iterator[WholeChat | str]:
    for name, opener in files.items():
        if name.suffix == ".json" or name.name == "messages.jsonl":
            yield from _read_file(name, files, opener, bool(_CHAT_FILE.fullmatch(name.name)))


def _read_file(
    name: PurePosixPath, files: _Files, opener: Callable[[], IO[bytes]], expected: bool
) -> Iterator[WholeChat | str]:
    """A file that is not `expected` to hold chats is passed over, unless it starts with one."""
    problems = 0
    lines: list[dict[str, Any]] = []
    try:
        with opener() as file:
            for number, entry in enumerate(entries(file), 1):
                if (
                    isinstance(entry, dict)
                    and "role" in entry
                    and ("thread_id" in entry or name.suffix == ".jsonl")
                ):
                    lines.append(entry)
                    if file.tell() > LARGEST_ENTRY:
                        raise OSError(f"it is over the limit of {size_text(LARGEST_ENTRY)}")
                    continue
                found = _attempt(partial(_read_entry, entry, name), entry)
                if not (
                    expected := expected
                    or isinstance(found, WholeChat)
                    or words(entry, "format") == FORMAT
                ):
                    return
                problems += isinstance(found, Damage)
                yield _sentence(found, f"Entry {number} of {name.name}")
                if problems == _MOST_PROBLEMS:
                    raise OSError("too many of its entries are damaged")
        if lines:
            thread = _first_entry(files.get(name.with_name("thread.json")))
            found = _attempt(partial(jan.read_chat, thread, lines, name.parent.name), thread)
            yield _sentence(found, f"The thread {name.parent.name}")
    except _UNREADABLE as error:
        yield f"{name.name} could not be read to its end: {error}."


def _first_entry(opener: Callable[[], IO[bytes]] | None) -> Any:
    if not opener:
        return None
    with opener() as file:
        return next(entries(file), None)


def _read_entry(entry: Any, name: PurePosixPath) -> WholeChat | Damage:
    if isinstance(entry, Damage):
        return entry
    if isinstance(entry, dict):
        if entry.get("format") == FORMAT:
            return from_document(entry)
        if "mapping" in entry:
            return chatgpt.read_chat(entry)
        if (
            any("versions" in turn for turn in entry.get("messages") or ())
            or entry.get("messages") == []
        ):
            folders = name.parent.parts[::-1]
            below = folders[: folders.index("conversations")] if "conversations" in folders else ()
            return lm_studio.read_chat(entry, name.name, "/".join(below[::-1]))
    raise ValueError("it is not a chat in a format that Homespun knows")


def _attempt(read: Callable[[], WholeChat | Damage], entry: Any) -> WholeChat | Damage:
    try:
        return read()
    except (msgspec.ValidationError, ValueError) as error:
        reason = str(error)
    except (TypeError, LookupError, AttributeError, RecursionError):
        reason = "its messages are missing or malformed"
    return Damage(reason, words(entry, "title") or words(entry, "name"))


def _sentence(found: WholeChat | Damage, where: str) -> WholeChat | str:
    if isinstance(found, WholeChat):
        return found
    title = f" (“{found.title[:80]}”)" if found.title else ""
    return f"{where}{title} was left out: {found.reason}."
