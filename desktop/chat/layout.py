"""A history as one model is given it: what goes in whole, what is searched, and in which order.

The system message holds a project's files, its instructions, the chat's system prompt and the
summary. What changes least comes first, so that most of the KV cache outlives a change.
"""

from collections.abc import Iterator

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message, TextPart
from desktop.chat.history import History
from desktop.documents import wording
from desktop.documents.context_builder import NO_SCHEMAS, ProjectPrefix, searched_in
from desktop.documents.library import Documents, schemas_of, unseen
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import Sources
from desktop.tools.provider import Attached

_SUMMARY = "Notes on the earlier messages of this conversation, which are no longer shown:\n"


def attached_to(history: History, own: Documents, of_project: Documents) -> list[Attached]:
    """In the order that names the tables, for the prompt and the tools alike."""
    shared = history.project.files if history.project else ()
    parts = [*history.summarised_files, *(p for m in history.messages for p in m.attachments)]
    return [*(Attached(p, of_project) for p in shared), *(Attached(p, own) for p in parts)]


class Layout:
    def __init__(
        self,
        history: History,
        runner: ChatRunner,
        documents: Documents,
        project_documents: Documents,
        cancel: CancelToken,
        has_sql: bool = False,
    ) -> None:
        self.history, self._runner = history, runner
        self.documents, self.project_documents = documents, project_documents
        self._builder = builder = documents.context_builder
        self._schemas = schemas = (
            schemas_of(self.attached, runner.info.context, cancel) if has_sql else NO_SCHEMAS
        )
        self.prefix = ProjectPrefix()
        if history.project:
            self.prefix = project_documents.context_builder.project_prefix(
                history.project, runner, cancel, schemas
            )
        summarised = [
            part
            for part in history.summarised_files
            if part not in schemas and builder.has_text(part)
        ]
        self._own = "\n\n".join(filter(str.strip, self._system_texts(summarised)))
        # The planner counts a system message wherever it is, and keys its plan by position.
        planned = [*history.messages, Message.of("system", self._own)]
        is_searching = bool(summarised or self.prefix.searched)
        self._uses = builder.plan(
            planned, runner, cancel, self.prefix.tokens, is_searching, schemas
        )
        self.searched_in_chat = list(dict.fromkeys([*summarised, *searched_in(self._uses)]))

    @property
    def attached(self) -> list[Attached]:
        return attached_to(self.history, self.documents, self.project_documents)

    @property
    def searched(self) -> list[AttachmentPart]:
        return list(dict.fromkeys([*self.prefix.searched, *self.searched_in_chat]))

    def _system_texts(self, summarised_files: list[AttachmentPart]) -> Iterator[str]:
        history = self.history
        instructions = history.project.system_prompt if history.project else ""
        begins_with_one = bool(history.messages) and history.messages[0].role == "system"
        if history.system_prompt.strip() or instructions.strip() or begins_with_one:
            yield history.system_prompt
        else:
            yield self._runner.model.defaults.system_prompt or ""
        yield "".join(map(wording.searched, summarised_files)).rstrip()
        yield "".join(self._schemas.get(each, "") for each in history.summarised_files).rstrip()
        if history.summary and history.summary.text.strip():
            yield _SUMMARY + history.summary.text.strip()

    def check(self, listener: Listener) -> None:
        """Raises if the last message cannot be sent at all, and tells of what is left out."""
        messages, runner, shared = self.history.messages, self._runner, self.prefix.uses
        for (at, part), use in self._uses.items():
            if at == len(messages) - 1 and (problem := use.problem):
                raise HomespunError("input", f"{part.name} cannot be sent.", problem)
            if at == len(messages) - 1 and not (use.text_tokens or use.images):
                raise unseen(part, runner)
        uses = [*shared.items(), *((part, use) for (_, part), use in self._uses.items())]
        if lost := [part.name for part, use in uses if use.problem]:
            listener(Notice(f"{wording.missing(lost)} The model answers without that."))
        hidden = [part.name for part, use in shared.items() if not (use.tokens or use.problem)]
        if hidden and not any(each.role == "assistant" for each in messages):  # once in a chat
            reason = "has no room for" if runner.info.supports_vision else "cannot see"
            text = f"{runner.model.title} {reason} the project's {', '.join(hidden)}"
            listener(Notice(f"{text}, and answers without that."))

    def messages(self, sources: Sources | None = None) -> list[Message]:
        """As the engine takes them. `sources` are those of the last."""
        said, shared = self.history.messages, self.prefix.parts
        quoted = [*said[:-1], *(wording.with_sources(each, sources) for each in said[-1:])]
        own = [TextPart("\n\n" * bool(shared) + self._own)] * bool(self._own)
        system = [Message("system", (*shared, *own))] if shared or own else []
        return system + self._builder.expand(quoted, self._uses)
