"""What a question is given from the files that are too long to go in whole."""

from collections.abc import Callable
from functools import partial, reduce

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from desktop.chat.layout import Layout
from desktop.chat.side_writer import SideWriter
from desktop.documents.library import reads_whole, together
from desktop.store.records import LongFiles, Sources

_LONGEST_REQUEST = 600  # characters. A longer "summarise" is about the text that it comes with.


def find_sources(
    layout: Layout,
    way: LongFiles | None,
    writer: SideWriter,
    listener: Listener,
    cancel: CancelToken,
    waits_for_index: bool,
    on_read: Callable[[Sources], object],
) -> Sources:
    messages, own = layout.history.messages, layout.searched_in_chat
    question = messages[-1]
    # Only an unsaved chat has its files elsewhere than its project's.
    stores = {layout.documents: own}
    stores[layout.project_documents] = list(
        dict.fromkeys([*layout.prefix.searched, *stores.get(layout.project_documents, ())])
    )
    # "Sum this up" beside a new file means that file, and not every earlier one too.
    newest = [part for part in own if part in question.attachments]
    is_pasted = not own and len(question.text) > _LONGEST_REQUEST
    is_about_others = way != "read" and (is_pasted or (question.attachments and not newest))
    if is_about_others or not reads_whole(question.text, way):
        found = (
            store.search(parts, messages, writer, listener, cancel, waits_for_index)
            for store, parts in stores.items()
            if parts
        )
        return reduce(partial(together, context=writer.context), found)
    store = layout.documents if own else layout.project_documents
    parts = stores[store] if way == "read" else newest or stores[store]
    return store.read_whole(parts, question.text, way, writer, listener, cancel, on_read)
