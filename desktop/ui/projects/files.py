"""A project's files, with what they cost in the context."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtGui import QShowEvent

from backends.common.units import count_text
from backends.protocol.messages import AttachmentPart
from desktop.documents.library import Documents
from desktop.inference.chat_runner import ChatRunner
from desktop.models.catalogue import friendly_title
from desktop.store.projects import Projects
from desktop.store.records import Project
from desktop.tools.builtin.sql.names import SQL
from desktop.ui.documents.tray import Planner, Tray
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import Button


class ProjectFiles(Tray):
    """Its key is a project's id. `save` takes that id, and fields of `Project`."""

    _HOLDER, _TALLEST = "a project", 2000  # the page scrolls

    def __init__(
        self,
        projects: Projects,
        documents: Documents,
        manager: ModelManager,
        save: Callable[..., object],
    ) -> None:
        super().__init__(documents, manager.session, manager.worker, manager.notices)
        self.setAccessibleName("Project files")
        self._projects, self._save_project = projects, save
        self._counted_for = "", 0  # a model, and its context
        self.removed.connect(self._offer_undo)

    @property
    def summary(self) -> str:
        if not self.parts:
            return "" if self.is_reading else "Add files or folders, or drop them on this page."
        if not (uses := self.uses):
            return "Files that are too long for the model's context are searched for each question."
        tokens, (model, context) = sum(use.prompt_tokens for use in uses), self._counted_for
        said = f"With {model}, files take {tokens:,} of each chat's {context:,} tokens."
        if searched := sum(use.is_searched for use in uses):
            which, verb = ("One", "is") if searched == 1 else (searched, "are")
            said += (
                f" {which} {verb} too long to go in whole, and {verb} searched for each question."
            )
        if left_out := sum(not use.tokens for use in uses):
            said += f" {count_text(left_out, 'file')} cannot be given to this model."
        return said

    def warn_if_unseen(self) -> bool:
        return False  # `summary` says so, and nothing is being sent

    def showEvent(self, event: QShowEvent) -> None:
        self.measure()

    def measure(self) -> None:
        if self.isVisible():  # else each change of model would count the files of a closed page
            super()._measure()

    _measure = measure

    def _project(self, key: str) -> Project:
        return self._projects.with_id(key) or Project(key, "")

    def _saved(self, key: str) -> Sequence[AttachmentPart]:
        return self._project(key).files

    def _keep(self, key: str, parts: list[AttachmentPart]) -> None:
        self._save_project(key, files=tuple(parts))

    def _planner(self, runner: ChatRunner) -> Planner:
        self._counted_for = friendly_title(runner.model.name), runner.info.context
        project, builder = self._project(self._key), self.documents.context_builder
        schemas = self._schemas(runner, bool(project.options and SQL in project.options.tools))
        return lambda cancel: builder.plan_project(project, runner, cancel, schemas(cancel))

    def _offer_undo(self, _: int, part: AttachmentPart) -> None:
        undo = Button("Undo", partial(self.put_before, self._key, [part]))
        self._notices.tell(f"removed {part.contents}", f"Removed {part.name}.", [undo])
