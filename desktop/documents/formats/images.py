"""Any image as a model should get it: upright, opaque, in sRGB, and of a modest size."""

import contextlib
import io
import math
import re
from typing import TYPE_CHECKING

from desktop.documents.formats import refusal
from desktop.store.attachments import Reading

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 120_000_000
_KEPT_PIXELS, _LONGEST_SIDE = 1_400_000, 4096
_FLATTEST = 100  # Qwen refuses an image 200 times as wide as it is high
_SIGNS = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*"
    rb"|....ftyp(hei[cxms]|hev[cx]|mif1|msf1|avi[fs])",
    re.S,
)


def is_image(data: bytes) -> bool:
    return bool(_SIGNS.match(data))


def read(name: str, data: bytes) -> Reading:
    from PIL import Image, ImageOps

    if data[4:8] == b"ftyp" and not re.search(b"avi[fs]", data[8 : int.from_bytes(data[:4])]):
        import pi_heif

        pi_heif.register_heif_opener(thumbnails=False)
    Image.MAX_IMAGE_PIXELS = None
    image = Image.open(io.BytesIO(data))
    if (pixels := image.width * image.height) > MOST_PIXELS:
        problem = f"has {pixels / 1e6:,.0f} megapixels, and the limit is {MOST_PIXELS // 10**6}"
        raise refusal(name, problem, "Scale it down.")
    has_more = getattr(image, "n_frames", 1) > 1 and image.format != "MPO"
    is_photo = image.format in ("JPEG", "MPO", "HEIF", "AVIF")
    image.draft("RGB", _fitted(image))
    prepared = encoded(_opaque(ImageOps.exif_transpose(image)), is_photo)
    return Reading(images=[("", prepared)], left_out=["All but its first frame."] * has_more)


def _fitted(image: "Image") -> tuple[int, int]:
    scale = min(1, math.sqrt(_KEPT_PIXELS / math.prod(image.size)), _LONGEST_SIDE / max(image.size))
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _opaque(image: "Image") -> "Image":
    from PIL import Image, ImageCms, ImageStat

    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = image.convert("I").point(lambda value: value / 257)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        seen = image.getchannel("A")
        is_light = bool(seen.getbbox()) and ImageStat.Stat(image.convert("L"), seen).mean[0] > 220
        ground = Image.new("RGBA", image.size, "#202020" if is_light else "white")
        return Image.alpha_composite(ground, image).convert("RGB")
    if profile := image.info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):
            usual = ImageCms.createProfile("sRGB")
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), usual, outputMode="RGB")
                or image
            )
    return image.convert("RGB")


def encoded(image: "Image", is_photo: bool) -> bytes:
    from PIL import Image

    image = image.resize(_fitted(image), Image.Resampling.LANCZOS, reducing_gap=3)
    # A fresh one, so that no place or camera that was noted in it goes along.
    least = max(2, max(image.size) // _FLATTEST + 1)
    plain = Image.new("RGB", (max(image.width, least), max(image.height, least)), "white")
    plain.paste(image)
    plain.save(file := io.BytesIO(), "JPEG" if is_photo else "PNG", quality=92, subsampling=0)
    return file.getvalue()
