"""Local time. WASI has only UTC, in which today's date is wrong for hours of each day."""

import sys
import time
from typing import Any

import wit_world

_strftime = time.strftime


def _localtime(seconds: float | None = None) -> time.struct_time:
    seconds = time.time() if seconds is None else seconds
    offset = wit_world.utc_offset(float(seconds))
    zone = f"UTC{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}"
    return time.struct_time((*time.gmtime(seconds + offset), zone, offset))


def _mktime(local: Any) -> float:
    from datetime import datetime

    return datetime(*local[:6]).timestamp()


def install() -> None:
    # The C `datetime` asks the C library for local time. The one in Python asks `time`.
    for name in ("datetime", "calendar", "_strptime"):
        sys.modules.pop(name, None)
    sys.modules.update(dict.fromkeys(["_datetime", "_zoneinfo"]))  # type: ignore[arg-type]
    vars(time).update(
        localtime=_localtime,
        mktime=_mktime,
        strftime=lambda form, when=None: _strftime(form, when or _localtime()),
        ctime=lambda seconds=None: time.asctime(_localtime(seconds)),
    )
