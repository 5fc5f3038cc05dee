"""The documents that Claude writes beside a chat. An export has each one's start, and its edits."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from desktop.chat.transfer.builder import joined, words
from desktop.chat.transfer.entries import LARGEST_ENTRY
from desktop.markdown.escaping import literal_line
from desktop.markdown.fences import fenced

_LANGUAGES = {
    "text/markdown": "md",
    "text/html": "html",
    "image/svg+xml": "svg",
    "application/vnd.ant.react": "jsx",
    "application/vnd.ant.mermaid": "mermaid",
}


class Artifact(NamedTuple):
    key: str
    title: str
    language: str
    text: str

    @property
    def markdown(self) -> str:
        body = self.text if self.language == "md" else fenced(self.text.rstrip("\n"), self.language)
        return joined(f"**{literal_line(self.title)}**" if self.title.strip() else "", body)


@dataclass
class _Allowance:
    """Each small edit gives a whole new version, so a chat could swell without end."""

    characters: int = LARGEST_ENTRY


@dataclass(frozen=True)
class Artifacts:
    """As they stand at one point of one branch."""

    _versions: dict[str, Artifact] = field(default_factory=dict)
    _allowance: _Allowance = field(default_factory=_Allowance)

    def made_by(self, tool: str, arguments: Any) -> Artifact | None:
        """None if the call is for something else, or is an edit that cannot be made."""
        if self._allowance.characters < 0:
            return None
        if tool in ("create_file", "Write"):
            path = PurePosixPath(words(arguments, "path") or words(arguments, "file_path"))
            text = words(arguments, "file_text") or words(arguments, "content")
            return Artifact(str(path), path.name, _word(path.suffix[1:]), text) if text else None
        if tool != "artifacts":
            return None
        key = words(arguments, "id")
        before = self._versions.get(key, Artifact(key, "", "", ""))
        self._allowance.characters -= len(before.text) + len(before.title)
        text, old = words(arguments, "content"), words(arguments, "old_str")
        if not text and old and old in before.text:
            text = before.text.replace(old, words(arguments, "new_str"), 1)
        language = _LANGUAGES.get(words(arguments, "type")) or _word(words(arguments, "language"))
        title = words(arguments, "title") or before.title
        return Artifact(key, title, language or before.language, text) if text else None

    def including(self, artifact: Artifact) -> "Artifacts":
        self._allowance.characters -= len(self._versions)
        return Artifacts(self._versions | {artifact.key: artifact}, self._allowance)


def _word(language: str) -> str:
    return "".join(each for each in language[:30].lower() if each.isalnum() or each in "+#-")
