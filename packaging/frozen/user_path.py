"""Adds the app's folder to the Windows user's PATH, or takes it out, for the installer.

NSIS cuts strings off at 1,024 characters, and would lose the rest of a long PATH.
"""

import ntpath
import sys


def edited(path: str, folder: str, is_wanted: bool) -> str:
    def plain(entry: str) -> str:
        return ntpath.normcase(ntpath.expandvars(entry.strip('"'))).rstrip("\\")

    entries = path.split(";") if path else []
    others = [entry for entry in entries if plain(entry) != plain(folder)]
    if not is_wanted:
        return ";".join(others)
    return path if others != entries else ";".join([*entries, folder])


if __name__ == "__main__" and sys.platform == "win32":
    import winreg

    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        try:
            value, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            value, kind = "", winreg.REG_EXPAND_SZ
        value = edited(value, ntpath.dirname(sys.executable), sys.argv[1] == "add")
        winreg.SetValueEx(key, "Path", 0, kind, value)
