"""Imports a ChatGPT export of many chats, and reports the time and the most memory held."""

import json
import random
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import click
import psutil

from benchmarks.common import empty_home
from benchmarks.samples import words
from tests.support.exports import node

_MESSAGES = 20


def _write_export(path: Path, count: int) -> int:
    chance = random.Random(0)
    texts = [words(150, chance) for _ in range(500)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("conversations.json", "w", force_zip64=True) as file:
            for number in range(count):
                mapping = {
                    str(n): node(
                        str(n), str(n - 1), ("user", "assistant")[n % 2], chance.choice(texts)
                    )
                    for n in range(_MESSAGES)
                }
                chat = {"title": words(4, chance), "id": f"c{number}", "mapping": mapping}
                file.write((b"," if number else b"[") + json.dumps(chat).encode())
            file.write(b"]")
        return archive.infolist()[0].file_size


@click.command()
@click.option("--chats", "counts", multiple=True, default=[1000, 10_000])
def main(counts: list[int]) -> None:
    for count in counts:
        with empty_home() as home:
            size = _write_export(home / "export.zip", count)
            command = [sys.executable, "-m", "desktop", "chats", "import", str(home / "export.zip")]
            began, peak = time.perf_counter(), 0
            process = psutil.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.02)
            said, seconds = process.communicate()[0].strip(), time.perf_counter() - began
        print(
            f"{said} {size / 1e6:.0f} MB of JSON, {seconds:.0f} s, in {peak / 1e6:.0f} MB of memory"
        )


if __name__ == "__main__":
    main()
