"""Attaching a file in the terminal, with what a chip in the window would say."""

from pathlib import Path

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart
from desktop.cli.output import Reporter, tell
from desktop.documents.library import Documents
from desktop.documents.settings import missing_starters
from desktop.models.registry import ModelRegistry

_MOST_NOTES = 20


def attach(documents: Documents, path: Path, encoding: str) -> AttachmentPart:
    with Reporter() as reporter:
        part = documents.attach(path, reporter, CancelToken(), encoding)
    contents = documents.blobs.contents(part)
    if contents.encoding and not encoding:
        tell(f"{part.name} was read as {contents.encoding}. `--encoding` chooses another.")
    for note in contents.left_out[:_MOST_NOTES]:
        tell(f"Left out of {part.name}. {note}")
    if (more := len(contents.left_out) - _MOST_NOTES) > 0:
        tell(f"And {more:,} more.")
    for caution in contents.cautions:
        tell(f"{part.name}: {caution}")
    return part


def suggest_search_models(registry: ModelRegistry) -> None:
    if starters := missing_starters(registry).values():
        tell(f"For a better search: `homespun pull {' '.join(each.name for each in starters)}`.")
