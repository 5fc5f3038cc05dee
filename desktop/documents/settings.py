"""The settings that concern attachments. A key is part of the stored format."""

from typing import NamedTuple

import msgspec

from backends.protocol.messages import AttachmentPart
from desktop.store.settings import Setting


class Collection(msgspec.Struct, frozen=True):
    folder: str
    latest: AttachmentPart


class Starter(NamedTuple):
    name: str
    title: str
    size: int


STARTERS = (
    Starter("ggml-org/embeddinggemma-2-GGUF:Q8_0", "EmbeddingGemma 2, any language", 310_000_000),
    Starter("sentence-transformers/all-MiniLM-L6-v2:F16", "MiniLM, English and quick", 91_000_000),
)

COLLECTIONS = Setting[dict[str, Collection]]("documents.collections", dict[str, Collection], {})
# For each chat's id, and under "" for a new chat.
DRAFTS = Setting[dict[str, list[AttachmentPart]]](
    "documents.drafts", dict[str, list[AttachmentPart]], {}
)
