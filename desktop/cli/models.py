"""The models on this computer: `models`, `pull`, `downloads`, `add` and `rm`."""

from datetime import datetime
from pathlib import Path

import click

from backends.common.units import size_text, timestamp
from backends.formats.metadata import kind_of, read_config
from backends.protocol.cancel import CancelToken
from desktop.cli.home import open_registry
from desktop.cli.options import engine_option, json_option
from desktop.cli.output import Reporter, print_json, print_table, tell, write
from desktop.models import catalogue
from desktop.models.hub.partial import bytes_held
from desktop.models.model import EngineChoice, Model, ModelChoice, default_engine
from desktop.models.reference import absolute
from desktop.models.resolve import resolve
from desktop.models.settings import LastUse

_KEYS = (
    "name", "path", "size", "engine", "repository", "revision", "quantisation", "source", "problem",
)  # fmt: skip


def _described(model: Model, uses: dict[str, LastUse]) -> dict[str, object]:
    use = uses.get(model.name)
    return {key: getattr(model, key) for key in _KEYS} | {"last_used": use and timestamp(use.at)}


@click.command()
@click.argument("wanted", metavar="MODEL...", nargs=-1)
@click.option("--resume", is_flag=True, help="Also finish every unfinished download.")
@engine_option
@json_option
def pull(wanted: tuple[str, ...], resume: bool, engine: EngineChoice, as_json: bool) -> None:
    """Download models in turn, converting any that the engine needs converted."""
    if not wanted and not resume:
        raise click.UsageError("Name a MODEL, or use --resume.")
    with open_registry() as registry:
        choices = [ModelChoice(text, engine) for text in wanted]
        choices += registry.library.unfinished() if resume else []
        if not choices:
            tell("There is no unfinished download.")
        for choice in choices:
            with Reporter() as reporter:
                ready = resolve(choice, registry, reporter, CancelToken())
            if kind_of(Path(ready.path)) in ("chat", None):
                read_config(Path(ready.path))
            if as_json:
                print_json(_described(ready, registry.uses()))
            else:
                write(f"{ready.name} is ready ({size_text(ready.size)}).\n")


@click.command()
@json_option
def downloads(as_json: bool) -> None:
    """List unfinished downloads. `pull --resume` finishes them, and `rm` discards one."""
    with open_registry() as registry:
        held = {c.text: bytes_held(folder) for c, folder in registry.library.unfinished().items()}
    if as_json:
        print_json([{"name": name, "downloaded": size} for name, size in held.items()])
    elif held:
        print_table([("NAME", "DOWNLOADED"), *((n, size_text(size)) for n, size in held.items())])
    else:
        tell("There is no unfinished download.")


@click.command()
@click.option("--catalogue", "starters", is_flag=True, help="List the starter models instead.")
@json_option
def models(starters: bool, as_json: bool) -> None:
    """List the models on this computer, other apps' too."""
    if starters:
        _list_catalogue(as_json)
        return
    with open_registry() as registry:
        _list_models(registry.models() + registry.auxiliary(), registry.uses(), as_json)


def _list_models(found: list[Model], uses: dict[str, LastUse], as_json: bool) -> None:
    def last_used(model: Model) -> str:
        use = uses.get(model.name)
        return f"{datetime.fromtimestamp(use.at):%Y-%m-%d}" if use else "never"

    if as_json:
        print_json([_described(model, uses) for model in found])
    elif found:
        rows = [
            (m.name, size_text(m.size), m.source, "damaged" if m.problem else last_used(m))
            for m in found
        ]
        print_table([("NAME", "SIZE", "FROM", "LAST USED"), *rows])
    else:
        tell("No models yet. `homespun recommend` names one that suits this computer.")
    for model in found:
        if model.problem:
            tell(model.problem)


def _list_catalogue(as_json: bool) -> None:
    entries = catalogue.entries()
    if as_json:
        print_json([starter_json(entry) for entry in entries])
    else:
        rows = [(entry.name, size_text(entry.gb * 1e9), entry.summary) for entry in entries]
        print_table([("NAME", "SIZE", "GOOD FOR"), *rows])


def starter_json(entry: catalogue.CatalogueEntry) -> dict[str, object]:
    return {
        "name": entry.name,
        "title": entry.title,
        "repository": entry.reference(default_engine()).repository,
        "size": round(entry.gb * 1e9),
    }


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@json_option
def add(path: Path, as_json: bool) -> None:
    """List a model file, or every model in a folder, where it lies."""
    with open_registry() as registry:
        _list_models(registry.link(absolute(path)), registry.uses(), as_json)


@click.command()
@click.argument("model")
@json_option
def rm(model: str, as_json: bool) -> None:
    """Delete a downloaded model or an unfinished download, or forget an added path."""
    with open_registry() as registry:
        name, deleted = registry.remove(model)
    if as_json:
        print_json({"name": name, "files_deleted": deleted})
    else:
        write(f"Removed {name}{'' if deleted else ' from the list. Its files are untouched'}.\n")
