"""The search providers: how each is asked, what it answers, and what its errors mean."""

import base64
import contextlib
import html
import json
import re
from urllib.parse import urlencode

import httpx2
import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import WebSource
from desktop.store import secrets
from desktop.tools.builtin.web import addresses
from desktop.tools.builtin.web.client import Answer, Client
from desktop.tools.builtin.web.settings import NAMES, Provider, SearchProvider

MOST_RESULTS = 5
LONGEST_QUERY, MOST_WORDS = 400, 50  # Brave's limits. Tavily has the first.
_BRAVE = "https://api.search.brave.com/res/v1/web/search"
_TAVILY = "https://api.tavily.com/search"
_LONGEST_TITLE, _LONGEST_SNIPPET = 120, 500
_BANG = re.compile(r"(?<!\S)!+")  # to SearXNG, it names another site to send the search to
_EMPHASIS = re.compile("</?(?:strong|b|em)>")

_BAD_KEY = ("did not accept the key", "Enter it again on the Tools page.")
_NO_CREDIT = ("says that your plan's limit is reached", "Raise it in your account there, or wait.")
_NOT_IN_PLAN = ("does not allow this key to search", "Check its plan in your account there.")
_TOO_FAST = ("is being asked too often", "Wait a little, and search again.")
_BAD_QUERY = ("did not accept the search", "Search with other words.")
_NOT_SEARXNG = ("was not found at that address", "Correct it on the Tools page.")
# By an error's code, which only Brave has, or else by its status.
_ERRORS: dict[Provider, dict[str | int, tuple[str, str]]] = {
    "searxng": {
        **dict.fromkeys(
            (301, 302, 303, 307, 308),
            ("redirected the search", "Enter the address that it leads to on the Tools page."),
        ),
        **dict.fromkeys((200, 404, 405), _NOT_SEARXNG),
        400: _BAD_QUERY,
        401: ("asks for a password", "Enter its address as https://user:password@host."),
        403: (
            "has its JSON format turned off",
            "Add json to search.formats in its settings.yml, and restart it.",
        ),
        429: (
            "refused the search, as its limiter does with programs",
            "Set server.limiter to false in its settings.yml, or add this computer to pass_ip "
            "in its limiter.toml.",
        ),
    },
    "brave": {
        "SUBSCRIPTION_TOKEN_INVALID": _BAD_KEY,
        "OPTION_NOT_IN_PLAN": _NOT_IN_PLAN,
        "QUOTA_LIMITED": _NO_CREDIT,
        401: _BAD_KEY,
        402: _NO_CREDIT,
        403: _NOT_IN_PLAN,
        422: _BAD_QUERY,
        429: _TOO_FAST,
    },
    "tavily": {
        400: _BAD_QUERY,
        401: _BAD_KEY,
        403: _NOT_IN_PLAN,
        429: _TOO_FAST,
        432: _NO_CREDIT,
        433: _NO_CREDIT,
    },
}


class _Result(msgspec.Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    description: str | None = None  # Brave's name for it


class _Results(msgspec.Struct):
    results: list[_Result]
    unresponsive_engines: list[object] = []  # SearXNG's


class _BraveError(msgspec.Struct):
    code: str = ""


class _BraveAnswer(msgspec.Struct):
    type: str
    web: _Results | None = None  # left out if nothing was found
    error: _BraveError | None = None


def checked_query(query: str) -> str:
    """As it will be sent."""
    words = _BANG.sub("", query).split()
    if not 0 < len(words) <= MOST_WORDS or len(query := " ".join(words)) > LONGEST_QUERY:
        message = f"A search takes 1 to {MOST_WORDS} words, in at most {LONGEST_QUERY} characters."
        raise HomespunError("input", message, "Search again, with a few keywords.")
    return query


def search(chosen: SearchProvider, query: str, client: Client) -> list[WebSource]:
    if not chosen.provider:
        remedy = "Choose one on the Tools page, or with “homespun config --web-search”."
        raise HomespunError("input", "No search provider has been chosen.", remedy)
    secret = client.cancel.wait_for(lambda: _secret(chosen))
    answer = _ask(chosen, secret, query, client)
    if len(secret) > 8:  # a shorter one could be any word
        answer = answer._replace(body=answer.body.replace(secret.encode(), b"[key]"))
    found = _decoded(chosen.provider, answer)
    if found.unresponsive_engines and not found.results:
        remedy = "They may be blocking it. Try again later, or turn on others in its settings.yml."
        raise HomespunError("network", "SearXNG's search engines did not answer it.", remedy)
    sources: dict[str, WebSource] = {}
    for each in found.results:
        with contextlib.suppress(HomespunError):
            url = str(addresses.public_url(each.url or ""))
            snippet = _plain(each.content or each.description, _LONGEST_SNIPPET)
            sources.setdefault(url, WebSource(_plain(each.title, _LONGEST_TITLE), url, snippet))
        if len(sources) == MOST_RESULTS:
            break
    return list(sources.values())


def _secret(chosen: SearchProvider) -> str:
    secret = secrets.read(chosen.secret) if chosen.secret else ""
    if secret is None:
        message = f"This computer does not have the key for {NAMES[chosen.provider]}."
        raise HomespunError("access", message, _BAD_KEY[1])
    return secret


def _ask(chosen: SearchProvider, secret: str, query: str, client: Client) -> Answer:
    headers = {"Accept": "application/json"}
    if chosen.provider == "brave":
        fields = {"q": query, "count": str(MOST_RESULTS), "text_decorations": "false"}
        url = httpx2.URL(_BRAVE, params=fields)
        return client.ask(url, headers | {"X-Subscription-Token": secret})
    if chosen.provider == "tavily":
        headers |= {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
        body = json.dumps({"query": query, "max_results": MOST_RESULTS}, ensure_ascii=False)
        return client.ask(httpx2.URL(_TAVILY), headers, body)
    if secret:
        headers["Authorization"] = f"Basic {base64.b64encode(secret.encode()).decode()}"
    # Posted, which keeps the words out of a web server's log.
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    url = addresses.parse(f"{chosen.address}/search")
    return client.ask(url, headers, urlencode({"q": query, "format": "json"}), is_own=True)


def _decoded(provider: Provider, answer: Answer) -> _Results:
    """An error is never quoted, since it may quote the key."""
    code = ""
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if provider == "brave":
            brave = msgspec.json.decode(answer.body, type=_BraveAnswer)
            if brave.error:
                code = brave.error.code
            elif answer.status == 200:
                return brave.web or _Results([])
        elif answer.status == 200:
            return msgspec.json.decode(answer.body, type=_Results)
    errors = _ERRORS[provider]
    other = (f"gave no results (HTTP {answer.status})", "Try again later.")
    problem, remedy = errors.get(code) or errors.get(answer.status) or other
    raise HomespunError("network", f"{NAMES[provider]} {problem}.", remedy)


def _plain(text: str | None, longest: int) -> str:
    text = " ".join(html.unescape(_EMPHASIS.sub("", (text or "")[: 4 * longest])).split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
