"""The XML parts of a zipped document.

Names are matched without their namespace, which is nearly all that sets Strict OOXML apart.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import TypeAlias
from urllib.parse import unquote

from lxml import etree

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from desktop.documents.formats import refusal
from desktop.documents.formats.office import embedded

Element: TypeAlias = etree._Element

LARGEST_PART = 150_000_000  # its tree takes about ten times as much memory
DEEPEST = 256  # libxml2's own limit
NOTHING = etree.Element("nothing")  # stands for what is absent, so that look-ups can be chained
_POINTS = {"pt": 1, "pc": 12, "px": 0.75, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}


def too_deep(name: str) -> HomespunError:
    return refusal(name, f"is nested over {DEEPEST} levels deep", "Save it as PDF.")


def tag(element: Element) -> str:
    """Empty for an entity, which is never expanded."""
    name = element.tag
    return name.rpartition("}")[2] if isinstance(name, str) else ""


def children(element: Element, name: str) -> Iterator[Element]:
    yield from element.iterchildren("{*}" + name)


def descendants(element: Element, name: str) -> Iterator[Element]:
    yield from element.iterdescendants("{*}" + name)


def child(element: Element, *path: str) -> Element:
    for name in path:
        element = next(element.iterchildren("{*}" + name), NOTHING)
    return element


def attribute(element: Element, name: str, otherwise: str = "") -> str:
    for key, text in element.items():
        if key == name or str(key).endswith("}" + name):
            return str(text)
    return otherwise


def value(element: Element, *path: str) -> str:
    return attribute(child(element, *path), "val")


def is_on(switch: Element) -> bool:
    return switch is not NOTHING and attribute(switch, "val") not in ("0", "false", "off")


def is_true(element: Element, name: str) -> bool:
    return attribute(element, name) in ("1", "true", "on")


def whole(text: str, otherwise: int = 0) -> int:
    """The number that it starts with, as a unit may follow."""
    return int(found[0]) if (found := re.match(r"-?[0-9]{1,9}", text)) else otherwise


def points(length: str) -> float:
    found = re.fullmatch(r"(-?\d{0,9}\.?\d{1,20})(\w\w)", length)
    return float(found[1]) * _POINTS.get(found[2], 0) if found else 0


def chosen(alternatives: Element) -> Element:
    """The branch of an mc:AlternateContent that current programs show."""
    choice = child(alternatives, "Choice")
    return choice if len(choice) else child(alternatives, "Fallback")


class Package:
    def __init__(self, name: str, data: bytes) -> None:
        self._name, self._archive = name, zipfile.ZipFile(io.BytesIO(data))
        self._members = {_key(each.filename): each for each in self._archive.infolist()}
        self._relations: dict[str, dict[str, tuple[str, str]]] = {}
        self._names: dict[str, str] = {}
        self._firsts: dict[str, dict[str, str]] = {}

    def __contains__(self, path: str) -> bool:
        return _key(path) in self._members

    def read(self, path: str) -> bytes:
        member = self._members[_key(path)]
        if member.file_size > LARGEST_PART:
            problem = f"has a part that unpacks to over {size_text(LARGEST_PART)}"
            raise refusal(self._name, problem, "Attach a part of it.")
        return self._archive.read(member)

    def embedded_name(self, path: str) -> str:
        """Each object is opened once, however often it is shown."""
        if path not in self._names:
            fits = path in self and self._members[_key(path)].file_size <= LARGEST_PART
            self._names[path] = embedded.name_in_container(self.read(path)) if fits else ""
        return self._names[path]

    def xml(self, path: str, *, is_needed: bool = False) -> Element:
        """A fault in a part such as the styles does not cost the text."""
        data = self.read(path).lstrip() if is_needed or path in self else b""
        if not (data or is_needed):
            return NOTHING
        parser = etree.XMLParser(
            resolve_entities=False, remove_comments=True, remove_pis=True, recover=not is_needed
        )
        try:
            root = etree.fromstring(data, parser)
        except etree.XMLSyntaxError as error:
            if "Excessive depth" in str(error):
                raise too_deep(self._name) from None
            raise
        return NOTHING if root is None else root

    def relations(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that this one refers to, by its id."""
        if path not in self._relations:
            folder, file = posixpath.split(path)
            self._relations[path] = {
                attribute(each, "Id"): (
                    attribute(each, "Type").rpartition("/")[2],
                    _key(posixpath.join(folder, attribute(each, "Target"))),
                )
                for each in self.xml(posixpath.join(folder, "_rels", file + ".rels"))
                if attribute(each, "TargetMode") != "External"
            }
            self._firsts[path] = dict(reversed(self._relations[path].values()))
        return self._relations[path]

    def related(self, path: str, kind: str) -> str:
        self.relations(path)
        return self._firsts[path].get(kind, "")

    def target(self, path: str, reference: Element, name: str = "id") -> str:
        """Where an attribute such as r:id leads. A plain `id` beside it means something else."""
        ids = (str(text) for key, text in reference.items() if str(key).endswith("}" + name))
        return self.relations(path).get(next(ids, ""), ("", ""))[1]


def _key(path: str) -> str:
    return posixpath.normpath(unquote(path).replace("\\", "/")).lstrip("/").lower()
