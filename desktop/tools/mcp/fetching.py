"""A resource as files to attach, and a prompt as text and files."""

import base64
import mimetypes
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from mcp import Client, MCPError, types
from mcp.shared.uri_template import UriTemplate

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from desktop.common.text_input import well_formed
from desktop.store.attachments import LARGEST_FILE
from desktop.tools.mcp.offers import Fetched, File, Offer
from desktop.tools.mcp.results import block_text

LONGEST_PROMPT = 100_000  # characters. A longer one is attached, as nobody would edit it.
_MOST_LINKS = 32
_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,7}$")
_BINARY_NAME = re.compile(r"(?i)\.(pdf|docx|xlsx|pptx|od[tsp]|epub|png|jpe?g|webp|hei[cf]|avif)$")
_SUFFIXES = {"text/markdown": ".md", "text/plain": "", "application/octet-stream": ""}
_Contents = types.TextResourceContents | types.BlobResourceContents


async def fetch(client: Client, offer: Offer, values: Mapping[str, str]) -> Fetched:
    given = {name: value for name, value in values.items() if value}
    if offer.kind == "prompt":
        fetched = await _prompt(client, offer, given)
    elif offer.kind == "template":
        fetched = Fetched("", await _read(client, UriTemplate.parse(offer.key).expand(given)))
    else:
        fetched = Fetched("", await _read(client, offer.key, offer.title))
    if not (fetched.text or fetched.files):
        raise HomespunError("input", f"{offer.title} is empty.", "Choose another.")
    return fetched


async def _read(client: Client, uri: str, title: str = "") -> list[File]:
    contents = (await client.read_resource(uri)).contents
    return [_file(each, title if len(contents) == 1 else "") for each in contents]


async def _prompt(client: Client, offer: Offer, values: dict[str, str]) -> Fetched:
    messages = (await client.get_prompt(offer.key, values)).messages
    is_dialogue = any(message.role != "user" for message in messages)
    texts: list[str] = []
    files: list[File] = []
    for message in messages:
        match block := message.content:
            case types.EmbeddedResource():
                files.append(_file(block.resource))
                continue
            case types.ImageContent() | types.AudioContent():
                name = _named(f"{offer.title} {len(files) + 1}", block.mime_type)
                files.append(File(name, _decoded(name, block.data)))
                continue
            case types.ResourceLink() if len(files) < _MOST_LINKS:
                with suppress(MCPError):  # then the link itself is put in
                    files += await _read(client, str(block.uri), block.name)
                    continue
        speaker = f"{message.role.capitalize()}: " * is_dialogue
        texts.append(speaker + block_text(block.model_dump(by_alias=True, mode="json")))
    text = well_formed("\n\n".join(texts)).strip()
    if len(text) > LONGEST_PROMPT:
        return Fetched("", [File(_named(offer.title, None), text.encode()), *files])
    return Fetched(text, files)


def _file(contents: _Contents, title: str = "") -> File:
    path = re.sub(r"^[\w+.-]+:/*|[?#].*", "", str(contents.uri)).rstrip("/")
    last = unquote(path.rpartition("/")[2])
    # The readers go by a file's name, which a title seldom is.
    name = _named(last if _SUFFIX.search(last) else title or unquote(path), contents.mime_type)
    if isinstance(contents, types.BlobResourceContents):
        return File(name, _decoded(name, contents.blob))
    data = _within_limit(name, well_formed(contents.text).encode())
    name += ".txt" * bool(_BINARY_NAME.search(name))  # the server has read it already
    return File(name, data, "utf-8" if b"charset" in data[:2048].lower() else "")


def _named(name: str, mime_type: str | None) -> str:
    name = "".join(filter(str.isprintable, re.sub(r"[/\\:]+", " ", name)))[-120:].strip(" .")
    kind = (mime_type or "").partition(";")[0].strip().lower()
    suffix = _SUFFIXES.get(kind, mimetypes.guess_extension(kind) or "")
    return (name or "Resource") + ("" if _SUFFIX.search(name) else suffix)


def _decoded(name: str, text: str) -> bytes:
    try:
        return _within_limit(name, base64.urlsafe_b64decode(text + "=="))
    except ValueError:
        raise HomespunError("input", f"{name} arrived damaged.", "Try again.") from None


def _within_limit(name: str, data: bytes) -> bytes:
    if len(data) > LARGEST_FILE:
        message = f"{name} is {size_text(len(data))}, and the limit is {size_text(LARGEST_FILE)}."
        raise HomespunError("input", message, "Attach a part of it.")
    return data
