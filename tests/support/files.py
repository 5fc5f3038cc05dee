"""Pictures and documents, made on the spot."""

import io

from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}


def picture(colour, size=(96, 96), kind="PNG", **options):
    return saved(Image.new("RGB", size, COLOURS.get(colour, colour)), kind, **options)


def saved(thing, *arguments, **options):
    thing.save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()
