"""The installed app's first script. A helper ends here, before PyInstaller's hook loads Qt."""

import os
import sys

from backends.spawn import HELPER_FLAG

_HELPERS = (
    "backends.worker.main",
    "backends.hardware.gpus",
    "desktop.documents.reader",
    "desktop.markdown.typeset",
    "desktop.speech.decoder",
    "desktop.tools.builtin.python.sandbox",
    "desktop.tools.mcp.example_server",
    "frozen.user_path",
)

# Programs that we start, such as a browser, must not load our libraries. A copy of this app that
# they start, and our own helpers, set the path up afresh.
os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"
if sys.platform == "linux":
    os.environ.pop("LD_LIBRARY_PATH", None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original

# A windowed program on Windows has no standard streams.
for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
    if getattr(sys, name) is None:
        setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115

if sys.argv[1:2] == [HELPER_FLAG] and len(sys.argv) > 2 and sys.argv[2] in _HELPERS:
    import runpy

    # Each would have llama-cpp-python load libraries that are not ours.
    for name in ("LLAMA_CPP_LIB_PATH", "MTMD_CPP_LIB", "CUDA_PATH", "HIP_PATH"):
        os.environ.pop(name, None)
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__")
    sys.exit()

if "multiprocessing" in " ".join(sys.argv[1:]) and sys.argv[1].startswith("-"):
    import multiprocessing

    multiprocessing.freeze_support()  # a library's lock starts its tracker through this program
