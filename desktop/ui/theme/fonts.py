"""Has text drawn at its own weight."""

import contextlib
import ctypes
import sys
from functools import cache


@cache
def turn_off_stem_darkening() -> None:
    """Qt has FreeType thicken fonts with CFF outlines, and then blends them in a way that thins
    only dark text again. In the dark theme, Noto Sans CJK gets half as much ink again, and looks
    bold. Qt has no setting for it, and overrides FreeType's own. Call this before text is drawn.
    """
    if sys.platform == "linux":  # the other systems draw text themselves
        with contextlib.suppress(OSError, AttributeError):  # a Qt that was built otherwise
            gui = ctypes.CDLL("libQt6Gui.so.6")
            get_freetype = gui["_Z14qt_getFreetypev"]
            get_freetype.restype = ctypes.c_void_p
            library, off = ctypes.c_void_p(get_freetype()), ctypes.c_bool(True)
            gui.FT_Property_Set(library, b"cff", b"no-stem-darkening", ctypes.byref(off))
