"""One reader for each kind of file. They run only in the helper process of `reader`."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath

from backends.protocol.failure import HomespunError
from desktop.store.attachments import LONGEST_TEXT, Reading

# Not .xls, .doc or .rtf: many programs give those names to web pages and plain text.
_NEVER_TEXT = {
    *(".pdf", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub"),
    *(".png", ".jpg", ".jpeg", ".webp", ".heic", ".heif", ".avif"),
}
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_BARE_WORKBOOK = re.compile(rb"\x09[\0\2\4\x08].\0", re.S)  # with no OLE container around it
_XML_WORKBOOK = re.compile(rb"<(\w+:)?Workbook\s[^<>]*urn:schemas-microsoft-com:office:spreadsheet")
WORKBOOKS = ("xlsx", "xls", "ods", "xml 2003")
_MAIL = (".eml", ".emlx", ".mbox", ".mbx", ".mht", ".mhtml")
_MAIL_HEADERS = re.compile(
    rb"(\xef\xbb\xbf)?\s*+(From .*\n|\d++ *\n)?([!-9;-~]++:.*\n([ \t].*\n)*+)++"
)


class TextTooLong(Exception):
    """From a part of a reader that does not know the file's name."""


def refusal(name: str, problem: str, remedy: str) -> HomespunError:
    return HomespunError("input", f"{name} {problem}.", remedy)


def damaged(name: str) -> HomespunError:
    return refusal(name, "is damaged, or is not what its name says", "Save or download it again.")


def encrypted(name: str) -> HomespunError:
    return refusal(name, "is protected by a password", "Save a copy without one, and attach that.")


def too_long(name: str) -> HomespunError:
    return refusal(name, f"has over {LONGEST_TEXT:,} characters", "Attach a part of it.")


def too_deep(name: str) -> HomespunError:
    return refusal(name, "is nested too deeply to read", "Save it as a PDF, and attach that.")


def listed(numbers: list[int]) -> str:
    """With each run as a range."""
    present = set(numbers)
    starts = [n for n in numbers if n - 1 not in present]
    ends = [n for n in numbers if n + 1 not in present]
    return ", ".join(f"{a}–{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))


@contextlib.contextmanager
def explaining(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise refusal(name, "needs too much memory to read", "Attach a part of it.") from None
    except RecursionError:
        raise too_deep(name) from None
    except TextTooLong:
        raise too_long(name) from None
    except (HomespunError, ImportError):
        raise
    except Exception as error:  # a parser can raise anything at a damaged file
        failure = damaged(name).failure
        raise HomespunError("input", failure.message, failure.remedy, repr(error)) from None


def read(name: str, data: bytes, encoding: str, with_images: bool) -> Reading:
    """By what is in it, as names often lie."""
    with explaining(name):
        reading = _read(name, data, encoding, with_images)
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
    if found := office_file(name, data):
        return _reader(found[0])(name, found[1])
    if _is_notebook(suffix, data):
        return _reader("ipynb")(name, data)
    if _is_mail(suffix, data):
        from desktop.documents.formats.mail import mime

        return mime.read(name, data, encoding)
    return plain.read(name, data, encoding)


def office_file(name: str, data: bytes) -> tuple[str, bytes] | None:
    """Its kind, and the bytes for that kind's reader. None if it is some sort of text."""
    from desktop.documents.formats import containers

    suffix = PurePath(name).suffix.lower()
    if data.startswith(_ZIP):
        return containers.zip_kind(name, data), data
    if data.startswith(_OLE):
        return containers.ole_kind(name, data), data
    if data[:64].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(rb"{\rtf"):
        return "rtf", data
    if suffix in _NEVER_TEXT:
        raise damaged(name)
    if suffix == ".xls" and _BARE_WORKBOOK.match(data):
        return "xls", data
    if suffix in (".xls", ".xml") and _XML_WORKBOOK.search(data[:4096].replace(b"\0", b"")):
        return "xml 2003", data
    if suffix in (".fodt", ".fods", ".fodp"):
        return suffix[2:], containers.zipped(data)
    return None


def is_delimited(name: str, start: bytes) -> bool:
    """A CSV file that is not a workbook or a PDF under that name."""
    return name.lower().endswith((".csv", ".tsv")) and not start.startswith((_ZIP, _OLE, b"%PDF-"))


def _is_notebook(suffix: str, data: bytes) -> bool:
    if suffix not in (".ipynb", ".json", ".txt", "") or b"{" not in data[:16]:
        return False
    has_version = re.search(rb'"nbformat": ?\d', data[:500] + data[-500:])
    return suffix == ".ipynb" or (bool(has_version) and b'"cell_type"' in data)


def _is_mail(suffix: str, data: bytes) -> bool:
    """A note may begin with "Subject:", and git writes its patches as mail."""
    headers = _MAIL_HEADERS.match(re.sub(rb"\r\n?", b"\n", data[:200_000]))
    if not headers or suffix in (".patch", ".diff"):
        return False
    return suffix in _MAIL or bool(re.search(rb"(?im)^mime-version:", headers[0]))


def _reader(kind: str) -> Callable[[str, bytes], Reading]:
    """Imported by statements, so that PyInstaller finds them, and only when they are needed."""
    match kind:
        case "docx":
            from desktop.documents.formats.word import read as reader
        case "pptx":
            from desktop.documents.formats.slides import read as reader
        case _ if kind in WORKBOOKS:
            from desktop.documents.formats import sheets

            return partial(sheets.read, kind)
        case "odt":
            from desktop.documents.formats.opendocument import read_odt as reader
        case "odp":
            from desktop.documents.formats.opendocument import read_odp as reader
        case "epub":
            from desktop.documents.formats.web.epub import read as reader
        case "ipynb":
            from desktop.documents.formats.notebook import read as reader
        case "msg":
            from desktop.documents.formats.mail.outlook import read as reader
        case _:
            from desktop.documents.formats.rtf import read as reader
    return reader
