"""Saving and finding projects. A chat belongs to the one that its `folder` names."""

import uuid

from backends.protocol.failure import HomespunError
from desktop.store import cache_folders
from desktop.store.database import Database
from desktop.store.purge_list import noting, unnoting
from desktop.store.records import Project
from desktop.store.rows import encoded, project_from

_COLUMNS = "id, name, system_prompt, files, model, options"


class Projects:
    def __init__(self, database: Database) -> None:
        self._database = database

    def names(self) -> list[str]:
        rows = self._database.read("SELECT name FROM projects")
        return sorted((str(name) for (name,) in rows), key=str.casefold)

    def in_use(self) -> set[str]:
        """The names of those that have a chat, if only in the bin."""
        return {name for (name,) in self._database.read("SELECT DISTINCT folder FROM chats")} - {""}

    def all(self) -> list[Project]:
        rows = self._database.read(f"SELECT {_COLUMNS} FROM projects")
        return sorted(map(project_from, rows), key=lambda project: project.name.casefold())

    def get(self, name: str) -> Project | None:
        sql = f"SELECT {_COLUMNS} FROM projects WHERE name = ?"
        return next(map(project_from, self._database.read(sql, name)), None) if name else None

    def with_id(self, project_id: str) -> Project | None:
        sql = f"SELECT {_COLUMNS} FROM projects WHERE id = ?"
        return next(map(project_from, self._database.read(sql, project_id)), None)

    def require(self, name: str) -> Project:
        if project := self.get(name) or self.get(name.strip()):
            return project
        remedy = "`homespun projects list` shows them all, and `projects add` makes one."
        raise HomespunError("not_found", f"There is no project called “{name}”.", remedy)

    def create(self, name: str) -> Project:
        project = Project(uuid.uuid4().hex[:16], self._free(name))
        sql = "INSERT INTO projects (id, name) VALUES (?, ?)"
        self._database.write((sql, (project.id, project.name)), durable=True)
        return project

    def update(self, project_id: str, **changes: object) -> None:
        """Of `system_prompt`, `files`, `model` and `options`. The others stay as they are."""
        columns = ", ".join(f"{name} = ?" for name in changes)
        values = [each if isinstance(each, str) else encoded(each) for each in changes.values()]
        self._database.write((f"UPDATE projects SET {columns} WHERE id = ?", (*values, project_id)))
        if changes.keys() & {"system_prompt", "files"}:
            cache_folders.forget_project(project_id)

    def rename(self, project: Project, name: str) -> None:
        if name.strip() != project.name:
            names = self._free(name), project.name
            self._database.write(
                ("UPDATE projects SET name = ? WHERE name = ?", names),
                ("UPDATE chats SET folder = ? WHERE folder = ?", names),
            )

    def remove(self, project: Project) -> list[str]:
        """Its chats stay, and their ids are returned for `put_back`. Else `purging.erase` it."""
        rows = self._database.read("SELECT id FROM chats WHERE folder = ?", project.name)
        self._database.write(
            noting("projects", project.id),
            ("UPDATE chats SET folder = '' WHERE folder = ?", (project.name,)),
            ("DELETE FROM projects WHERE id = ?", (project.id,)),
        )
        cache_folders.forget_project(project.id)
        return [each for (each,) in rows]

    def put_back(self, project: Project, chat_ids: list[str]) -> None:
        name, files, options = self._free(project.name), project.files, project.options
        values = (project.id, name, project.system_prompt, encoded(files), project.model)
        among = "folder = '' AND id IN (SELECT value FROM json_each(?))"
        self._database.write(
            (f"INSERT INTO projects VALUES (?{', ?' * 5})", (*values, encoded(options))),
            (f"UPDATE chats SET folder = ? WHERE {among}", (name, encoded(chat_ids))),
            unnoting([project.id]),
        )

    def _free(self, name: str) -> str:
        if not (name := name.strip()):
            raise HomespunError("usage", "A project needs a name.", "Give it one.")
        if self.get(name):
            message = f"There is a project called “{name}” already."
            raise HomespunError("usage", message, "Choose another name.")
        return name
