"""Whether to spare the battery."""

import contextlib

_LOW_PERCENT = 20


def battery_is_low() -> bool:
    import psutil

    with contextlib.suppress(OSError, AttributeError):  # not every system can say
        if battery := psutil.sensors_battery():
            return battery.power_plugged is False and battery.percent <= _LOW_PERCENT
    return False
