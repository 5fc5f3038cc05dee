"""The settings that concern attachments. A key is part of the stored format."""

import msgspec

from backends.protocol.messages import AttachmentPart
from desktop.models.for_search import SearchKind, is_missing
from desktop.models.model import Starter
from desktop.models.registry import ModelRegistry
from desktop.store.settings import Setting


class Collection(msgspec.Struct, frozen=True):
    folder: str
    latest: AttachmentPart


# The first of each kind is the one that is offered.
STARTERS: dict[SearchKind, tuple[Starter, ...]] = {
    "embedding": (
        Starter(
            "ggml-org/embeddinggemma-2-GGUF:Q8_0", "EmbeddingGemma 2, any language", 310_000_000
        ),
        Starter(
            "ibm-granite/granite-embedding-30m-english:Q8_0",
            "Granite, English and quick",
            63_000_000,
        ),
    ),
    "reranking": (
        Starter(
            "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1:Q8_0", "mMiniLM, any language", 488_000_000
        ),
        Starter(
            "cross-encoder/ms-marco-MiniLM-L6-v2:Q8_0", "MiniLM, English and quick", 92_000_000
        ),
    ),
}


def missing_starters(registry: ModelRegistry) -> dict[SearchKind, Starter]:
    return {kind: each[0] for kind, each in STARTERS.items() if is_missing(registry, kind)}


EXPANDS = Setting("documents.expand_questions", bool, True)
FOLDER = Setting("documents.last_folder", str, "")  # where the attach dialog opens
COLLECTIONS = Setting[dict[str, Collection]]("documents.collections", dict[str, Collection], {})
# For each chat's id, and under "" for a new chat.
DRAFTS = Setting[dict[str, list[AttachmentPart]]](
    "documents.drafts", dict[str, list[AttachmentPart]], {}
)
