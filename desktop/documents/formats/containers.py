"""Which kind of document a zip or OLE container holds."""

import io
import re
import zipfile

from backends.common.units import size_text
from desktop.documents.formats import encrypted, refusal

LARGEST_UNPACKED, MOST_MEMBERS = 500_000_000, 100_000
_OFFICE_FOLDERS = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
_OFFICE_TYPES = {
    "docx": rb"(wordprocessingml|ms-word)\.[\w.]+\.main\+xml",
    "xlsx": rb"(spreadsheetml|ms-excel)\.[\w.]+\.main\+xml",
    "pptx": rb"(presentationml|ms-powerpoint)\.[\w.]+\.main\+xml",
}
_OPENDOCUMENT = "application/vnd.oasis.opendocument."
_MEDIA_TYPES = {
    "application/epub+zip": "epub",
    _OPENDOCUMENT + "text": "odt",
    _OPENDOCUMENT + "text-master": "odt",
    _OPENDOCUMENT + "text-web": "odt",
    _OPENDOCUMENT + "presentation": "odp",
    _OPENDOCUMENT + "spreadsheet": "ods",
}
_STREAMS = {"workbook": "xls", "book": "xls", "__properties_version1.0": "msg"}
_SAVE_AS = "Save it as DOCX, XLSX, PPTX or PDF."


def zip_kind(name: str, data: bytes) -> str:
    """Holds the limits for every format in a zip: no member unpacks past its stated size."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check(name, archive.infolist())
        members = {each.filename.replace("\\", "/").lower(): each for each in archive.infolist()}

        def part(path: str) -> bytes:
            return archive.read(members[path]) if path in members else b""

        media_type = part("mimetype")[:200].decode("ascii", "ignore").strip()
        if media_type.startswith(_OPENDOCUMENT) and b"encryption-data" in part(
            "meta-inf/manifest.xml"
        ):
            raise encrypted(name)
        if kind := _MEDIA_TYPES.get(media_type.removesuffix("-template")):
            return kind
        if b"oebps-package" in part("meta-inf/container.xml"):
            return "epub"
        if "xl/workbook.bin" in members:
            raise refusal(name, "is a binary Excel workbook", "Save it as XLSX.")
        types = part("[content_types].xml")
    folders = {path.partition("/")[0] for path in members if "[content_types].xml" in members}
    kinds = [kind for folder, kind in _OFFICE_FOLDERS.items() if folder in folders]
    kinds += [kind for kind, sign in _OFFICE_TYPES.items() if re.search(sign, types)]
    if kinds:
        return kinds[0]
    remedy = "Unpack an archive and attach its folder. Save a document as DOCX, XLSX or PDF."
    raise refusal(name, "is an archive, or a kind of document that Homespun cannot read", remedy)


def zipped(flat: bytes) -> bytes:
    """A flat OpenDocument file is its content and its styles in one."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", flat)
        archive.writestr("styles.xml", flat)
    return file.getvalue()


def _check(name: str, members: list[zipfile.ZipInfo]) -> None:
    if (size := sum(member.file_size for member in members)) > LARGEST_UNPACKED:
        problem = f"unpacks to {size_text(size)}, and the limit is {size_text(LARGEST_UNPACKED)}"
        raise refusal(name, problem, "Attach a part of it.")
    if len(members) > MOST_MEMBERS:
        raise refusal(name, f"holds over {MOST_MEMBERS:,} files", "Attach a part of it.")
    if any(member.flag_bits & 1 for member in members):
        raise encrypted(name)


def ole_kind(name: str, data: bytes) -> str:
    """By its top streams only, as a Word file may have a workbook embedded further down."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as container:
        streams = {entry.name.lower() for entry in container.root.kids}
    if "encryptedpackage" in streams:
        raise encrypted(name)
    if kind := next((kind for stream, kind in _STREAMS.items() if stream in streams), None):
        return kind
    raise refusal(name, "is in an old Office format", _SAVE_AS)
