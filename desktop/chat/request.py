"""Messages and options as a request: the person's settings, over the model's, over ours."""

import secrets
from collections.abc import Sequence

import msgspec

from backends.protocol.messages import Message
from backends.protocol.options import TemplateName
from backends.protocol.requests import ChatPrompt, Constraint, Generate
from backends.protocol.sampling_params import Sampling
from desktop.inference.chat_runner import ChatRunner
from desktop.models import catalogue
from desktop.store.records import ReplyOptions


def thinks(runner: ChatRunner, wanted: bool | None) -> bool:
    entry = catalogue.entry_for(runner.model.repository)
    if wanted is None:
        wanted = runner.info.thinks_by_default if not entry or entry.think is None else entry.think
    return runner.info.can_think and wanted


def recommended_sampling(runner: ChatRunner, think: bool | None) -> Sampling:
    sampling = Sampling().updated(runner.info.sampling)
    entry = catalogue.entry_for(runner.model.repository)
    if entry:
        sampling = sampling.updated(entry.sampling_for(thinks(runner, think)))
    return sampling.updated(dict(runner.model.defaults.sampling))


def with_system_prompt(runner: ChatRunner, messages: Sequence[Message]) -> Sequence[Message]:
    """The model's own, unless the chat begins with one."""
    own = runner.model.defaults.system_prompt
    if not own or (messages and messages[0].role == "system"):
        return messages
    return [Message.of("system", own), *messages]


def make_request(
    runner: ChatRunner,
    messages: Sequence[Message],
    options: ReplyOptions,
    template: TemplateName | None = None,
) -> Generate:
    sampling = recommended_sampling(runner, options.think).updated(options.sampling)
    think, defaults = thinks(runner, options.think), runner.model.defaults
    messages = with_system_prompt(runner, messages)
    return Generate(
        ChatPrompt(tuple(messages), think if runner.info.can_think else None, template),
        sampling=msgspec.structs.replace(sampling, temperature_last=options.temperature_last),
        seed=secrets.randbits(32) if options.seed is None else options.seed,
        max_tokens=options.max_tokens or defaults.max_tokens,
        stop=options.stop or defaults.stop,
        repeatable=options.seed is not None or sampling.temperature == 0,
        constraint=Constraint(options.schema),
    )
