"""What a server has, page by page: tools, prompts, resources and resource templates."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, MCPError, types
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate
from pydantic import ValidationError

from backends.protocol.messages import Tool
from desktop.common.loose_json import is_too_deep
from desktop.tools.mcp.failures import is_closed
from desktop.tools.mcp.offers import Argument, Listing, Offer

MOST_TOOLS = MOST_PROMPTS = 500
MOST_RESOURCES = 5000
MOST_ARGUMENTS = 50
_MOST_PAGES = 1000


async def tools(client: Client) -> list[Tool]:
    """The SDK has no tasks, so a tool that requires them is left out."""
    try:
        found = await _all(client.list_tools, "tools", MOST_TOOLS)
    except MCPError as error:
        if client.server_capabilities.tools or is_closed(error):
            raise
        return []  # it has only prompts or resources
    return [
        Tool(tool.name, tool.description or "", tool.input_schema)
        for tool in found[:MOST_TOOLS]
        if not (tool.execution and tool.execution.task_support == "required")
        and not is_too_deep(tool.input_schema)
    ]


async def offers(
    client: Client, note_life: Callable[[], None], with_resources: bool = True
) -> Listing:
    """One list that fails does not hide the others."""
    listing, has = Listing([], []), client.server_capabilities
    has_resources = with_resources and has.resources
    for is_there, fetch, field, most, convert in (
        (has.prompts, client.list_prompts, "prompts", MOST_PROMPTS, _prompt),
        (has_resources, client.list_resource_templates, "resource_templates", 500, _template),
        (has_resources, client.list_resources, "resources", MOST_RESOURCES, _resource),
    ):
        what = field.replace("_", " ")
        try:
            found = await _all(fetch, field, most, note_life) if is_there else []
        except (MCPError, ValidationError) as error:
            if is_closed(error):
                raise
            if getattr(error, "code", 0) != types.METHOD_NOT_FOUND:
                listing.notes.append(f"It failed to list its {what}.")
            continue
        listing.offers.extend(filter(None, map(convert, found[:most])))
        if len(found) > most:
            listing.notes.append(f"Only its first {most:,} {what} are listed.")
    return listing


async def _all(
    fetch: Callable[..., Awaitable[Any]],
    field: str,
    most: int,
    note_life: Callable[[], None] = lambda: None,
) -> list[Any]:
    found: list[Any] = []
    cursor, seen = None, set[str | None]()
    while len(found) <= most and cursor not in seen and len(seen) < _MOST_PAGES:
        seen.add(cursor)
        page = await fetch(cursor=cursor)
        found += getattr(page, field)
        cursor = page.next_cursor or None
        note_life()
    return found


def _prompt(prompt: Any) -> Offer:
    arguments = tuple(
        Argument(each.name, _short(each.description), bool(each.required))
        for each in (prompt.arguments or [])[:MOST_ARGUMENTS]
    )
    return Offer("prompt", prompt.name, _title(prompt), _short(prompt.description), arguments)


def _resource(resource: Any) -> Offer:
    uri = str(resource.uri)
    return Offer("resource", uri, _title(resource) or _short(uri), _short(resource.description))


def _template(template: Any) -> Offer | None:
    try:
        parsed = UriTemplate.parse(template.uri_template, max_variables=MOST_ARGUMENTS)
    except InvalidUriTemplate:
        return None
    arguments = tuple(
        Argument(each.name, required=each.operator not in ("?", "&")) for each in parsed.variables
    )
    about = _short(template.description)
    return Offer("template", template.uri_template, _title(template), about, arguments)


def _title(thing: Any) -> str:
    return _short(thing.title or thing.name)[:120]


def _short(text: str | None) -> str:
    return " ".join((text or "")[:300].split())
