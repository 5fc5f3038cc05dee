"""Finds the chats in a file, an archive or a folder, and adds them one at a time."""

import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import replace

from backends.common.units import count_text, size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from desktop.chat.transfer import chatgpt, claude, claude_projects, jan, lm_studio
from desktop.chat.transfer.assets import (
    UNREADABLE,
    Asset,
    Assets,
    asset_at,
    assets_under,
    files_under,
)
from desktop.chat.transfer.builder import FoundChat, words
from desktop.chat.transfer.chat_json import FORMAT, from_document
from desktop.chat.transfer.entries import LARGEST_ENTRY, Damage, entries
from desktop.chat.transfer.extracts import with_extracts
from desktop.chat.transfer.pictures import Pictures
from desktop.documents.reader import FileReader
from desktop.store.chats import Chats
from desktop.store.merge import merge
from desktop.store.merge_project import is_blank, merge_project
from desktop.store.records import WholeChat

LARGEST_UNPACKED = 4_000_000_000
_MOST_PROBLEMS = 100  # are named, and the rest only counted
_DEPTH, _DEPTH_BESIDE_A_FILE = 8, 3
_CHAT_FILE = re.compile(r"conversations(-\d+)?\.json|.*\.conversation\.json|messages\.jsonl")
_ACCEPTED = (
    "Choose Homespun's JSON, ChatGPT's or Claude's export zip, "
    "or LM Studio's or Jan's chats folder."
)


@dataclass
class Report:
    imported: int = 0
    updated: int = 0  # were here, and gained messages or had some completed
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)
    projects: int = 0  # were added, or gained something

    def __str__(self) -> str:
        others = {"gained messages": self.updated, "already here": self.unchanged}
        notes = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
        chats = count_text(self.imported, "chat") + f" ({notes})" * bool(notes)
        projects = f" and {count_text(self.projects, 'project')}" * bool(self.projects)
        return f"Imported {chats}{projects}."


class _ProjectNames:
    """Adds the projects that chats bring. Their names here may be other than in the export."""

    def __init__(self, chats: Chats) -> None:
        self._chats = chats
        self.names: dict[str, str] = {}
        self.changed: set[str] = set()

    def filed(self, whole: WholeChat) -> WholeChat:
        folder = whole.chat.folder
        if project := whole.project:
            folder, projects = project.name, self._chats.projects
            is_known = self._chats.get(whole.chat.id) and not projects.with_id(project.id)
            if not (is_known and is_blank(project)):  # a chat that is here stays where it is
                self.names[folder], is_changed = merge_project(projects, project)
                self.changed |= {self.names[folder]} if is_changed else set()
        return replace(whole, chat=replace(whole.chat, folder=self.names.get(folder, folder)))


def import_chats(chats: Chats, path: Path, listener: Listener, cancel: CancelToken) -> Report:
    report, problems = Report(), 0
    projects = _ProjectNames(chats)

    def complain(problem: str) -> None:
        nonlocal problems
        if (problems := problems + 1) <= _MOST_PROBLEMS:
            report.problems.append(problem)

    with FileReader() as reader:
        pictures = Pictures(chats.blobs, reader, complain, cancel)
        for number, found in enumerate(_chats_at(path), 1):
            cancel.check()
            if isinstance(found, str):
                complain(found)
            elif found.whole.messages or found.whole.project:
                for data in found.whole.files.values():
                    chats.blobs.put(data)
                whole = with_extracts(pictures.attached(found), found, chats.blobs, complain)
                whole = projects.filed(whole)
                if whole.messages:
                    is_new, added = merge(chats, whole)
                    report.imported += is_new
                    report.updated += bool(added) and not is_new
                    report.unchanged += not added and not is_new
            if number % 50 == 0:
                listener(Progress("import", note=count_text(number, "chat")))
    if problems > _MOST_PROBLEMS:
        report.problems.append(f"And {problems - _MOST_PROBLEMS:,} more could not be read.")
    report.projects = len(projects.changed)
    if not (report.imported or report.updated or report.unchanged or projects.names):
        message = report.problems[0] if report.problems else f"There are no chats in {path}."
        raise HomespunError("input", message, _ACCEPTED, "\n".join(report.problems))
    return report


def _chats_at(path: Path) -> Iterator[FoundChat | str]:
    """Each chat, or a sentence about one that could not be read."""
    if path.name in ("thread.json", "messages.jsonl"):
        path = path.parent
    if path.is_dir():
        yield from _chats_in(list(map(asset_at, files_under(path, _DEPTH))), _assets_near(path))
        return
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        yield from _read_file(asset_at(path), None, _assets_near(path), True)
        return
    try:
        archive = zipfile.ZipFile(path)
    except UNREADABLE:
        raise HomespunError(
            "input", f"{path} is a damaged archive.", "Download it again."
        ) from None
    with archive:
        members = [m for m in archive.infolist() if not (m.is_dir() or "__MACOSX" in m.filename)]
        if (size := sum(map(_counted_size, members))) > LARGEST_UNPACKED:
            limit = size_text(LARGEST_UNPACKED)
            message = f"The chats in {path} unpack to {size_text(size)}, and the limit is {limit}."
            raise HomespunError("input", message, "Unpack it yourself, and import the folder.")
        files = [
            Asset(PurePosixPath(m.filename.replace("\\", "/")), partial(archive.open, m))
            for m in members
        ]
        yield from _chats_in(files, Assets(files))


