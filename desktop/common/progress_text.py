"""Progress in words, the same in the window and in the terminal."""

from backends.common.units import duration_text, size_text
from backends.protocol.events import Progress, Stage

STAGE_NAMES: dict[Stage, str] = {
    "find": "Looking up",
    "download": "Downloading",
    "verify": "Checking",
    "convert": "Converting",
    "history": "Converting the history",
    "index": "Indexing",
    "import": "Importing",
    "load": "Loading",
    "move": "Moving",
    "notes": "Reading it all",
    "read": "Reading the chat",
    "search": "Searching",
    "send": "Sending to the other computers",
    "summary": "Summarising earlier messages",
    "tool": "Running",
    "transcribe": "Transcribing",
}


def progress_figures(progress: Progress) -> str:
    """Such as `2.0 GB of 3.3 GB · 48 MB/s · 27 s left`."""
    figures = []
    if progress.stage in ("download", "send"):
        figures.append(f"{size_text(progress.done)} of {size_text(progress.total)}")
        if progress.per_second and not progress.note:
            left = (progress.total - progress.done) / progress.per_second
            figures += [f"{size_text(progress.per_second)}/s", f"{duration_text(left)} left"]
    elif progress.total:
        figures.append(f"{progress.done / progress.total:.0%}")
    return " · ".join(filter(None, [*figures, progress.note]))
