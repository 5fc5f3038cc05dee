"""Sizes, counts and durations as people read them."""


def size_text(size: float) -> str:
    """Decimal units, as the hub and file managers show them."""
    if size >= 999.5e6:
        return f"{size / 1e9:.1f} GB"
    if size >= 9.95e6:
        return f"{size / 1e6:.0f} MB"
    if size >= 999.5e3:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} kB"


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
