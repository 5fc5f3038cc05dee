"""Searches over attached files, as a chat makes them."""

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Notice
from desktop.documents import attach
from desktop.documents.search.follow_ups import alone
from desktop.store.attachments import Reading, Section

NEVER = CancelToken()


def quiet(_):
    pass


def no_notices(event):
    if isinstance(event, Notice):
        pytest.fail(event.text)


def stored(documents, name, *paragraphs):
    """A document with a page for each paragraph, without the wait for a helper process."""
    sections = [Section(f"{text}\n\n", f"page {n}") for n, text in enumerate(paragraphs, 1)]
    sections = [Section(f"[Page {n}]\n{s.text}", s.place) for n, s in enumerate(sections, 1)]
    data = "".join(paragraphs).encode()
    return attach.from_reading(name, data, Reading(sections), documents.blobs)


def found(documents, part, query, most=5, listener=quiet):
    files = documents.files([part], quiet, NEVER)
    search = documents.searcher.begin(files, listener, NEVER, waits=True)
    return search.find(alone(query) if isinstance(query, str) else query, most)


def best(documents, part, query):
    return found(documents, part, query, 1).passages[0]
