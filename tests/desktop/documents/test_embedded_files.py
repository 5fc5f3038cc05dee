import struct

import pytest

from tests.support.containers import ole_of
from tests.support.office import docx, odf
from tests.support.reading import read


def package(label, unicode_label=""):
    def counted(data, width=1):
        return struct.pack("<I", len(data) // width) + data

    data = b"\2\0" + label + b"\0C:\\a\0\0\0\3\0" + counted(b"C:\\b\0") + counted(b"contents")
    if unicode_label:
        data += b"".join(counted(each.encode("utf-16-le"), 2) for each in ("C:\\b", unicode_label))
    return data


def container(data):
    return ole_of({"\x01Ole10Native": struct.pack("<I", len(data)) + data})


def in_word(file):
    shown = '<w:object><o:OLEObject ProgID="Package" r:id="oleObject"/></w:object>'
    return docx(f"<w:p><w:r><w:t>See</w:t>{shown}</w:r></w:p>", {"oleObject.bin": file})


def in_rtf(data):
    header = struct.pack("<3I8s3I", 0x501, 2, 8, b"Package", 0, 0, len(data))
    shown = rf"{{\object{{\*\objclass Package}}{{\*\objdata {(header + data).hex()}}}}}"
    return rf"{{\rtf1 See{shown}}}".encode()


def in_opendocument(file):
    shown = '<draw:frame><draw:object-ole xlink:href="./Object 1"/></draw:frame>'
    return odf("text", f"<text:p>See{shown}</text:p>", files={"Object 1": file})


@pytest.mark.parametrize(
    ("data", "name"),
    [(package(b"prices.zip"), "prices.zip"), (package(b"??.txt", "灯台.txt"), "灯台.txt")],
    ids=["old", "with UTF-16"],
)
def test_a_file_that_was_dropped_in_is_named(data, name):
    for document in (in_word(container(data)), in_opendocument(container(data)), in_rtf(data)):
        assert read("a", document).left_out == [f"Embedded in it: {name}."]


def test_a_damaged_one_is_still_counted():
    damaged = container(package(b"prices.zip"))[:600]
    assert read("a", in_word(damaged)).left_out == ["Embedded in it: 1 file."]
