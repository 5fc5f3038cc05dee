"""Where Homespun keeps its data."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    if moved := os.environ.get("HOMESPUN_HOME"):
        return Path(moved).expanduser().absolute()
    return platformdirs.user_data_path("Homespun", appauthor=False)


def database() -> Path:
    return home() / "homespun.db"


def models() -> Path:
    return home() / "models"
