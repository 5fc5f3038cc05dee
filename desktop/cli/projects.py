"""`homespun projects`."""

from pathlib import Path

import click

from backends.common.units import count_text
from desktop.cli.home import do_chores, open_app, open_chats
from desktop.cli.options import json_option
from desktop.cli.output import print_json, print_result, print_table, tell
from desktop.store import purging
from desktop.store.chats import title_from
from desktop.store.records import Project


def _described(project: Project) -> dict[str, object]:
    return {
        "name": project.name,
        "system_prompt": project.system_prompt,
        "model": project.model,
        "files": [part.name for part in project.files],
    }


@click.group()
def projects() -> None:
    """Keep instructions, files and a model for a group of chats. `run --project` uses one."""


@projects.command()
@click.argument("name")
@click.option("--system", help="Instructions for all its chats. '' is none.")
@click.option("--model", help="The model that its new chats start with. '' is none.")
@click.option(
    "--attach",
    "paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A document, a picture or a folder, for all its chats. Repeatable.",
)
@click.option("--detach", multiple=True, metavar="FILE", help="Remove this file. Repeatable.")
@click.option("--encoding", default="", help="Of attached text, if the guess is wrong.")
@json_option
def add(
    name: str,
    system: str | None,
    model: str | None,
    paths: tuple[Path, ...],
    detach: tuple[str, ...],
    encoding: str,
    as_json: bool,
) -> None:
    """Make a project, or change the one that has this name."""
    from desktop.cli.attaching import attach
    from desktop.cli.chat_model import fetched
    from desktop.models.model import ModelChoice
    from desktop.store import upkeep

    if not (name := name.strip()):
        raise click.UsageError("NAME cannot be empty.")
    with open_app() as app:
        saved = app.chats.projects
        # Whatever can fail comes first, so that no half-made project is left.
        held = {part.name for part in before.files} if (before := saved.get(name)) else set()
        if absent := [each for each in detach if each not in held]:
            raise click.UsageError(f"“{name}” has no file called “{absent[0]}”.")
        added = tuple(dict.fromkeys(attach(app.documents, path, encoding) for path in paths))
        model = model and fetched(ModelChoice(model), app.registry).name
        project = saved.get(name) or saved.create(name)
        gone = [part for part in project.files if part.name in {*detach, *(p.name for p in added)}]
        files = (*(part for part in project.files if part not in gone), *added)
        given = {"system_prompt": system, "model": model, "files": files}
        if changes := {k: v for k, v in given.items() if v not in (None, getattr(project, k))}:
            saved.update(project.id, **changes)
        upkeep.remove_replaced(app.chats, {d for p in gone for d in (p.contents, p.original)})
        project = saved.require(name)
        do_chores(app.chats)
    if before and before.system_prompt not in ("", project.system_prompt):
        tell(f"Its instructions were:\n{before.system_prompt}")
    for part in gone:
        if part.name not in detach and part not in added:
            tell(f"{part.name} takes the place of the file of that name.")
    sentence = f"{'Saved' if before else 'Made'} the project “{project.name}”."
    print_result(_described(project), sentence, as_json)


@projects.command("list")
@json_option
def list_projects(as_json: bool) -> None:
    """List the projects, by name."""
    with open_chats() as saved:
        found = saved.projects.all()
    if as_json:
        print_json(list(map(_described, found)))
    elif found:
        rows = [
            (
                project.name,
                str(len(project.files)),
                project.model or "-",
                title_from(project.system_prompt) if project.system_prompt.strip() else "-",
            )
            for project in found
        ]
        print_table([("NAME", "FILES", "MODEL", "INSTRUCTIONS"), *rows])
    else:
        tell("No projects yet. Make one in the window, or with `homespun projects add NAME`.")


@projects.command()
@click.argument("name")
@json_option
def rm(name: str, as_json: bool) -> None:
    """Delete a project, with its instructions and its copies of files. Its chats stay."""
    with open_chats() as saved:
        project = saved.projects.require(name)
        kept = saved.select("deleted_at IS NULL AND folder = ?", project.name)
        saved.projects.remove(project)
        purging.erase(saved, [project.id])
        holding = purging.backups_holding(saved)
    stay = f" Kept {count_text(len(kept), 'chat')}, in no project." * bool(kept)
    print_result(_described(project), f"Deleted the project “{project.name}”.{stay}", as_json)
    if holding:
        tell(f"{purging.still_held(holding)}.")
        tell("`homespun chats empty-bin --from-backups` removes them there too.")
