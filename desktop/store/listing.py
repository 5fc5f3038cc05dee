"""Looking at folders that another thread or program may be deleting meanwhile."""

import glob
import stat
from pathlib import Path


def paths_in(folder: Path, pattern: str) -> list[Path]:
    """Sorted, and without what goes or cannot be read. `Path.glob` raises if a folder goes."""
    names = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)  # noqa: PTH207
    return sorted(folder / name for name in names)


def file_size(path: Path) -> int:
    """0 for what is not a file, or is one no longer."""
    try:
        status = path.stat()
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0
