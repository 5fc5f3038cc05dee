"""Reads files in a helper process, so that a parser's crash or hang costs only that file."""

import contextlib
import sys
from typing import Self

from backends.helper import Helper, HelperLost, serve
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.store.attachments import Reading

PATIENCE_S = 180  # for one file
_LARGEST_MEMORY = 4 << 30


class FileReader:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._helper = Helper(__name__)

    def read(
        self,
        name: str,
        data: bytes,
        cancel: CancelToken,
        encoding: str = "",
        with_images: bool = True,
    ) -> Reading:
        arguments = name, data, encoding, with_images
        try:
            reading: Reading = self._helper.call(arguments, Reading, PATIENCE_S, cancel)
        except HelperLost as lost:
            problem = f"took over {PATIENCE_S} s" if lost.timed_out else "crashed its reader"
            remedy = "It may be damaged. Save it again, or attach a part of it."
            raise HomespunError("input", f"{name} {problem}.", remedy) from None
        return reading

    def close(self) -> None:
        self._helper.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serve() -> None:
    from desktop.documents import formats

    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (_LARGEST_MEMORY, _LARGEST_MEMORY))
    serve(formats.read, tuple[str, bytes, str, bool])


if __name__ == "__main__":
    _serve()
