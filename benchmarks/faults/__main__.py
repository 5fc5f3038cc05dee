"""Runs the operations under each fault, at each of their writes. Linux only, with a C compiler.

A fault is a kill in mid-write, a disk that is full from then on, or one I/O error. After each, the
history must be whole, with all that was acknowledged, and the operation must then run to its end.
"""

import ctypes
import os
import random
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import click

from backends.protocol.failure import failure_from
from benchmarks.faults.operations import OPERATIONS, Operation, require

FAULTS = ("kill", "full disk", "I/O error")
_NO_FAULT = 1 << 60


def _run_spoilt(operation: Operation, disk: Path, call: int, fault: int) -> tuple[list[str], int]:
    """In a child process. Gives what it acknowledged, and how many writes it came to."""
    if sys.platform == "win32":
        raise SystemExit("This needs Linux.")
    shim, (ours, theirs) = ctypes.CDLL(os.environ["LD_PRELOAD"]), os.pipe()

    def tell(kind: str, text: object) -> None:
        os.write(theirs, f"{kind}{text}\0".encode())

    if not (child := os.fork()):
        shim.arm(os.fsencode(disk), ctypes.c_long(call), fault)
        try:
            operation.run(lambda text: tell("+", text))
        except Exception as error:
            if call == _NO_FAULT or failure_from(error).kind == "bug":
                tell("!", traceback.format_exc())
        tell("#", shim.counted())
        os._exit(0)
    os.close(theirs)
    with os.fdopen(ours) as pipe:
        news = pipe.read().split("\0")[:-1]
    os.waitpid(child, 0)
    acknowledged, bugs, counts = ([n[1:] for n in news if n[0] == kind] for kind in "+!#")
    require(not bugs, "".join(bugs))
    return acknowledged, int(counts[0]) if counts else call


def _try_all(name: str, folder: Path, sample: int, seed: int) -> tuple[int, int, list[str]]:
    """Its writes, the faults that were injected, and what went wrong."""
    disk, clean, operation = folder / "disk", folder / "clean", OPERATIONS[name]()
    os.environ["HOMESPUN_HOME"] = str(disk / "home")
    operation.prepare(folder)
    disk.rename(clean)

    def trial(call: int, fault: int) -> int:
        # `cp` keeps hard links.
        script = 'rm -rf "$1" && cp -a "$0" "$1"'
        subprocess.run(["sh", "-c", script, clean, disk], check=True)
        acknowledged, count = _run_spoilt(operation, disk, call, fault)
        operation.check(acknowledged)
        acknowledged = []
        operation.run(acknowledged.append)
        operation.check(acknowledged)
        return count

    writes, problems = trial(_NO_FAULT, 0), []
    trials = [(call, fault) for call in range(1, writes + 1) for fault in range(len(FAULTS))]
    if 0 < sample < len(trials):
        trials = random.Random(seed).sample(trials, sample)
    for call, fault in trials:
        try:
            trial(call, fault)
        except Exception as error:
            problems.append(f"{name}, {FAULTS[fault]} at write {call}: {error!r}")
    return writes, len(trials), problems


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(OPERATIONS)))
@click.option("--sample", default=0, help="Only this many faults for each, chosen at random.")
@click.option("--seed", default=0)
def main(names: tuple[str, ...], sample: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if not os.environ.get("LD_PRELOAD", "").endswith("faults.so"):
            source, shim = Path(__file__).with_name("shim.c"), f"{scratch}/faults.so"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
            apart = {"LD_PRELOAD": shim, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
            command = [sys.executable, "-m", __package__, *sys.argv[1:]]
            sys.exit(subprocess.call(command, env=os.environ | apart))
        print("| Operation | Writes | Faults | Went wrong |")
        has_failed = False
        for name in names or OPERATIONS:
            (folder := Path(scratch, name).resolve()).mkdir()
            writes, faults, problems = _try_all(name, folder, sample, seed)
            print(f"| {name} | {writes} | {faults} | {len(problems)} |", flush=True)
            print(*problems, sep="\n", end="\n" * bool(problems), file=sys.stderr)
            has_failed |= bool(problems)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
