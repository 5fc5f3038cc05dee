"""How many questions a model gets right with the built-in tools, and without them.

    python -m benchmarks.tools MODEL [--split development] [--each N] [--show]

Each question is a new chat through `ChatService`, at temperature 0. Without the tools, the table
is in the prompt whole.
"""

import argparse
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import get_args

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled
from backends.protocol.messages import Message, Part
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Outputs, Priority
from benchmarks.common import empty_home, prepared
from benchmarks.tool_questions import Question, Split, questions
from desktop.app import App
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.service import RunOptions
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.store.records import ReplyOptions
from desktop.tools import wording
from desktop.tools.builtin import GROUP, LOCAL

_COACHING = "You are good at arithmetic. Work it out yourself, step by step, and give the answer."
# Each has its system prompt, its tools, and the tokens in a round of its reply.
_ARMS: dict[str, tuple[str, tuple[tuple[str, str], ...], int]] = {
    "without": ("", (), 128),
    "coached, without": (_COACHING, (), 320),
    "with": ("", tuple((GROUP, name) for name in LOCAL), 128),
}
_MOST_FAILURES = 3  # calls in one reply, which is then stopped and so is wrong
_HOW = RunOptions(Outputs(), keeps_cache=False)


def _ask(
    app: App, lease: Lease[ChatRunner], system: str, options: ReplyOptions, question: Question
) -> ReplyWriter:
    service, cancel = app.chat_service, CancelToken()
    files = (app.documents.attach_bytes(*question.file, cancel),) if question.file else ()
    message = Message.of("user", question.text, after=files)
    turn = service.send(app.chats.create(question.text, system), [message], options)

    def stop_if_stuck(parts: tuple[Part, ...]) -> None:
        results = Message("assistant", parts).results.values()
        if sum(each.outcome == "failed" for each in results) >= _MOST_FAILURES:
            cancel.cancel()

    with contextlib.suppress(Cancelled):
        service.run_turn(turn, lease, lambda _: None, cancel, None, stop_if_stuck, _HOW)
    assert turn.writer is not None
    return turn.writer


def _is_right(question: Question, reply: Message) -> bool:
    """Only what the model says at the end counts, and not a tool's result."""
    return question.is_answered_by(reply.rounds[-1].text)


def _show(question: Question, reply: Message) -> None:
    print(
        f"{'RIGHT' if _is_right(question, reply) else 'WRONG'} {question.text} [{question.answer}]"
    )
    for call in reply.calls:
        print("   ", " ".join(wording.as_text(call, reply.results.get(call.id)).split()))
    print(f"    {reply.text!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--split", choices=get_args(Split), default="reported")
    parser.add_argument("--each", type=int, default=20, help="questions on each of three topics")
    parser.add_argument("--topic", action="append", help="arithmetic, dates or tables")
    parser.add_argument("--only", choices=list(_ARMS))
    parser.add_argument("--together", type=int, default=4, help="how many are asked at once")
    parser.add_argument("--show", action="store_true", help="print every reply")
    arguments = parser.parse_args()
    model, asked = prepared(arguments.model), questions(arguments.split, arguments.each)
    asked = [each for each in asked if each.topic in (arguments.topic or [each.topic])]
    load = LoadOptions(device="cpu", context=4096)
    with (
        empty_home(),
        App(print) as app,
        app.pool.request(ChatRunner, model, load, Priority.WINDOW) as lease,
        ThreadPoolExecutor(arguments.together) as threads,
    ):
        lease.wait(lambda _: None, CancelToken())
        for arm in [arguments.only] if arguments.only else _ARMS:
            system, tools, most_tokens = _ARMS[arm]
            options = ReplyOptions({"temperature": 0}, max_tokens=most_tokens, tools=tools)
            ask, started, total = partial(_ask, app, lease, system, options), time.monotonic(), 0
            for topic, group in groupby(asked, lambda question: question.topic):
                first, *rest = some = list(group)
                replies = [ask(first), *threads.map(ask, rest)]  # the first fills the prefix cache
                messages = [each.message for each in replies]
                for pair in zip(some, messages, strict=True) if arguments.show else ():
                    _show(*pair)
                total += (right := sum(map(_is_right, some, messages)))
                called = sum(bool(each.calls) for each in messages)
                cut = sum(each.details.finish_reason != "stop" for each in replies)
                print(
                    f"{arm} tools, {topic}: {right} of {len(some)} ({called} called, {cut} cut off)"
                )
            took = time.monotonic() - started
            print(f"{arm} tools: {total} of {len(asked)} right, in {took:.0f} s", flush=True)


if __name__ == "__main__":
    main()
