"""What a quantisation's name says: in plain words, and as a number format to time."""

import re

from backends.protocol.options import EngineName

# The ggml type that most of such a file is in.
_GGML_TYPES = {
    "F32": 0, "BF16": 30, "F16": 1, "Q8": 8, "Q6": 14, "Q5_K": 13, "Q5": 6, "Q4_0": 2, "Q3": 11,
    "Q2": 10,
}  # fmt: skip
_COMMONEST = 12
_QUALITIES = (
    (16, "Original"),
    (8, "Near lossless"),
    (5, "Closer to the original"),
    (4, "Good balance"),
    (3, "Smaller, a little worse"),
    (0, "Smallest, clearly worse"),
)


def bits(label: str | None) -> int | None:
    found = re.search(r"(?:Q|F|FP)(\d+)|(\d+)-?bit", label or "", re.IGNORECASE)
    return int(found[1] or found[2]) if found else None


def quality(label: str) -> str:
    count = bits(label)
    return next(words for least, words in _QUALITIES if count >= least) if count else ""


def number_format(label: str | None, engine: EngineName) -> str:
    if engine == "mlx":
        return f"mlx-{min(16, bits(label) or 16)}"
    known = (number for name, number in _GGML_TYPES.items() if name in (label or "").upper())
    return f"ggml-{next(known, _COMMONEST)}"


def converted(label: str, width: int) -> tuple[float, str]:
    """Bits for each weight, and the number format, after conversion."""
    if label != "Q4_K_M":
        return {"Q8_0": 8.5, "F16": 16}[label], number_format(label, "llama.cpp")
    # K-quants need rows in multiples of 256, and llama.cpp falls back to Q5_0 without them.
    return (6.2, "ggml-6") if width % 256 else (4.9, "ggml-12")
