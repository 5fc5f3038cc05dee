"""Pictures and documents, made on the spot."""

import base64
import io

from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}


def picture(colour, size=(96, 96), kind="PNG", **options):
    return saved(Image.new("RGB", size, COLOURS.get(colour, colour)), kind, **options)


def as_address(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def saved(thing, *arguments, **options):
    thing.save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def pdf(*pages, trailer=b""):
    """A page is its text, or None for a scan."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b""]
    for text in pages:
        drawn = b"200 0 0 200 0 0 cm BI /W 1 /H 1 /CS /RGB /BPC 8 /F /AHx ID 1e1edc> EI"
        if text is not None:
            drawn = b"BT /F 9 Tf 9 99 Td (%s) Tj ET" % text.encode()
        objects.append(b"<</Length %d>>stream\n%s\nendstream" % (len(drawn), drawn))
        objects.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents %d 0 R>>" % len(objects)
        )
    kids = b" ".join(b"%d 0 R" % (4 + 2 * n) for n in range(len(pages)))
    objects[1] = b"<</Type/Pages/Kids[%s]/Count %d>>" % (kids, len(pages))
    body = b"".join(b"%d 0 obj%s endobj\n" % pair for pair in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R" + trailer + b">>"


def locked_pdf():
    keys = b"/O<%s>/U<%s>" % (b"ab" * 32, b"cd" * 32)
    return pdf("secret", trailer=b"/Encrypt<</Filter/Standard/V 1/R 2/P -1%s>>/ID[<01><01>]" % keys)


def manual(needle_at=70):
    """Too long for a small context, with one page that matters."""
    pages = [f"Shelf {n} holds apples, stones and paper lamps in rows. " * 6 for n in range(120)]
    pages[needle_at - 1] = "To reset the boiler, hold the green button for nine seconds."
    return pdf(*pages)
