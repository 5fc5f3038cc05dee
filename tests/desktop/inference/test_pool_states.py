"""The pool as a state machine. Its background tasks run one at a time, in any order."""

from types import SimpleNamespace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.inference.pool import ModelPool
from desktop.inference.room import Room
from desktop.inference.runner import ModelRunner
from desktop.models.model import Model

MEMORY, KEEP_ALIVE_S = 10, 60
SIZES = {"small": 3, "middle": 5, "large": 8, "broken": 2}
MODELS = [Model(name, name, "fake", size) for name, size in SIZES.items()]
EMBEDDER = Model("embedder", "embedder", "fake", 1, kind="embedding")


class PoolMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.tasks, self.leases, self.running, self.now = [], [], [], 0
        self.windows_loads = 0
        machine = self

        class Chat(ModelRunner):
            alive, death = False, None

            def file_change(self):
                return None

            def room_test(self, account, cancel):
                def room(beside):
                    used = sum(each.system_bytes for each in (self, *beside))
                    return Room.FULL if used <= MEMORY else Room.NONE

                return room

            def _start(self, free_bytes, listener, cancel):
                cancel.check()
                if self.model.name == "broken":
                    raise HomespunError("bad_model", "It is broken.", "Get another.")
                self.alive = True
                machine.running.append(self)

            def close(self, reason):
                holders = [each for each in machine.leases if each.runner is self]
                if self.alive:
                    assert all(each.priority > Priority.WINDOW for each in holders)
                    if any(each.priority is Priority.API for each in holders):
                        assert machine.windows_loads, "only the window may end a program's reply"
                self.alive = False
                machine.running.remove(self)

        class Embedding(Chat):
            is_auxiliary = True

        self.kinds = {"chat": Chat, "embedding": Embedding}
        self.pool = ModelPool(lambda: KEEP_ALIVE_S, self.tasks.append, lambda: self.now)
        self.pool.account = SimpleNamespace(free_bytes=lambda beside: 0)

    @rule(
        model=st.sampled_from([*MODELS, EMBEDDER]),
        context=st.sampled_from([None, None, None, 512]),
        priority=st.sampled_from(Priority),
        least_context=st.sampled_from([0, 0, 0, 1024]),
    )
    def request(self, model, context, priority, least_context):
        kind, options = self.kinds[model.kind], LoadOptions(context=context)
        loaded = [r for r in self.pool.loaded(kind) if (r.model, r.options) == (model, options)]
        loaded = [runner for runner in loaded if runner.least_context >= least_context]
        is_first = not any(each.priority <= priority for each in self.waiting)
        self.windows_loads += priority is Priority.WINDOW
        self.leases.append(
            lease := self.pool.request(kind, model, options, priority, "", least_context)
        )
        if loaded and is_first:
            assert lease.runner is loaded[0], "nothing more urgent waits, so it starts at once"

    @precondition(lambda self: self.tasks)
    @rule(data=st.data(), count=st.integers(1, 4))
    def run_tasks(self, data, count):
        for _ in range(count):
            if self.tasks:
                self.tasks.pop(data.draw(st.integers(0, len(self.tasks) - 1)))()

    @precondition(lambda self: self.leases)
    @rule(data=st.data())
    def release(self, data):
        self.leases.pop(data.draw(st.integers(0, len(self.leases) - 1))).release()

    @precondition(lambda self: self.running)
    @rule(data=st.data())
    def crash(self, data):
        self.running[data.draw(st.integers(0, len(self.running) - 1))].alive = False
        self.pool.sweep()

    @rule(model=st.sampled_from(MODELS))
    def unload(self, model):
        self.pool.unload(model.path)
        assert all(runner.model != model for runner in self.pool.loaded(ModelRunner))

    @rule(model=st.sampled_from(MODELS), seconds=st.sampled_from([0, 1]))
    def keep_alive(self, model, seconds):
        persons = {each.runner for each in self.pool.occupants() if Priority.WINDOW in each.served}
        kept = persons.intersection(self.pool.loaded(ModelRunner))
        self.pool.keep_alive(model.path, seconds)
        assert kept <= set(self.pool.loaded(ModelRunner))

    @rule()
    def wait_past_the_keep_alive(self):
        self.now += KEEP_ALIVE_S
        self.pool.sweep()
        assert set(self.pool.loaded(ModelRunner)) <= {each.runner for each in self.leases}

    @property
    def waiting(self):
        return [each for each in self.leases if not each.is_settled]

    @invariant()
    def chat_models_fit_in_memory(self):
        assert sum(each.system_bytes for each in self.running if not each.is_auxiliary) <= MEMORY

    @invariant()
    def a_lease_gets_what_it_asked_for_and_only_a_broken_model_fails(self):
        for lease in self.leases:
            assert not lease.runner or lease.is_for(lease.runner)
            assert not lease.failure or lease.model.name == "broken"
            if lease.is_settled and not (lease.runner or lease.failure):
                assert lease.priority is Priority.IDLE

    @invariant()
    def background_work_runs_only_when_nobody_waits(self):
        open_leases = [each for each in self.leases if each.runner or not each.is_settled]
        assert self.pool.idle.is_busy == any(each.priority < Priority.IDLE for each in open_leases)

    @invariant()
    def nobody_waits_in_vain(self):
        for lease in self.waiting if not self.tasks else ():
            assert not lease.kind.is_auxiliary
            holders = [each for each in self.leases if each.runner]
            assert any(each.priority <= lease.priority for each in holders)

    def teardown(self):
        """Everybody is served in the end, and nothing is left running."""
        for _ in range(1000):
            if self.tasks:
                self.tasks.pop(0)()
            elif settled := [each for each in self.leases if each.is_settled]:
                self.leases.remove(settled[0])
                settled[0].release()
        assert self.leases == []
        self.pool.unload()
        while self.tasks:
            self.tasks.pop()()
        assert self.running == []


TestPool = PoolMachine.TestCase
TestPool.settings = settings(max_examples=150, stateful_step_count=40)
