"""Speculative decoding: takes each step's draft from prompt lookup or a drafter, or has none.

A draft never changes a reply: each token is still sampled from the main model, and the draft only
saves forward passes for as long as it matches those samples.
"""

from collections import defaultdict

from backends.engines.base import Drafter, Engine
from backends.planning.memory_plan import LONGEST_DRAFT
from backends.runtime.draft_costs import StepCosts, best_length
from backends.runtime.draft_policy import DraftPolicy
from backends.runtime.prompt_lookup import PromptLookupDrafter
from backends.runtime.reply import Reply

# Costs are in plain decode steps, for each draft token. A repeatable reply cannot use timings, and
# gets a cautious figure.
_OPTIMISTIC_COST = 0.2
_CAUTIOUS_COSTS = {"cpu": 0.35, "gpu": 0.15}
_SHALLOW = 512  # tokens; beyond this attention raises the cost, so each doubling is timed apart
_REPLIES_TO_DECAY = 3
_CODE_FENCE = b"```"


class Speculator:
    def __init__(self, engine: Engine, drafter: Drafter | None) -> None:
        self._drafter, self._vocabulary = drafter, engine.vocabulary
        undone_beyond = LONGEST_DRAFT if engine.trims_drafts else engine.rollback
        on_gpu = engine.plan.is_all_on_gpu(engine.config)
        self._cautious = StepCosts(_CAUTIOUS_COSTS["gpu" if on_gpu else "cpu"], undone_beyond)
        self._by_depth: dict[int, StepCosts] = defaultdict(
            lambda: StepCosts(_OPTIMISTIC_COST, undone_beyond)
        )
        self._costs = self._measured = self._by_depth[0]
        self._reply: Reply | None = None
        self._slot = self._replies = 0
        self._lookup = PromptLookupDrafter([])
        self._policy = self._timed_policy = drafter and DraftPolicy(drafter, timed=True)

    def propose(self, reply: Reply, slot: int, room: int) -> list[int]:
        self._measured = self._by_depth[(len(reply.tokens) // _SHALLOW).bit_length()]
        if reply is not self._reply or slot != self._slot:
            self._begin(reply, slot)
        self._costs = costs = self._cautious if reply.request.repeatable else self._measured
        may_draft = reply.request.repeatable or not costs.needs_plain_step
        most = min(room, LONGEST_DRAFT) if may_draft else 0
        tokens, rates = self._lookup.draft(most) if reply.request.prompt_lookup else ([], [])
        first_image_cell = next((n for n, each in enumerate(tokens) if each < 0), len(tokens))
        length, speed = best_length(rates[:first_image_cell], costs)
        if most and self._policy and speed <= self._policy.speed:
            draft, its_speed = self._policy.draft(reply.tokens, reply.sampler, most, costs)
            if draft and (its_speed > speed or not length):
                return draft
        return tokens[:length]

    def _begin(self, reply: Reply, slot: int) -> None:
        self._reply, self._slot, self._replies = reply, slot, self._replies + 1
        self._lookup = PromptLookupDrafter(reply.tokens if reply.request.prompt_lookup else [])
        if self._replies % _REPLIES_TO_DECAY == 0:
            self._measured.decay()
        if self._drafter and self._timed_policy:
            afresh = reply.request.repeatable
            self._drafter.begin(slot, len(reply.tokens) - reply.sampled, afresh)
            self._policy = DraftPolicy(self._drafter, timed=False) if afresh else self._timed_policy
            self._policy.grant_trial("reply")

    def note(self, reply: Reply, drafted: int, accepted: int, seconds: float) -> None:
        """Called for each step that `propose` was asked about."""
        self._measured.note(drafted, seconds)
        if policy := self._policy:
            cost = self._costs.with_undoing(drafted, accepted == drafted, accepted + 1)
            policy.note(reply.tokens, accepted + 1, cost)
            if _CODE_FENCE in self._vocabulary.token_bytes(reply.tokens[-1]):
                policy.grant_trial("code")
