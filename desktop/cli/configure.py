"""Settings from the terminal: `settings`, `config` and `login`."""

import sys
from pathlib import Path
from typing import Any, Literal

import click
import msgspec
from msgspec.structs import replace

from backends.common.units import size_text
from backends.formats.metadata import KIND_NAMES, kind_of
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.api.access import ACCESS, OLLAMA_PORT
from desktop.api.model_names import matching
from desktop.api.settings import FALLBACK_MODEL, SAVES_PREFIXES
from desktop.cli.home import open_registry
from desktop.cli.options import json_option, load_options, load_options_in, template_option
from desktop.cli.output import Reporter, print_json, print_table, write
from desktop.documents.settings import EXPANDS, STARTERS
from desktop.models import for_search, settings
from desktop.models.hub import login
from desktop.models.model import ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.relocate import move_library
from desktop.models.repository import NotHere
from desktop.models.resolve import resolve
from desktop.models.settings import LONGEST_IDLE_MINUTES, ModelSettings
from desktop.store import cache_folders
from desktop.store.settings import Setting, Settings
from desktop.tools.builtin.web import settings as web

_LONGEST_TOKEN = 4096
_PLAIN_SETTINGS: dict[str, Setting[Any]] = {
    "unload_after": settings.UNLOAD_AFTER_MINUTES,
    "read_ahead": settings.SPECULATIVE_PREFILL,
    "speculation": settings.SPECULATE,
    "expand_questions": EXPANDS,
    "cache_limit": settings.CACHE_LIMIT_GB,
    "save_prefixes": SAVES_PREFIXES,
}


def _setting_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return str(value)


def _report(values: dict[str, object], unset: str, as_json: bool) -> None:
    if as_json:
        print_json(values)
    else:
        print_table([(key, unset if v is None else _setting_text(v)) for key, v in values.items()])


@click.command("settings")
@click.argument("model")
@load_options
@template_option
@click.option(
    "--reset", is_flag=True, help="Make everything automatic, apart from the flags given."
)
@json_option
def model_settings(model: str, reset: bool, as_json: bool, **flags: Any) -> None:
    """Show or change how a model is always loaded."""
    with open_registry() as registry, Reporter() as reporter:
        try:
            name = resolve(ModelChoice(model), registry, reporter, CancelToken(), offline=True).name
        except NotHere:
            message = f"{model} is not on this computer."
            raise HomespunError("not_found", message, "`homespun pull` fetches it.") from None
        stored = registry.settings_for(name)
        given = ModelSettings(load_options_in(flags), flags["template"])
        if (chosen := given if reset else given.over(stored)) != stored:
            registry.save_settings(name, chosen)
    values = {"name": name, **msgspec.structs.asdict(chosen.load), "template": chosen.template}
    _report(values, "automatic", as_json)


