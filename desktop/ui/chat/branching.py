"""The ways to get another reply. Each adds to the tree, and nothing that was said is lost."""

import msgspec

from backends.protocol.messages import Message
from backends.protocol.results import Trace
from desktop.chat import presets
from desktop.chat.conversation import EMPTY_REPLY, AssistantPrefix
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails, ReplyOptions, SavedMessage
from desktop.ui.chat.live_reply import LiveReply

# Enough to break a loop, and mild enough to leave code and lists alone.
_LEAST_AGAINST_LOOPS = {"temperature": 0.7, "repetition_penalty": 1.15}


def settings_of(details: ReplyDetails, current: ReplyOptions) -> ReplyOptions:
    used = ReplyOptions(details.sampling, details.temperature_last, details.seed)
    return msgspec.structs.replace(presets.applied(used, current), think=details.think)


def regenerated(chats: Chats, chat_id: str, old: SavedMessage, options: ReplyOptions) -> LiveReply:
    (reply,) = chats.add(chat_id, old.parent_id, EMPTY_REPLY)
    return LiveReply(chat_id, reply.id, options)


def against_loops(options: ReplyOptions, used: ReplyDetails | None) -> ReplyOptions:
    before = (used.sampling if used else {}) | options.sampling
    raised = {name: max(least, before.get(name, 0)) for name, least in _LEAST_AGAINST_LOOPS.items()}
    return msgspec.structs.replace(options, sampling=options.sampling | raised, seed=None)


def continued(chats: Chats, chat_id: str, saved: SavedMessage, options: ReplyOptions) -> LiveReply:
    """In place. With its own seed and settings, it goes on as if it had never stopped."""
    details = saved.details or ReplyDetails()
    seed = details.seed if options.seed is None else options.seed
    options = msgspec.structs.replace(options, seed=seed, think=_think_for(saved, options))
    prefix = AssistantPrefix(
        saved.message,
        details.model,
        chats.trace(saved.id),
        details.edited,
        details.reasoning_s,
        details.sources,
    )
    return LiveReply(chat_id, saved.id, options, prefix=prefix)


def forked(
    chats: Chats, chat_id: str, old: SavedMessage, start: Trace, options: ReplyOptions
) -> LiveReply:
    """A sibling that begins with the tokens in `start`."""
    reply = regenerated(
        chats, chat_id, old, msgspec.structs.replace(options, think=_think_for(old, options))
    )
    details, kept = (
        old.details or ReplyDetails(),
        Message.of("assistant", "", after=old.message.settled),
    )
    reply.prefix = AssistantPrefix(kept, details.model, start, sources=details.sources)
    return reply


def edited(
    chats: Chats, chat_id: str, old: SavedMessage, text: str, options: ReplyOptions
) -> LiveReply | None:
    """An edited question is answered afresh. An edited reply stands as it is."""
    if old.message.role != "assistant":
        _, reply = chats.add(
            chat_id,
            old.parent_id,
            Message.of(old.message.role, text, after=old.message.attachments),
            EMPTY_REPLY,
        )
        return LiveReply(chat_id, reply.id, options)
    before = old.details or ReplyDetails()
    details = ReplyDetails(
        before.model,
        think=before.think,
        finish_reason="stop",
        edited=True,
        is_json=before.is_json,
        sources=before.sources,
    )
    chats.add(
        chat_id,
        old.parent_id,
        Message.of("assistant", text, old.message.rounds[-1].reasoning, old.message.settled),
        details=details,
    )
    return None


def _think_for(saved: SavedMessage, options: ReplyOptions) -> bool | None:
    """A reply's tokens make sense only after the prompt that they followed."""
    return (
        options.think if not saved.details or saved.details.think is None else saved.details.think
    )
