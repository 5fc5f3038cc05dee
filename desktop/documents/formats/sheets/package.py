"""The XML parts of a zip, read by local names so that any dialect's namespaces will do."""

import io
import posixpath
import urllib.parse
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree

Element = Any
# With `huge_tree` off, libxml2 also refuses nesting past 256 levels.
_SAFE = {"resolve_entities": False, "no_network": True, "remove_comments": True, "remove_pis": True}


class Relationship(NamedTuple):
    kind: str  # the last word of its type
    path: str


class Package:
    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._members = {_key(each.filename): each for each in self._archive.infolist()}

    def __contains__(self, path: str) -> bool:
        return _key(path) in self._members

    def tree(self, path: str) -> Element:
        """For parts beside the cells, so one that is missing or broken gives what it can."""
        data = self._archive.read(self._members[_key(path)]) if path in self else b""
        data = data.lstrip().replace(b"<br>", b"<br/>")  # Excel leaves these open in VML
        root = etree.fromstring(data, etree.XMLParser(recover=True, **_SAFE)) if data else None
        return etree.Element("nothing") if root is None else root

    def stream(self, path: str, *tags: str) -> Iterator[Element]:
        """Each element as it ends. Pass it to `discard` to keep memory flat."""
        with self._archive.open(self._members[_key(path)]) as file:
            for _, element in etree.iterparse(file, tag=[f"{{*}}{tag}" for tag in tags], **_SAFE):
                yield element

    def relationships(self, path: str) -> dict[str, Relationship]:
        folder, name = posixpath.split(path)
        found = {}
        for each in self.tree(f"{folder}/_rels/{name}.rels").iter("{*}Relationship"):
            target = posixpath.join(folder, each.get("Target", "").replace("\\", "/"))
            kind = each.get("Type", "").rpartition("/")[2]
            found[each.get("Id")] = Relationship(kind, posixpath.normpath(target))
        return found


def _key(path: str) -> str:
    return urllib.parse.unquote(path).replace("\\", "/").lstrip("/").lower()


def discard(element: Element) -> None:
    """Frees it, and those of its kind just before it."""
    element.clear()
    while (earlier := element.getprevious()) is not None and earlier.tag == element.tag:
        element.getparent().remove(earlier)


def tag_of(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attributes(element: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def is_on(value: str | None) -> bool:
    return value is not None and value.lower() in ("1", "true", "on")


def whole_number(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.isdecimal() else default
