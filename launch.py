#!/usr/bin/env python3
"""Sets Homespun up in .venv if need be, then runs it. Needs only the standard library.

python3 launch.py [ARGUMENTS]   opens the app, or passes the arguments to `homespun`
python3 launch.py --test        runs every check; more arguments go to pytest alone
"""

import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (the one file that an old Python will run)
    sys.exit("Homespun needs Python 3.11 or newer. Get it from https://www.python.org/downloads/.")

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "packaging"))
    from bootstrap.main import main

    sys.exit(main(sys.argv[1:]))
