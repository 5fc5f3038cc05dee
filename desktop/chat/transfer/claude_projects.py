"""A project from Claude's export, which has its instructions and the text of its files."""

import re
from typing import Any

from desktop.chat.transfer.builder import Extract, FoundChat, items, words
from desktop.store.merge import derived_id
from desktop.store.records import Project, WholeChat

KEY = "prompt_template"
_CONTROLS = re.compile(r"[\x00-\x1f]")  # nobody could type such a name


def named(entry: Any) -> Project:
    name = " ".join(_CONTROLS.sub(" ", words(entry, "name")).split())
    project_id = derived_id("Claude", "project", words(entry, "uuid") or name)
    return Project(project_id, name or "Claude project", words(entry, KEY))


def read_project(entry: dict[str, Any]) -> FoundChat:
    project = named(entry)
    files = [
        Extract(words(file, "filename") or "Pasted text", text)
        for file in items(entry, "docs")
        if (text := words(file, "content")).strip()
    ]
    return FoundChat(WholeChat.of_project(project), {}, {project.id: files})
