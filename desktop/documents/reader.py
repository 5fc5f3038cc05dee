"""Reads files and queries tables in a helper process, so a crash or hang costs only that call."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Self, TypeVar, cast

import msgspec

from backends.helper import Helper, HelperLost, serve
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.store.attachments import Reading, RenderedPage
from desktop.store.tables.records import Answer, NamedTable

T = TypeVar("T")
PATIENCE_S = 180  # for one file
QUERY_S = 30
_LARGEST_MEMORY = 4 << 30


class _Read(msgspec.Struct, tag=True):
    name: str
    data: bytes
    encoding: str
    with_images: bool


class _Render(msgspec.Struct, tag=True):
    data: bytes
    page: int
    passages: list[str]
    width: int


class _Load(msgspec.Struct, tag=True):
    name: str
    source: bytes  # a path, which need not be valid Unicode
    key: bytes
    encoding: str
    database: str


class _Query(msgspec.Struct, tag=True):
    query: str
    tables: list[NamedTable]


_Request = _Read | _Render | _Load | _Query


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
        return self._call(name, _Read(name, data, encoding, with_images), Reading, cancel)

    def render(
        self, data: bytes, page: int, passages: list[str], width: int, cancel: CancelToken
    ) -> RenderedPage:
        """A PDF's page, counted from 1."""
        return self._call("The page", _Render(data, page, passages, width), RenderedPage, cancel)

    def load_table(
        self, name: str, source: Path, key: bytes, encoding: str, database: str, cancel: CancelToken
    ) -> None:
        """From a stored file, which may be encrypted with `key`."""
        self._call(name, _Load(name, os.fsencode(source), key, encoding, database), bool, cancel)

    def query(self, query: str, tables: list[NamedTable], cancel: CancelToken) -> Answer:
        try:
            return cast(
                Answer, self._helper.call((_Query(query, tables),), Answer, QUERY_S, cancel)
            )
        except HelperLost as lost:
            problem = f"took over {QUERY_S} s" if lost.timed_out else "crashed"
            raise HomespunError("input", f"The query {problem}.", "Try a simpler one.") from None

    def _call(self, name: str, request: _Request, kind: type[T], cancel: CancelToken) -> T:
        try:
            return cast(T, self._helper.call((request,), kind, PATIENCE_S, cancel))
        except HelperLost as lost:
            problem = f"took over {PATIENCE_S} s" if lost.timed_out else "crashed its reader"
            remedy = "It may be damaged. Save it again, or attach a part of it."
            raise HomespunError("input", f"{name} {problem}.", remedy) from None

    def close(self) -> None:
        self._helper.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _answer(request: _Request) -> Reading | RenderedPage | Answer | bool:
    if isinstance(request, _Query):
        from desktop.store.tables import query

        return query.run(request.query, request.tables)
    if isinstance(request, _Load):
        from desktop.documents.tables.loading import load

        source = Path(os.fsdecode(request.source))
        load(request.name, source, request.key, request.encoding, request.database)
        return True
    from desktop.documents import formats

    if isinstance(request, _Read):
        return formats.read(request.name, request.data, request.encoding, request.with_images)
    from desktop.documents.formats.pdf_page import render

    first, *others = (
        render(request.data, request.page, p, request.width) for p in request.passages
    )
    return RenderedPage(first.png, first.pages, first.boxes + [b for o in others for b in o.boxes])


def _serve() -> None:
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (_LARGEST_MEMORY, _LARGEST_MEMORY))
    serve(_answer, tuple[_Request])


if __name__ == "__main__":
    _serve()
