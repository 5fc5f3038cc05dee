"""The name of a file that was dropped into an Office document."""

import contextlib
import io
import re
import struct

_NATIVE = "\x01Ole10Native"


def name_in_container(data: bytes) -> str:
    """Empty unless it is an OLE package, since other objects keep no name."""
    import olefile

    if data.startswith(olefile.MAGIC):
        # olefile can raise anything at a damaged object, which must not cost the text.
        with contextlib.suppress(Exception), olefile.OleFileIO(io.BytesIO(data)) as container:
            return name_in_package(container.openstream(_NATIVE).read()[4:])
    return ""


def name_in_package(data: bytes) -> str:
    """It starts with the name in the author's code page. Office repeats it in UTF-16 at the end."""
    if not (start := re.match(rb"\x02\0([^\0]{1,260})\0[^\0]*\0", data)):
        return ""
    name = start[1].decode("cp1252", "replace")
    with contextlib.suppress(struct.error):
        at = start.end() + 4
        for width in (1, 1, 2):  # a temporary path, the file itself, and that path in UTF-16
            at += 4 + width * struct.unpack_from("<I", data, at)[0]
        length = min(struct.unpack_from("<I", data, at)[0], 260)
        name = data[at + 4 : at + 4 + 2 * length].decode("utf-16-le", "replace") or name
    return name.rpartition("\\")[2]