def _counted_size(member: zipfile.ZipInfo) -> int:
    """What may be a picture counts only by how much it swells, so there can be any number."""
    if member.filename.endswith((".json", ".jsonl")):
        return member.file_size
    return 0 if member.filename.endswith(".html") else member.file_size - member.compress_size


def _assets_near(path: Path) -> Assets:
    path = path.absolute()
    own = (path, _DEPTH) if path.is_dir() else (path.parent, _DEPTH_BESIDE_A_FILE)
    homes = [each.parent for each in (path, *path.parents) if each.name == "conversations"]
    beside = [assets_under(home / lm_studio.FILES_FOLDER, 1) for home in homes[:1]]
    return Assets(chain(assets_under(*own), *beside))


def _chats_in(files: list[Asset], assets: Assets) -> Iterator[FoundChat | str]:
    threads = {each.path.parent: each for each in files if each.path.name == "thread.json"}
    for each in files:
        if each.path.suffix == ".json" or each.path.name == "messages.jsonl":
            expected = bool(_CHAT_FILE.fullmatch(each.path.name))
            yield from _read_file(each, threads.get(each.path.parent), assets, expected)


def _read_file(
    source: Asset, description: Asset | None, assets: Assets, expected: bool
) -> Iterator[FoundChat | str]:
    """A file that is not `expected` to hold chats is passed over, unless it starts with one."""
    name = source.path
    lines: list[dict[str, Any]] = []

    def is_line(entry: Any) -> bool:
        is_message = isinstance(entry, dict) and "role" in entry
        return is_message and ("thread_id" in entry or name.suffix == ".jsonl")

    def is_entry(entry: dict[str, Any]) -> bool:
        keys = ("mapping", "messages", claude.KEY, claude_projects.KEY)
        return is_line(entry) or any(key in entry for key in keys)

    try:
        with source.open() as file:
            for number, entry in enumerate(entries(file, is_entry), 1):
                if is_line(entry):
                    lines.append(entry)
                    if file.tell() > LARGEST_ENTRY:
                        raise OSError(f"it is over the limit of {size_text(LARGEST_ENTRY)}")
                    continue
                if not expected and claude.is_memory(entry):
                    yield from claude.left_out(entry)
                    continue
                if isinstance(entry, dict) and entry.get("is_starter_project"):
                    continue  # Claude's own example
                found = _attempt(partial(_read_entry, entry, name, assets), entry)
                if not (
                    expected := expected
                    or isinstance(found, FoundChat)
                    or words(entry, "format") == FORMAT
                ):
                    return
                yield _sentence(found, f"Entry {number} of {name.name}")
        if lines:
            thread = description and description.first_entry()
            read = partial(jan.read_chat, thread, lines, name.parent.name, assets)
            yield _sentence(_attempt(read, thread), f"The thread {name.parent.name}")
    except UNREADABLE as error:
        yield f"{name.name} could not be read to its end: {error}."


def _read_entry(entry: Any, name: PurePosixPath, assets: Assets) -> FoundChat | Damage:
    if isinstance(entry, Damage):
        return entry
    if isinstance(entry, dict):
        if entry.get("format") == FORMAT:
            return FoundChat(from_document(entry), {})
        if "mapping" in entry:
            return chatgpt.read_chat(entry, assets)
        if claude.KEY in entry:
            return claude.read_chat(entry)
        if claude_projects.KEY in entry and "messages" not in entry:
            return claude_projects.read_project(entry)
        if (
            any("versions" in turn for turn in entry.get("messages") or ())
            or entry.get("messages") == []
        ):
            folders = name.parent.parts[::-1]
            below = folders[: folders.index("conversations")] if "conversations" in folders else ()
            return lm_studio.read_chat(entry, name.name, "/".join(below[::-1]), assets)
    raise ValueError("it is not a chat in a format that Homespun knows")


def _attempt(read: Callable[[], FoundChat | Damage], entry: Any) -> FoundChat | Damage:
    try:
        return read()
    except (msgspec.ValidationError, ValueError) as error:
        reason = str(error)
    except (TypeError, LookupError, AttributeError, RecursionError):
        reason = "its messages are missing or malformed"
    return Damage(reason, words(entry, "title") or words(entry, "name"))


def _sentence(found: FoundChat | Damage, where: str) -> FoundChat | str:
    if isinstance(found, FoundChat):
        return found
    title = f" (“{found.title[:80]}”)" if found.title else ""
    return f"{where}{title} was left out: {found.reason}."
