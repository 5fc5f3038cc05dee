"""Searching the hub for chat models that this computer's engines run."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.models.model import default_engine
from desktop.models.reference import REPOSITORY, hub_address

Sort = Literal["downloads", "likes", "trending", "updated"]
PAGE_SIZE = 30
_SORT_KEYS: dict[Sort, str] = {
    "downloads": "downloads",
    "likes": "likes",
    "trending": "trendingScore",
    "updated": "lastModified",
}
# Many GGUF repositories name no task at all.
_CHAT_TASKS = (None, "text-generation", "image-text-to-text", "any-to-any", "conversational")


class Hit(msgspec.Struct, frozen=True):
    id: str
    downloads: int = 0
    likes: int = 0
    pipeline_tag: str | None = None
    tags: list[str] = []


@dataclass(frozen=True)
class SearchPage:
    hits: list[Hit]
    following: tuple[str, ...]  # addresses of the next page, one for each format


def search(text: str, sort: Sort, cancel: CancelToken) -> SearchPage:
    import httpx2

    formats = ("mlx", "gguf") if default_engine() == "mlx" else ("gguf",)
    query = {"search": text, "sort": _SORT_KEYS[sort], "limit": str(PAGE_SIZE)}
    address = httpx2.URL(f"{hub_address()}/api/models", params=query)
    first = tuple(str(address.copy_add_param("filter", name)) for name in formats)
    return next_page(SearchPage([], first), cancel)


def next_page(page: SearchPage, cancel: CancelToken) -> SearchPage:
    from desktop.models.hub import api

    ranked, following = [], []
    for address in page.following:
        client = api.new_client()  # a fault in the proxy variables has its own words
        try:
            with api.explained("search results"), client:
                hits, next_address = api.get_json(client, address, list[Hit], cancel)
        except HomespunError as error:
            raise HomespunError(
                "network",
                "Hugging Face search is not available.",
                "The starter models and pasted links or ids do not need it.",
                f"{error}\n{error.failure.details}",
            ) from error
        ranked += list(enumerate(hits))
        if next_address:
            following.append(next_address)
    wanted = {
        hit.id: hit
        for _, hit in sorted(ranked, key=lambda entry: entry[0])
        if hit.pipeline_tag in _CHAT_TASKS and REPOSITORY.fullmatch(hit.id)
    }
    return SearchPage(list(wanted.values()), tuple(following))
