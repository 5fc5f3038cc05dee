"""Sound files, as 16 kHz mono samples. They are decoded in a helper process, a piece at a time."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from backends.helper import Helper, HelperLost
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.speech import SAMPLE_RATE
from desktop.speech.subtitles import clock

LONGEST_S = 12 * 3600
_PATIENCE_S = 60  # for one piece
_SUFFIXES = re.compile(
    r"\.(wav|mp3|m4[abv]|aac|og[agv]|opus|flac|aiff?|caf|amr|wma|mp4|mov|mk[av]|webm|avi|3gp|wmv)",
    re.I,
)
_SIGNATURE = re.compile(
    rb"(RIFF|RF64)....(WAVE|AVI )|FORM....AIF|ID3[\2-\4]|OggS\0|fLaC[\0\x80]|caff\0|#!AMR"
    rb"|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|\0\0\0.ftyp(?!hei|hev|mif|msf|avi)",
    re.S,
)


def is_recording(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(16)
    return bool(_SIGNATURE.match(start) or _SUFFIXES.fullmatch(path.suffix))


class Recording:
    """Opening it refuses one that is unreadable, or that says it is too long."""

    def __init__(self, name: str, source: Path | bytes, cancel: CancelToken) -> None:
        self.name, self._cancel = name, cancel
        self.caution = ""  # once it has been read
        opening = (
            ("data", source) if isinstance(source, bytes) else ("path", bytes(source.absolute()))
        )
        self._helper = Helper("desktop.speech.decoder")
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self)
            self.seconds: float = self._call(opening, float)  # 0 if it does not say
            self._check_length(self.seconds)
            on_failure.pop_all()

    def pieces(self) -> Iterator[bytes]:
        seconds = 0.0
        while piece := self._call(("read", b""), bytes):
            self._check_length(seconds := seconds + len(piece) / (2 * SAMPLE_RATE))
            yield piece
        if not self._call(("is whole", b""), bool):  # what is left of it is still worth having
            self.caution = (
                f"It is cut short or damaged: {clock(seconds)} of its "
                f"{clock(self.seconds)} could be read."
            )
        self.seconds = seconds

    def _check_length(self, seconds: float) -> None:
        if seconds > LONGEST_S:
            message = f"{self.name} is longer than {LONGEST_S // 3600} hours."
            raise HomespunError("input", message, "Split it into shorter recordings.")

    def _call(self, arguments: tuple[str, bytes], kind: type) -> Any:
        try:
            return self._helper.call(arguments, kind, _PATIENCE_S, self._cancel)
        except HelperLost:
            raise self._refusal("is damaged") from None
        except HomespunError as error:
            if error.failure.kind != "input":
                raise
            raise self._refusal(error.failure.message) from None

    def _refusal(self, problem: str) -> HomespunError:
        remedy = "Check that it plays, and save it again as WAV, MP3, M4A, OGG, Opus or FLAC."
        return HomespunError("input", f"{self.name} {problem}.", remedy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._helper.close()
