"""Word, PowerPoint and OpenDocument files, from pieces of their XML."""

import io
import zipfile

_OOXML = "http://schemas.openxmlformats.org/"
_RELATIONS = _OOXML + "officeDocument/2006/relationships"
_NAMESPACES = {
    "w": _OOXML + "wordprocessingml/2006/main",
    "p": _OOXML + "presentationml/2006/main",
    "a": _OOXML + "drawingml/2006/main",
    "c": _OOXML + "drawingml/2006/chart",
    "dgm": _OOXML + "drawingml/2006/diagram",
    "wp": _OOXML + "drawingml/2006/wordprocessingDrawing",
    "m": _OOXML + "officeDocument/2006/math",
    "mc": _OOXML + "markup-compatibility/2006",
    "r": _RELATIONS,
    "w14": "http://schemas.microsoft.com/office/word/2010/wordml",
    "v": "urn:schemas-microsoft-com:vml",
    "o": "urn:schemas-microsoft-com:office:office",
}
_ODF = {
    name: f"urn:oasis:names:tc:opendocument:xmlns:{name.replace('draw', 'drawing')}:1.0"
    for name in ("office", "text", "style", "table", "draw", "form", "presentation", "xlink", "dc")
}


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for path, content in parts.items():
            archive.writestr(path, content)
    return file.getvalue()


def rewritten(data, change):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return zipped({path: change(archive.read(path)) for path in archive.namelist()})


def strict(data):
    def change(part):
        for area in ("wordprocessingml", "presentationml", "drawingml", "officeDocument"):
            new = f"http://purl.oclc.org/ooxml/{area}/"
            part = part.replace(f"{_OOXML}{area}/2006/".encode(), new.encode())
        return part

    return rewritten(data, change)


def root(name, inner, attributes="", namespaces=_NAMESPACES):
    declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in namespaces.items())
    return f"<{name} {declared} {attributes}>{inner}</{name}>"


def relations(targets):
    """Each one's id is its kind, with any number after it."""
    items = "".join(
        f'<Relationship Id="{key}" Type="{_RELATIONS}/{key.rstrip("0123456789")}" Target="{path}"/>'
        for key, path in targets.items()
    )
    return f'<Relationships xmlns="{_OOXML}package/2006/relationships">{items}</Relationships>'


def docx(body, files=None, **parts):
    roots = {"header": "hdr", "footer": "ftr"}
    files = files or {}
    targets = {kind: f"{kind}.xml" for kind in parts} | {n.split(".")[0]: n for n in files}
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": relations({"officeDocument": "word/document.xml"}),
            "word/document.xml": root("w:document", f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": relations(targets),
            **{f"word/{k}.xml": root(f"w:{roots.get(k, k)}", xml) for k, xml in parts.items()},
            **{f"word/{name}": content for name, content in files.items()},
        }
    )


def odf(kind, body, styles="", files=None):
    inner = f"<office:automatic-styles>{styles}</office:automatic-styles>"
    inner += f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    content = root("office:document-content", inner, namespaces=_ODF)
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    return zipped({"mimetype": media_type, "content.xml": content, **(files or {})})
