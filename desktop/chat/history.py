"""What a prompt is made of: a project, a system prompt, a summary, and the messages after it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from backends.protocol.messages import AttachmentPart, Message
from desktop.chat.reply_writer import EMPTY_REPLY
from desktop.documents.wording import with_sources
from desktop.store.chats import Chats
from desktop.store.records import Project, SavedMessage, Summary

_MOST_SYSTEM_MESSAGES = 8  # at the start of a chat that came from a file


@dataclass(frozen=True)
class History:
    messages: Sequence[Message] = ()
    system_prompt: str = ""
    project: Project | None = None
    summary: Summary | None = None
    summarised: int = 0  # how many of the branch's first messages the summary stands for
    summarised_files: tuple[AttachmentPart, ...] = ()  # which are still searched

    def asking(self, draft: str, attached: tuple[AttachmentPart, ...] = ()) -> "History":
        # A template may leave out an empty message, and with it the header that can be prefilled.
        question = Message.of("user", draft if draft.strip() else "…", after=attached)
        return replace(self, messages=[*self.messages, question])


def read_history(
    chats: Chats,
    branch: Sequence[str],
    system_prompt: str,
    project: Project | None,
    summary: Summary | None,
) -> History:
    """The messages that a summary stands for are not read, but for the system's own."""
    if not summary:
        return History(_as_messages(chats.messages(branch)), system_prompt, project)
    count = branch.index(summary.id) + 1
    first = chats.messages(branch[: min(count, _MOST_SYSTEM_MESSAGES)])
    opening = takewhile(lambda saved: saved.message.role == "system", first)
    messages = _as_messages([*opening, *chats.messages(branch[count:])])
    files = (
        part for each in chats.with_attachments(branch[:count]) for part in each.message.attachments
    )
    return History(messages, system_prompt, project, summary, count, tuple(dict.fromkeys(files)))


def _as_messages(saved: Sequence[SavedMessage]) -> list[Message]:
    """Each question comes with the passages that its reply was given."""
    messages = [EMPTY_REPLY if each.damaged else each.message for each in saved]
    for at, reply in enumerate(saved[1:]):
        messages[at] = with_sources(messages[at], reply.details.sources if reply.details else None)
    return messages
