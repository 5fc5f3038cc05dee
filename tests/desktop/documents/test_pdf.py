import io

from PIL import Image

from tests.support.files import pdf
from tests.support.reading import read


def test_a_pdfs_scanned_pages_are_named_and_rendered():
    reading = read("a.pdf", pdf("First page", None, None, "Fourth page", None))
    assert [(each.place, each.text) for each in reading.sections] == [
        ("page 1", "[Page 1]\nFirst page\n\n"),
        ("page 4", "[Page 4]\nFourth page\n\n"),
    ]
    assert reading.left_out == ["Scanned, with no text to read: pages 2–3, 5."]
    assert [place for place, _ in reading.images] == ["page 2", "page 3", "page 5"]
    assert Image.open(io.BytesIO(reading.images[0][1])).getpixel((99, 99))[2] > 200
