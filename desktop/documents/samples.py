"""One small file of each kind, for the self-test. Each says "otter", or is red."""

import base64
import io
import zipfile
from typing import Any

_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_HEIC = (
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAA"
    "AAAAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABegABAAAAAAAAABoAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAAB"
    "AABodmMxAAAAAA5waXRtAAAAAAABAAAA1mlwcnAAAAC3aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADw"
    "NgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqSSmubgIaDAgA"
    "AAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBwaX"
    "hpAAAAAAMICAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACJtZGF0AAAAFigBr1j5DpJf//Gev/9iUkPmt6MbILA="
)
_PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>endobj\n"
    b"4 0 obj<</Length 32>>stream\nBT /F 9 Tf 9 50 Td (otter) Tj ET\nendstream endobj\n"
    b"trailer<</Root 1 0 R>>"
)


def _saved(thing: Any, *kind: str) -> bytes:
    thing.save(file := io.BytesIO(), *kind)
    return file.getvalue()


def documents() -> dict[str, bytes]:
    import openpyxl
    import pptx

    (book := openpyxl.Workbook()).active.append(["otter"])
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "otter"
    with zipfile.ZipFile(word := io.BytesIO(), "w") as archive:
        body = "<w:body><w:p><w:r><w:t>otter</w:t></w:r></w:p></w:body>"
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{_WORD}">{body}</w:document>')
    return {
        "a.txt": "Une loutre, an otter, à Genève".encode("cp1252"),
        "a.pdf": _PDF,
        "a.docx": word.getvalue(),
        "a.xlsx": _saved(book),
        "a.pptx": _saved(deck),
    }


def images() -> dict[str, bytes]:
    from PIL import Image

    red = Image.new("RGB", (64, 64), (220, 30, 30))
    drawn = {f"a.{kind}": _saved(red, kind) for kind in ("png", "jpeg", "webp")}
    return drawn | {"a.heic": base64.b64decode(_HEIC)}
