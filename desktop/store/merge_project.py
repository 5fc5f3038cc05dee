"""Adds a project from elsewhere. What is set here stays, and doing it twice adds nothing."""

from itertools import count

from msgspec.structs import replace

from desktop.store.projects import Projects
from desktop.store.records import Project


def is_blank(project: Project) -> bool:
    return project == Project(project.id, project.name)


def merge_project(projects: Projects, project: Project) -> tuple[str, bool]:
    """Its name here, and whether it was added or gained something."""
    here = projects.with_id(project.id)
    names = (f"{project.name} ({n})" if n > 1 else project.name for n in count(1))
    while not here:
        if not (namesake := projects.get(name := next(names))):
            projects.put_back(replace(project, name=name), [])
            return name, True
        if _agree(namesake, project):  # else its chats would follow another's instructions
            here = namesake
    gains: dict[str, object] = {
        field: value
        for field in ("system_prompt", "model", "options")
        if (value := getattr(project, field)) and not getattr(here, field)
    }
    taken = {part.name for part in here.files}
    if files := [part for part in project.files if part.name not in taken]:
        gains["files"] = (*here.files, *files)
    if gains:
        projects.update(here.id, **gains)
    return here.name, bool(gains)


def _agree(one: Project, other: Project) -> bool:
    given = [
        (each.system_prompt, {part.original or part.contents for part in each.files})
        for each in (one, other)
    ]
    return given[0] == given[1] or ("", set()) in given
