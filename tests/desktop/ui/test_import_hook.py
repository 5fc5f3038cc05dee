import subprocess
import sys

import pytest

_WATCH_AN_IMPORT = """
import inspect
from desktop.ui.application import start_qt
application, read = start_qt(print), []
inspect.getsource = lambda module: read.append(module.__name__) or ""
import PySide6.QtSvg, colorsys
assert read == [], read
"""


@pytest.mark.slow
def test_pyside_does_not_inspect_what_the_windows_threads_import():
    done = subprocess.run([sys.executable, "-c", _WATCH_AN_IMPORT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
