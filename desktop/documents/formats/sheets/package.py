"""The XML parts of a zipped workbook, whose sheets may be too large to hold as trees."""

from collections.abc import Iterator
from typing import IO

from lxml import etree

from desktop.documents.formats.office import parts
from desktop.documents.formats.office.parts import Element


class Package(parts.Package):
    def read(self, path: str) -> bytes:
        return super().read(path).replace(b"<br>", b"<br/>")  # Excel leaves these open in VML

    def stream(self, path: str, *tags: str) -> Iterator[Element]:
        """Each element as it ends. Pass it to `discard` to keep memory flat."""
        with self._archive.open(self._members[path]) as file:
            yield from streamed(self._name, file, *tags)


def streamed(name: str, file: IO[bytes], *tags: str) -> Iterator[Element]:
    events = etree.iterparse(
        file,
        tag=[f"{{*}}{tag}" for tag in tags],
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        for _, element in events:
            yield element
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in str(error):
            raise parts.too_deep(name) from None
        raise


def discard(element: Element) -> None:
    """Frees it, and those of its kind just before it."""
    element.clear()
    while (earlier := element.getprevious()) is not None and earlier.tag == element.tag:
        element.getparent().remove(earlier)


def attributes(element: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def is_on(value: str | None) -> bool:
    return value is not None and value.lower() in ("1", "true", "on")


def whole_number(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.isdecimal() else default
