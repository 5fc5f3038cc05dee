"""Files through the readers, without their helper process."""

from pathlib import Path

from desktop.documents import formats

INPUTS = Path(__file__).parents[1] / "data" / "inputs"


def read(name, data, encoding=""):
    return formats.read(name, data, encoding, with_images=True)


def text_of(name, data, encoding=""):
    return "".join(section.text for section in read(name, data, encoding).sections)
