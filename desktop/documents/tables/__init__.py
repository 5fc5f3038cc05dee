"""Attached CSV files and sheets as typed tables, for the `sql` tool."""

from backends.protocol.messages import AttachmentPart

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".fods")


def is_table(part: AttachmentPart) -> bool:
    """By its name alone."""
    return part.kind == "document" and part.name.lower().endswith(_SUFFIXES)


def unused(name: str, taken: set[str]) -> str:
    """With a number, if it must have one. It is then taken. SQL ignores case."""
    free, number = name, 1
    while free.lower() in taken:
        free = f"{name}_{(number := number + 1)}"
    taken.add(free.lower())
    return free
