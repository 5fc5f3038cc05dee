"""Sizes, counts and durations as people read them."""

import re
from datetime import UTC, datetime


def size_text(size: float) -> str:
    """Decimal units, as the hub and file managers show them."""
    if size >= 999.5e6:
        return f"{size / 1e9:.1f} GB"
    if size >= 9.95e6:
        return f"{size / 1e6:.0f} MB"
    if size >= 999.5e3:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} kB"


def parse_size(text: str) -> int:
    """Such as `8GB`, `7,5 G` or `512 MiB`. A bare number is in GB. Raises `ValueError`."""
    found = re.fullmatch(r"(\d{1,9}(?:[.,]\d{1,2})?) ?(?:([kmgt])(i?)b?)?", text.strip().lower())
    if not found or not (number := float(found[1].replace(",", "."))):
        raise ValueError(text)
    return round(number * int((1024 if found[3] else 1000) ** ("kmgt".index(found[2] or "g") + 1)))


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tokens_text(tokens: int) -> str:
    """A context's size, such as `32k`."""
    return str(tokens) if tokens < 1024 else f"{tokens / 1024:.1f}".removesuffix(".0") + "k"


def parameters_text(count: int) -> str:
    return f"{count / 1e9:.1f}B" if count >= 999.5e6 else f"{count / 1e6:.3g}M"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def speed_text(tokens_per_s: float) -> str:
    return f"{tokens_per_s:.{1 if tokens_per_s < 10 else 0}f} tok/s"


def percent_text(share: float) -> str:
    return "<0.1%" if share < 0.001 else f"{share:.{1 if share < 0.0995 else 0}%}"
