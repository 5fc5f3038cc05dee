#!/usr/bin/env python3
"""Builds Homespun's installer for this system, in `dist/`. `--help` lists the choices."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parents[1]))
    from installer.main import main

    sys.exit(main(sys.argv[1:]))
