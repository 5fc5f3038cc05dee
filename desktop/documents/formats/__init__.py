"""One reader for each kind of file. They run only in the helper process of `reader`."""

import io
import zipfile
from pathlib import PurePath

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from desktop.store.attachments import LONGEST_TEXT, Reading

LARGEST_UNPACKED = 500_000_000
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_OFFICE_FOLDERS = {"word/": "docx", "xl/": "xlsx", "ppt/": "pptx"}
_NEVER_TEXT = (
    ".pdf",
    ".docx",
    ".xlsx",
    ".pptx",
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".heic",
    ".heif",
)


def refusal(name: str, problem: str, remedy: str) -> HomespunError:
    return HomespunError("input", f"{name} {problem}.", remedy)


def damaged(name: str) -> HomespunError:
    return refusal(name, "is damaged, or is not what its name says", "Save or download it again.")


def encrypted(name: str) -> HomespunError:
    return refusal(name, "is protected by a password", "Save a copy without one, and attach that.")


def too_long(name: str) -> HomespunError:
    return refusal(name, f"has over {LONGEST_TEXT:,} characters", "Attach a part of it.")


def listed(numbers: list[int]) -> str:
    """With each run as a range."""
    present = set(numbers)
    starts = [n for n in numbers if n - 1 not in present]
    ends = [n for n in numbers if n + 1 not in present]
    return ", ".join(f"{a}–{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))


def read(name: str, data: bytes, encoding: str, with_images: bool) -> Reading:
    """By what is in it, as names often lie."""
    try:
        reading = _read(name, data, encoding, with_images)
    except MemoryError:
        raise refusal(name, "needs too much memory to read", "Attach a part of it.") from None
    except (HomespunError, ImportError):
        raise
    except Exception as error:  # a parser can raise anything at a damaged file
        failure = damaged(name).failure
        raise HomespunError("input", failure.message, failure.remedy, repr(error)) from None
    if sum(len(section.text) for section in reading.sections) > LONGEST_TEXT:
        raise too_long(name)
    if not reading.images and not any(section.text.strip() for section in reading.sections):
        problem = "has no text" if data.strip() else "is empty"
        raise refusal(name, problem, " ".join(reading.left_out) or "Attach another file.")
    return reading


def _read(name: str, data: bytes, encoding: str, with_images: bool) -> Reading:
    from desktop.documents.formats import images, plain

    suffix = PurePath(name).suffix.lower()
    if not data:
        return Reading()
    if data.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in data[:1024]):
        from desktop.documents.formats import pdf

        return pdf.read(name, data, with_images)
    if images.is_image(data):
        if not with_images:
            raise refusal(name, "is a picture", "Attach it by itself.")
        return images.read(name, data)
    if data.startswith(b"PK\x03\x04"):
        from desktop.documents.formats import slides, spreadsheets, word

        readers = {"docx": word.docx, "xlsx": spreadsheets.xlsx, "pptx": slides.pptx}
        return readers[_office_kind(name, data)](name, data)
    if data.startswith(_OLD_OFFICE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise encrypted(name)
    if data.startswith((_OLD_OFFICE, rb"{\rtf")):
        raise refusal(name, "is in an old Office format", "Save it as DOCX, XLSX, PPTX or PDF.")
    if suffix in _NEVER_TEXT:
        raise damaged(name)
    return plain.read(name, data, encoding)


def _office_kind(name: str, data: bytes) -> str:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    if (size := sum(member.file_size for member in members)) > LARGEST_UNPACKED:
        problem = f"unpacks to {size_text(size)}, and the limit is {size_text(LARGEST_UNPACKED)}"
        raise refusal(name, problem, "Attach a part of it.")
    if any(member.flag_bits & 1 for member in members):
        raise encrypted(name)
    names = {member.filename for member in members}
    for folder, kind in _OFFICE_FOLDERS.items():
        if "[Content_Types].xml" in names and any(each.startswith(folder) for each in names):
            return kind
    remedy = "Unpack an archive and attach its folder. Save a document as DOCX, XLSX or PDF."
    raise refusal(name, "is an archive, or a kind of document that Homespun cannot read", remedy)
