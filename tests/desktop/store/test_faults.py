"""A seeded sample of `python -m benchmarks.faults`."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults.operations import OPERATIONS


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the faults come from a preloaded library")
def test_nothing_that_was_acknowledged_is_lost_to_a_kill_a_full_disk_or_an_error():
    command = [sys.executable, "-m", "benchmarks.faults", "--sample", "3"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[1:]]
    assert [(row[0], *row[2:]) for row in rows] == [(name, "3", "0") for name in OPERATIONS], (
        done.stderr
    )
