"""Asks the model for a chat's title, at idle priority, and takes it only if it makes sense."""

import re

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import TemplateName
from backends.protocol.requests import ChatPrompt, Generate, Priority
from backends.protocol.sampling_params import Sampling
from desktop.chat.conversation import ReplyWriter
from desktop.inference.runner import LoadedModel
from desktop.store.words import folded, searchable

SHORTEST_WORTH_TITLING = 33  # characters; a shorter message is its own title
_QUOTED = 600
_MOST_TOKENS, _MOST_WORDS, _STEM = 24, 8, 4
_ASK = "{}\n\n---\nWrite a title of two to five words for the message above, in its language."


def write_title(
    loaded: LoadedModel, question: str, template: TemplateName | None, cancel: CancelToken
) -> str | None:
    request = Generate(
        ChatPrompt(
            (Message.of("user", _ASK.format(question[:_QUOTED])),),
            False if loaded.info.can_think else None,
            template,
        ),
        sampling=Sampling(temperature=0),
        seed=0,
        max_tokens=_MOST_TOKENS,
        stop=("\n",),
        priority=Priority.IDLE,
        prefix=Message.of("assistant", "Title:"),  # or a small model answers the message instead
    )
    writer = ReplyWriter(loaded, request)
    done = writer.run(lambda _: None, cancel)
    cancel.check()
    return usable_title(writer.text, question) if done.finish_reason == "stop" else None


def usable_title(text: str, question: str) -> str | None:
    title = " ".join(text.removeprefix("Title:").split()).strip(" \"'“”«»*#_.。")
    words = re.findall(r"\w+", searchable(folded(title)))
    telling = [word[:_STEM] for word in words if len(word) >= _STEM or not word.isascii()]
    is_about_it = any(stem in folded(question[:_QUOTED]) for stem in telling)
    return title if is_about_it and len(title) <= 60 and len(title.split()) <= _MOST_WORDS else None
