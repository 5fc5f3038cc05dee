"""What is being built, and where its parts go."""

import json
import platform
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from bootstrap.shell import ROOT
from desktop import __version__

PACKAGING = ROOT / "packaging"
DIST = ROOT / "dist"
VERSION = __version__
OLDEST_MACOS = "14.0"  # the oldest that the pinned Qt and MLX have wheels for
_SYSTEMS = {"linux": "linux", "win32": "windows", "darwin": "macos"}
_PROCESSORS = {"amd64": "x86_64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Target:
    system: str  # linux, windows or macos
    processor: str  # x86_64 or arm64
    nvidia: bool = False

    @classmethod
    def here(cls, nvidia: bool = False) -> "Target":
        machine = platform.machine().lower()
        return cls(_SYSTEMS[sys.platform], _PROCESSORS.get(machine, machine), nvidia)

    @property
    def edition(self) -> str:
        """Names this download in file names and in the release feed."""
        return f"{self.system}-{self.processor}{'-nvidia' if self.nvidia else ''}"

    @property
    def is_apple_silicon(self) -> bool:
        return (self.system, self.processor) == ("macos", "arm64")

    @property
    def backends(self) -> list[str]:
        if self.system == "macos":  # Metal on Intel Macs is slower than their CPUs
            return ["cpu", *(["metal"] if self.is_apple_silicon else []), "rpc"]
        return ["cpu", *(["cuda"] if self.nvidia else []), "vulkan", "rpc"]

    @property
    def work(self) -> Path:
        return ROOT / "build" / self.edition

    @property
    def icons(self) -> Path:
        return self.work / "icons"

    @property
    def app(self) -> Path:
        return self.work / ("Homespun.app" if self.system == "macos" else "Homespun")

    @property
    def command(self) -> Path:
        places = {"macos": "Contents/MacOS/homespun", "windows": "homespun.exe"}
        return self.app / places.get(self.system, "homespun")

    def download(self, suffix: str) -> Path:
        return DIST / f"Homespun-{VERSION}-{self.edition}{suffix}"


@dataclass(frozen=True)
class Recipe:
    """All that the PyInstaller spec is told."""

    target: Target
    libraries: str
    engine_source: str
    updates: str = ""
    homepage: str = ""

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        fields = json.loads(text)
        return cls(**fields | {"target": Target(**fields["target"])})
