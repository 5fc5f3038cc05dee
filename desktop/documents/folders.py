"""Which files of a folder are worth reading, and what is said about the rest."""

import os
from collections.abc import Iterator
from pathlib import Path

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.common.text_input import well_formed
from desktop.documents.ignoring import Ignoring
from desktop.documents.private_keys import is_named_as_key

MOST_FILES, MOST_BYTES, DEEPEST = 20_000, 2_000_000_000, 32
_MADE_BY_TOOLS = {
    "node_modules",
    "__pycache__",
    "venv",
    "site-packages",
    "Thumbs.db",
    "desktop.ini",
}
_NOT_DOCUMENTS = {
    *(".png", ".jpg", ".jpeg", ".webp", ".heic", ".avif", ".gif", ".ico", ".svg"),
    *(".mp3", ".mp4", ".mov"),
    *(".zip", ".gz", ".exe", ".dll", ".so", ".dylib", ".o", ".pyc", ".gguf", ".safetensors"),
}


class FolderListing:
    """Raises as soon as a limit is passed, before any file is read."""

    def __init__(self, root: Path, cancel: CancelToken) -> None:
        root = root.resolve()
        self._root, self._cancel = root, cancel
        if (rules := Ignoring.above(root)) is None:
            message = f"{well_formed(root.name)} is ignored by the git repository that it lies in."
            remedy = "Attach its files one by one, or a copy of it from outside the repository."
            raise HomespunError("input", message, remedy)
        self.files: dict[str, tuple[Path, os.stat_result]] = {}
        self.skipped: list[str] = []
        size = 0
        for path, stat in self._walk(root, rules, 1):
            self.files[self._name_of(path)], size = (path, stat), size + stat.st_size
            if len(self.files) > MOST_FILES or size > MOST_BYTES:
                limits = f"{MOST_FILES:,} files or {size_text(MOST_BYTES)}"
                message = f"{well_formed(root.name)} holds over {limits}."
                raise HomespunError("input", message, "Attach a folder inside it.")

    def _name_of(self, path: Path) -> str:
        return well_formed(path.relative_to(self._root).as_posix())

    def _walk(
        self, folder: Path, rules: Ignoring, depth: int
    ) -> Iterator[tuple[Path, os.stat_result]]:
        self._cancel.check()
        rules = rules.inside(folder)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path = Path(entry.path)
            try:
                if reason := _reason_to_skip(entry, rules, depth):
                    self.skipped.append(f"{self._name_of(path)} {reason}.")
                elif entry.is_dir():
                    yield from self._walk(path, rules, depth + 1)
                else:
                    yield path, entry.stat()
            except OSError as error:
                self.skipped.append(f"{self._name_of(path)} cannot be read: {error.strerror}.")


def _reason_to_skip(entry: os.DirEntry[str], rules: Ignoring, depth: int) -> str:
    path, slash = Path(entry.path), "/" * entry.is_dir(follow_symlinks=False)
    reasons = {
        "is hidden": entry.name.startswith((".", "~$")),
        "is a link": entry.is_symlink(),
        "was made by a tool": entry.name in _MADE_BY_TOOLS,
        "looks like a key": not slash and is_named_as_key(path),
        "is not a document": not slash
        and (path.suffix.lower() in _NOT_DOCUMENTS or not entry.is_file()),
        f"is over {DEEPEST} folders deep": slash and depth == DEEPEST,
        "is in .gitignore": rules.ignores(path, bool(slash)),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
