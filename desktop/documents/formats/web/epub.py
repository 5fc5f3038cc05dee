"""EPUB books, in reading order."""

import functools
import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.documents.formats import refusal, too_long
from desktop.documents.formats.omissions import Omissions, named
from desktop.documents.formats.outline import Outline
from desktop.documents.formats.web import charsets, markup
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

_FONT_OBFUSCATION = ("http://www.idpf.org/2008/embedding", "http://ns.adobe.com/pdf/enc#RC")


def read(name: str, data: bytes) -> Reading:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return _Book(name, archive).read()


class _Book:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self._name, self._archive = name, archive
        # Books made on Windows or macOS often get a name's case wrong.
        self._members = {each.filename.lower(): each for each in archive.infolist()}
        self._omitted, self._sheets = Omissions(), dict[str, str]()
        root = self._xml("meta-inf/container.xml").find(".//{*}rootfile")
        self._path = _resolved("", root.get("full-path"))
        self._package = self._xml(self._path)
        self._items = {item.get("id"): item for item in self._package.iter("{*}item")}

    def read(self) -> Reading:
        spine = self._spine()
        if not self._locked().isdisjoint(spine):
            remedy = "Attach a copy that has no DRM, or paste the part that you need."
            raise refusal(self._name, "is locked with DRM", remedy)
        titles, sections, size = self._titles(), self._front(), 0
        chapter = place = ""
        for number, path in enumerate((each for each in spine if each in self._members), 1):
            # A long chapter is often cut into files, of which the contents list only the first.
            chapter = titles.get(path, chapter)
            place = titles.get(path) or (place if chapter else f"part {number}")
            for section in self._sections(path, spine[path]):
                place = section.place if section.heading else place
                is_titled = chapter.casefold() in section.heading.casefold()
                above = "" if is_titled else chapter
                heading = " > ".join(filter(None, (above, section.heading)))
                sections.append(Section(section.text, place, heading, section.is_menu))
                if (size := size + len(section.text)) > LONGEST_TEXT:
                    raise too_long(self._name)
        missing = named("Missing from it", [path for path in spine if path not in self._members])
        return Reading(sections if size else [], left_out=self._omitted.notes() + missing)

    def _bytes(self, path: str) -> bytes:
        if self._members[path].file_size > MAX_INPUT_BYTES:
            raise too_long(self._name)
        return self._archive.read(self._members[path])

    def _xml(self, path: str) -> Any:
        from lxml import etree

        parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
        return etree.fromstring(self._bytes(path).lstrip(), parser)

    def _path_of(self, item: Any) -> str:
        return _resolved(self._path, item.get("href", ""))

    def _spine(self) -> dict[str, str]:
        """Each file's media type, in order."""
        spine = {}
        for reference in self._package.iter("{*}itemref"):
            if (item := self._items.get(reference.get("idref"))) is not None:
                if "html" not in item.get("media-type", "") and item.get("fallback"):
                    item = self._items.get(item.get("fallback"), item)
                spine[self._path_of(item)] = item.get("media-type", "")
        return spine

    def _locked(self) -> set[str]:
        if "meta-inf/encryption.xml" not in self._members:
            return set()
        return {
            _resolved("", reference.get("URI", ""))
            for entry in self._xml("meta-inf/encryption.xml").iter("{*}EncryptedData")
            for method in entry.findall("{*}EncryptionMethod")
            if method.get("Algorithm") not in _FONT_OBFUSCATION
            for reference in entry.iter("{*}CipherReference")
        }

    def _front(self) -> list[Section]:
        lines = [
            f"{label}: {', '.join(values)}\n"
            for label, tag in (("Title", "title"), ("By", "creator"))
            if (
                values := [
                    text for each in self._package.iter("{*}" + tag) if (text := _text(each))
                ]
            )
        ]
        return [Section("".join(lines) + "\n", "the start")] if lines else []

    def _titles(self) -> dict[str, str]:
        titles: dict[str, str] = {}
        for item in self._items.values():
            is_contents = "nav" in item.get("properties", "").split()
            is_contents |= "dtbncx" in item.get("media-type", "")
            if is_contents and (path := self._path_of(item)) in self._members:
                for address, title in _entries(self._xml(path)):
                    (outline := Outline()).enter(1, title)
                    titles.setdefault(_resolved(path, address), outline.path)
        return titles

    def _sections(self, path: str, media_type: str) -> list[Section]:
        if media_type.startswith("image/") and "svg" not in media_type:
            self._omitted.pictures += 1
            return []
        data = self._bytes(path)
        html = charsets.decoded(data, self._name, charsets.of_page(data))[0]
        linked = functools.partial(self._sheet, path)
        return markup.sections(html, self._omitted, linked, with_title=False)

    def _sheet(self, page: str, address: str) -> str | None:
        if (path := _resolved(page, address)) in self._members and path not in self._sheets:
            self._sheets[path] = self._bytes(path).decode("utf-8-sig", "replace")
        return self._sheets.get(path)


def _resolved(origin: str, address: str) -> str:
    path = posixpath.join(posixpath.dirname(origin), unquote(address.partition("#")[0]))
    return posixpath.normpath(path).lstrip("/").lower()


def _text(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def _entries(contents: Any) -> Iterator[tuple[str, str]]:
    """Addresses and titles, from EPUB 2's NCX or EPUB 3's navigation document."""
    if contents is None:
        return
    for point in contents.iter("{*}navPoint"):
        label, target = point.find("{*}navLabel"), point.find("{*}content")
        if label is not None and target is not None:
            yield target.get("src", ""), _text(label)
    for menu in contents.iter("{*}nav"):
        if "toc" in menu.get("{http://www.idpf.org/2007/ops}type", "toc").split():
            yield from ((link.get("href", ""), _text(link)) for link in menu.iter("{*}a"))
