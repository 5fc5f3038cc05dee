"""The tools that come with Homespun. A chat stores each as (`GROUP`, its name)."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from desktop.store.records import ReplyOptions

GROUP = ""  # the one name that no MCP server can have
LOCAL = ("python", "sql", "chart")
WEB = ("web_search", "fetch_page")


def has_any(chosen: Iterable[tuple[str, str]], names: Sequence[str]) -> bool:
    return any(group == GROUP and name in names for group, name in chosen)


def switched(options: ReplyOptions, names: Sequence[str], on: bool) -> ReplyOptions:
    keys = [(GROUP, name) for name in names]
    others = [each for each in options.tools if each not in keys]
    return replace(options, tools=(*others, *keys * on))
