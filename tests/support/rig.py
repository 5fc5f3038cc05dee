"""A scheduler and a real engine in the test's own process, stepped by hand."""

import threading

import msgspec

from backends.protocol.events import Delta, Failed, Finished
from backends.protocol.messages import Message, Tool
from backends.protocol.options import LoadOptions
from backends.protocol.requests import (
    ChatCache,
    ChatPrompt,
    Constraint,
    Generate,
    Load,
    Outputs,
    PrefillOnly,
    RawPrompt,
)
from backends.protocol.sampling_params import Sampling
from backends.runtime.scheduler import Scheduler

GREEDY = Sampling(temperature=0)
WILD = Sampling(temperature=5, top_p=1, min_p=0)
FILLER = "apple river stone cloud otter lamp green paper seven house "
ADD = Tool(
    "add",
    "Adds two numbers.",
    {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a", "b"],
    },
)


def chat(*texts, system=None):
    """Turns that alternate, the user first."""
    turns = [Message.of(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]
    return tuple([Message.of("system", system), *turns] if system else turns)


def code_chat(code, *later):
    return chat(f"the code is {code}", "Noted.", *later, "code?")


def endless(rig, sampling=WILD):
    """Settings under which a reply never ends by itself."""
    bias = dict.fromkeys(rig.engine.vocabulary.end_tokens, -1000.0)
    return msgspec.structs.replace(sampling, logit_bias=bias)


def cache_in(folder, budget=10**9):
    folder.mkdir(parents=True, exist_ok=True)
    return ChatCache(str(folder), budget)


def request(messages, sampling=GREEDY, seed=0, max_tokens=40, **options):
    """Each option goes to the part of the request that has a field of its name."""

    def part(kind, *given):
        return kind(*given, **{n: options.pop(n) for n in kind.__struct_fields__ if n in options})

    messages = chat(messages) if isinstance(messages, str) else messages
    prompt = messages if isinstance(messages, RawPrompt) else part(ChatPrompt, messages)
    parts = {"constraint": part(Constraint), "outputs": part(Outputs)}
    return Generate(prompt, sampling, seed, max_tokens, **parts, **options)


class Answer:
    def __init__(self):
        self.events = []
        self.stop = threading.Event()

    def __call__(self, event):
        assert not self.ended, "an event came after the last one"
        self.events.append(event)

    @property
    def ended(self):
        return bool(self.events) and isinstance(self.events[-1], Finished | Failed)

    @property
    def text(self):
        return "".join(event.text for event in self.events if isinstance(event, Delta))

    @property
    def reasoning(self):
        return "".join(event.reasoning for event in self.events if isinstance(event, Delta))

    @property
    def calls(self):
        return [call for event in self.events if isinstance(event, Delta) for call in event.calls]

    @property
    def done(self):
        assert isinstance(self.events[-1], Finished), self.events[-1]
        return self.events[-1].result

    @property
    def failure(self):
        return self.events[-1].failure


class Rig:
    def __init__(self, path, engine, **options):
        self.load = Load(str(path), engine, LoadOptions(**options))
        self.load_events = []
        self.scheduler = Scheduler(self.load, self.load_events.append)
        self.engine = self.scheduler.engine

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.close()
        if self.scheduler.draft_model:
            self.scheduler.draft_model.engine.close()

    def submit(self, *arguments, **options):
        answer = Answer()
        self.scheduler.submit(request(*arguments, **options), answer, answer.stop)
        return answer

    def step(self, times=1):
        for _ in range(times):
            self.scheduler.step()

    def drain(self):
        while self.scheduler.busy:
            self.step()

    def ask(self, *arguments, **options):
        answer = self.submit(*arguments, **options)
        self.drain()
        return answer

    def speculative_prefill(self, messages, **options):
        """Start a speculative prefill."""
        answer = Answer()
        self.scheduler.submit(PrefillOnly(request(messages, **options)), answer, answer.stop)
        return answer

    def count_prefills(self):
        """A list that gets the size of each chunk that the engine really prefills."""
        sizes, prefill = [], self.engine.prefill
        self.engine.prefill = lambda slot, tokens, stop: (
            sizes.append(len(tokens)),
            prefill(slot, tokens, stop),
        )[1]
        return sizes

    def cold(self, *arguments, **options):
        """The same question, put to an engine that has seen nothing."""
        load = self.load
        with Rig(load.path, load.engine, **msgspec.structs.asdict(load.options)) as fresh:
            answer = fresh.ask(*arguments, **options | {"speculates": False, "cache": None})
        assert answer.done.cached_tokens == 0
        return answer
