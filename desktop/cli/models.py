"""`homespun pull`, `models` and `rm`."""

from pathlib import Path

import click

from backends.cancel import CancelToken
from backends.metadata import read_facts
from backends.units import size_text
from desktop import paths
from desktop.cli.options import engine_option, json_option
from desktop.cli.output import Reporter, print_json, print_table, tell, write
from desktop.models import catalogue
from desktop.models.library import Library
from desktop.models.model import EngineChoice, Model, default_engine
from desktop.models.obtain import obtain


def _described(model: Model) -> dict[str, object]:
    keys = ("name", "path", "size", "engine", "repository", "revision", "quantisation")
    return {key: getattr(model, key) for key in keys}


@click.command()
@click.argument("model")
@engine_option
@json_option
def pull(model: str, engine: EngineChoice, as_json: bool) -> None:
    """Download a model, and convert it if the engine needs that."""
    with Reporter() as reporter:
        ready = obtain(model, engine, Library(paths.models()), reporter, CancelToken())
    read_facts(Path(ready.path))
    if as_json:
        print_json(_described(ready))
    else:
        write(f"{ready.name} is ready ({size_text(ready.size)}).\n")


@click.command()
@click.option("--catalogue", "starters", is_flag=True, help="List the starter models instead.")
@json_option
def models(starters: bool, as_json: bool) -> None:
    """List the installed models."""
    if starters:
        _list_catalogue(as_json)
        return
    installed = Library(paths.models()).models()
    if as_json:
        print_json([_described(model) for model in installed])
    elif installed:
        rows = [(model.name, size_text(model.size), model.engine) for model in installed]
        print_table([("NAME", "SIZE", "ENGINE"), *rows])
    else:
        tell("No models yet. `homespun models --catalogue` lists some to `homespun pull`.")


def _list_catalogue(as_json: bool) -> None:
    entries = catalogue.entries()
    if as_json:
        print_json(
            [
                {
                    "name": entry.name,
                    "title": entry.title,
                    "repository": entry.reference(default_engine()).repository,
                    "size": round(entry.gb * 1e9),
                }
                for entry in entries
            ]
        )
    else:
        rows = [(entry.name, size_text(entry.gb * 1e9), entry.summary) for entry in entries]
        print_table([("NAME", "SIZE", "GOOD FOR"), *rows])


@click.command()
@click.argument("model")
@json_option
def rm(model: str, as_json: bool) -> None:
    """Delete an installed model, or an unfinished download."""
    library = Library(paths.models())
    name, removed = library.remove(model)
    elsewhere = removed is not None and not library.owns(removed)
    if as_json:
        print_json({"name": name, "files_deleted": not elsewhere})
    elif removed and elsewhere:
        write(f"Removed {name} from the list. Its files belong to another app: {removed.path}\n")
    else:
        write(f"Removed {name}.\n")
