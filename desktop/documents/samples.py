"""One small file of each kind, for the self-test. Each says "otter", or is red."""

import base64
import io
import struct
import zipfile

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
_MAIL = b"Subject: A\nContent-Type: text/plain; charset=koi8-r\n\notter \xd7\xd9\xc4\xd2\xc1"
_PAGE = "<style>p { color: navy } b { display: none }</style><p>ot<b>hidden</b>ter</p>"


def _zipped(parts: dict[str, str]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for path, text in parts.items():
            archive.writestr(path, text)
    return file.getvalue()


def _office(path: str, main: str, inner: str = "") -> bytes:
    """The main part has one other, whose id is "a"."""
    folder, file = path.split("/")
    link = '<Relationships><Relationship Id="a" Target="a.xml"/></Relationships>'
    others = {f"{folder}/_rels/{file}.rels": link, f"{folder}/a.xml": inner}
    return _zipped({"[Content_Types].xml": "<Types/>", path: main, **others})


def _opendocument(kind: str, body: str) -> bytes:
    content = f"<document-content><body><{kind}>{body}</{kind}></body></document-content>"
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    return _zipped({"mimetype": media_type, "content.xml": content})


def _book() -> bytes:
    root = '<rootfile full-path="a.opf" media-type="application/oebps-package+xml"/>'
    return _zipped(
        {
            "META-INF/container.xml": f"<container>{root}</container>",
            "a.opf": '<package><item id="a" href="a.html"/><itemref idref="a"/></package>',
            "a.html": _PAGE,
        }
    )


def _old_workbook() -> bytes:
    """In Excel 2's records: the start, the code page, one label and the end."""
    records = {0x09: b"\2\0\x10\0", 0x42: b"\xe4\4", 0x04: bytes(7) + b"\5otter", 0x0A: b""}
    return b"".join(struct.pack("<HH", code, len(data)) + data for code, data in records.items())


def documents() -> dict[str, bytes]:
    line = "<p><r><t>otter</t></r></p>"
    return {
        "a.txt": "Une loutre, an otter, à Genève".encode("cp1252"),
        "a.pdf": _PDF,
        "a.docx": _office("word/document.xml", f"<document><body>{line}</body></document>"),
        "a.xlsx": _office(
            "xl/workbook.xml",
            '<workbook><sheets><sheet name="A" id="a"/></sheets></workbook>',
            "<worksheet><sheetData><row><c><is><t>otter</t></is></c></row></sheetData></worksheet>",
        ),
        "a.pptx": _office(
            "ppt/presentation.xml",
            '<presentation xmlns:r="urn:r"><sldIdLst><sldId r:id="a"/></sldIdLst></presentation>',
            f"<sld><cSld><spTree><sp><txBody>{line}</txBody></sp></spTree></cSld></sld>",
        ),
        "a.xls": _old_workbook(),
        "a.odt": _opendocument("text", "<p>otter</p>"),
        "a.ods": _opendocument(
            "spreadsheet",
            "<table><table-row><table-cell><p>otter</p></table-cell></table-row></table>",
        ),
        "a.rtf": rb"{\rtf1 otter}",
        "a.html": _PAGE.encode(),
        "a.epub": _book(),
        "a.eml": _MAIL,
        "a.ipynb": b'{"cells": [{"cell_type": "markdown", "source": "otter"}]}',
    }


def images() -> dict[str, bytes]:
    from PIL import Image

    red = Image.new("RGB", (64, 64), (220, 30, 30))
    files = {}
    for kind in ("png", "jpeg", "webp", "avif"):
        red.save(file := io.BytesIO(), kind)
        files[f"a.{kind}"] = file.getvalue()
    return files | {"a.heic": base64.b64decode(_HEIC)}
