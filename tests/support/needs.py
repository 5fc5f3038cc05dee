"""What the launcher fetches or installs. Without it a test is skipped, or in CI fails."""

import os
import shutil

import pytest

from bootstrap import assets


def fetched(folder, option="--test"):
    return folder if assets.is_fetched(folder) else _lacking(folder, option)


def present(path):
    return path if path.exists() else _lacking(path)


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin") or _lacking(name)


def _lacking(what, option="--test"):
    reason = f"{what} is missing. `python3 launch.py {option}` fetches it."
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
