"""Benchmarks. Each compares things measured in turns in one run. See docs/performance.md."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "packaging"))  # for the set-up step's folders