@click.command()
@click.option(
    "--models-folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Move the downloaded models here.",
)
@click.option(
    "--unload-after",
    type=click.IntRange(0, LONGEST_IDLE_MINUTES),
    metavar="MINUTES",
    help="The window frees an idle model's memory after this long. 0 is never.",
)
@click.option("--mirror", metavar="URL", help="Use this in place of huggingface.co. '' is none.")
@click.option(
    "--read-ahead/--no-read-ahead", default=None, help="Whether the window reads as you type."
)
@click.option("--speculation/--no-speculation", default=None, help="Whether replies use drafts.")
@click.option(
    "--cache-limit",
    type=click.IntRange(0, cache_folders.LARGEST_LIMIT_GB),
    metavar="GB",
    help="Disk space for what the model has read of each chat. 0 keeps nothing.",
)
@click.option(
    "--embedding-model",
    metavar="MODEL",
    help="Attachments are searched by meaning with this. '' is by keyword alone.",
)
@click.option(
    "--reranking-model",
    metavar="MODEL",
    help="The passages that a search finds are put in order by this. '' turns that off.",
)
@click.option(
    "--expand-questions/--no-expand-questions",
    default=None,
    help="Whether the chat model suggests words to search for, when a question's own match little.",
)
@click.option(
    "--as-ollama/--no-as-ollama",
    default=None,
    help=f"Whether the window's API also listens on Ollama's port, {OLLAMA_PORT}.",
)
@click.option(
    "--fallback-model",
    metavar="MODEL",
    help="In the API, this answers to names that no model has. '' refuses them.",
)
@click.option(
    "--save-prefixes/--no-save-prefixes",
    default=None,
    help="Whether system prompts and tools that programs repeat are kept on disk, ready to use.",
)
@click.option("--clear-prefixes", is_flag=True, help="Delete those that are kept.")
@click.option(
    "--web-search",
    type=click.Choice([*web.NAMES, "none"]),
    help="Who answers the `web_search` tool. An API's key is typed, or piped in.",
)
@click.option("--searxng-address", metavar="URL", help="Search the web through this SearXNG.")
@json_option
def config(models_folder: Path | None, mirror: str | None, as_json: bool, **flags: Any) -> None:
    """Show or change the settings that concern every model."""
    with open_registry() as registry:
        if (fallback := flags["fallback_model"]) is not None:
            registry.settings.set(FALLBACK_MODEL, fallback and _fallback(fallback, registry))
        if (as_ollama := flags["as_ollama"]) is not None:
            registry.settings.update(ACCESS, lambda now: replace(now, as_ollama=as_ollama))
        if flags["web_search"] or flags["searxng_address"] is not None:
            _choose_search(registry.settings, flags["web_search"], flags["searxng_address"])
        if mirror is not None:
            registry.set_mirror(mirror)
        for name, setting in _PLAIN_SETTINGS.items():
            if flags[name] is not None:
                registry.settings.set(setting, flags[name])
        if flags["cache_limit"] is not None:
            cache_folders.keep_within(flags["cache_limit"])
        if flags["clear_prefixes"] or flags["save_prefixes"] is False:
            cache_folders.forget_prefixes()
        for kind, choice in for_search.CHOICES.items():
            if (wanted := flags[f"{kind}_model"]) is not None:
                registry.settings.set(choice, wanted and _search_model(wanted, kind, registry))
        if models_folder:
            with Reporter() as reporter:
                move_library(registry, models_folder, reporter, CancelToken())
        size = cache_folders.prefixes_size()
        values: dict[str, object] = {
            "models_folder": str(registry.library.root),
            **{name: registry.settings.get(setting) for name, setting in _PLAIN_SETTINGS.items()},
            "mirror": registry.settings.get(settings.MIRROR) or None,
            "prefixes_size": size if as_json else size_text(size),
            "as_ollama": registry.settings.get(ACCESS).as_ollama,
            "fallback_model": registry.settings.get(FALLBACK_MODEL) or None,
            "web_search": registry.settings.get(web.SEARCH).provider or None,
            "searxng_address": registry.settings.get(web.SEARCH).address or None,
        }
        for kind in for_search.CHOICES:
            values[f"{kind}_model"] = (model := for_search.chosen(registry, kind)) and model.name
    _report(values, "none", as_json)


def _choose_search(
    stored: Settings, name: web.Provider | Literal["none"] | None, address: str | None
) -> None:
    provider: web.Provider = "" if name == "none" else name or "searxng"
    if (provider == "searxng") != (address is not None):
        raise click.UsageError("--searxng-address is for SearXNG alone, which needs it.")
    needs_key = provider not in ("", "searxng")
    web.choose(
        stored, provider, _secret(f"{web.NAMES[provider]} key") if needs_key else address or ""
    )


def _secret(name: str) -> str:
    """Never an argument, which other programs and the shell's history would see."""
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    return sys.stdin.readline(_LONGEST_TOKEN)


def _fallback(wanted: str, registry: ModelRegistry) -> str:
    if wanted == "default":  # the window's model, or that of `serve`
        return wanted
    if len(found := matching(wanted, [m for m in registry.models() if not m.problem])) != 1:
        message = f"No single chat model on this computer is named “{wanted}”."
        raise HomespunError("not_found", message, "`homespun models` lists their names.")
    return found[0].name


def _search_model(wanted: str, kind: for_search.SearchKind, registry: ModelRegistry) -> str:
    with Reporter() as reporter:
        model = resolve(ModelChoice(wanted, "llama.cpp"), registry, reporter, CancelToken())
    if kind_of(Path(model.path)) != kind:
        message = f"{wanted} is not {KIND_NAMES[kind]}."
        raise HomespunError("usage", message, f"Try {STARTERS[kind][0].name}.")
    return model.name


@click.command("login")
@json_option
def sign_in(as_json: bool) -> None:
    """Save a Hugging Face token, typed or piped in, for gated models."""
    token = _secret("Hugging Face token")
    with open_registry():  # for its mirror
        name = login.sign_in(token, CancelToken())
    if as_json:
        print_json({"name": name})
    else:
        write(f"Signed in as {name}. The token is in {login.token_file()}.\n")
