"""Writes what "Check for updates" reads, beside the downloads: `release_feed.py FOLDER`."""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path

from bootstrap.shell import ROOT

_DOWNLOAD = re.compile(r"Homespun-([\d.]+)-(.+?)(-setup\.exe|\.dmg|\.deb|\.tar\.xz)")


def write_feed(folder: Path) -> None:
    downloads: dict[str, list[dict[str, object]]] = {}
    versions = set()
    for file in sorted(folder.iterdir()):  # which puts a .deb before its archive
        if name := _DOWNLOAD.fullmatch(file.name):
            with file.open("rb") as content:
                checksum = hashlib.file_digest(content, "sha256").hexdigest()
            entry = {"name": file.name, "size": file.stat().st_size, "sha256": checksum}
            downloads.setdefault(name[2], []).append(entry)
            versions.add(name[1])
    if len(versions) != 1:
        sys.exit(f"{folder} must hold the downloads of one version, and has {len(versions)}.")
    feed = {"version": versions.pop(), "downloads": downloads}
    (folder / "release.json").write_text(json.dumps(feed, indent=2) + "\n")
    shutil.copy(ROOT / "desktop/models/catalogue.toml", folder)


if __name__ == "__main__":
    write_feed(Path(sys.argv[1]))
