"""What may be sent without asking: nothing in which a page could have had the chat written."""

import re
from collections.abc import Iterator, Sequence

import httpx2

from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Message, ResultPart
from desktop.documents.search import terms
from desktop.tools.builtin.web import addresses

# With a scheme, or a bare name such as example.com/a that is no part of a path or a mail address.
ADDRESS = re.compile(
    r"""(?:https?://|(?<![a-z0-9_@./\\-])(?=[a-z0-9-]{1,63}\.[a-z0-9]))[^\s<>"`“”«»，。、；！？（）「」]+""",
    re.I,
)
_CLOSING = ".,;:!?)]}'’*_"
_MOST_CLOSING = 6
_HOST = re.compile(r"(?<![\w-])[\w-]++(?:[.。．｡][\w-]++)+")
_VERSION = re.compile(r"\d+\.\d+(?:\.\d+)?")
_YEAR = re.compile(r"20\d\d")
# Models add these to any search, and no site could make them its own.
_NEUTRAL = "best current date latest new news now official price recent release today update"


def is_typed(url: httpx2.URL, messages: Sequence[Message]) -> bool:
    """Whether the user wrote exactly this address."""
    for text in _typed(messages):
        for found in ADDRESS.findall(text.replace("](", " ")):
            if any(_is_same(url, each) for each in _readings(found)):
                return True
    return False


def is_own_search(query: str, messages: Sequence[Message]) -> bool:
    """A query can reach a page's author too: a provider may visit an address in it, and a site
    is told the searches that found it. Either takes a word of the author's choosing."""
    typed = "\n".join(_typed(messages))
    if _hosts(query) - _hosts(typed):
        return False
    queries: dict[str, str] = {}  # which no page can have suggested, by their calls' ids
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, CallPart) and part.name.endswith("web_search"):
            queries[part.id] = str(part.arguments.get("query"))
        elif isinstance(part, ResultPart) and part.outcome == "denied":
            queries.pop(part.call_id, None)
        elif isinstance(part, ResultPart) and _may_quote_the_web(part, part.call_id in queries):
            new = _words(query) - _words("\n".join([typed, *queries.values(), _NEUTRAL]))
            return all(map(_YEAR.fullmatch, new))
    return True


def _may_quote_the_web(result: ResultPart, is_search: bool) -> bool:
    """Even a page that failed can speak, through the name that it redirected to."""
    return bool(result.sources or (result.sent and not is_search))


def _typed(messages: Sequence[Message]) -> list[str]:
    return [message.text for message in messages if message.role == "user"]


def _readings(found: str) -> Iterator[str]:
    """A closing mark may belong to the address, or to the sentence."""
    marks = min(len(found) - len(found.rstrip(_CLOSING)), _MOST_CLOSING)
    for cut in range(marks + 1):
        yield (text := found[: len(found) - cut])
        if not text.lower().startswith(("http://", "https://")):
            yield f"http://{text}"


def _is_same(url: httpx2.URL, text: str) -> bool:
    try:
        return addresses.parse(text) == url
    except HomespunError:
        return False


def _hosts(text: str) -> set[str]:
    return {each for each in _HOST.findall(text.lower()) if not _VERSION.fullmatch(each)}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in terms.asked(text)[0]}
