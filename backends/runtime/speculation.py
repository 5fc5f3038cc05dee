"""Speculative decoding: picks a draft length from acceptance rates and measured step costs.

A draft never changes a reply: each token is still sampled from the main model, and the draft only
saves forward passes for as long as it matches those samples.
"""

from collections import defaultdict
from collections.abc import Sequence

from backends.engines.base import Engine
from backends.planning.memory_plan import LONGEST_DRAFT
from backends.runtime.drafts import AcceptanceRate, DraftModel, PromptLookupDrafter
from backends.runtime.reply import Reply

_LENGTHS = (1, 2, 3, 5, 7, 11, LONGEST_DRAFT)  # kernels like steps of 4, 8, 12 and 16 tokens
_WORTHWHILE = 1.05
# Costs are in plain decode steps, for each draft token. The first estimate is optimistic, or no
# draft would ever be timed. A repeatable reply cannot use timings, and gets a cautious figure.
_OPTIMISTIC_COST = 0.2
_CAUTIOUS_COSTS = {"cpu": 0.35, "gpu": 0.15}
_ECONOMY_OF_SCALE = 0.8
_SHALLOW = 512  # tokens; beyond this attention raises the cost, so each doubling is timed apart
_UNDO_COST = 0.1
_DRAFT_MODEL_PRIOR = 0.7


class StepCosts:
    """What a step with a draft of each length takes, in plain steps."""

    def __init__(self, for_each_token: float) -> None:
        self._assumed = {length: 1 + for_each_token * length for length in _LENGTHS}
        self.of = dict(self._assumed)
        self.plain_s = 0.0
        self._timed: set[int] = set()

    def note(self, length: int, seconds: float) -> None:
        if not length:  # one step that another program held up must not count for much
            plain = self.plain_s or seconds
            self.plain_s = plain + (min(seconds, 2 * plain) - plain) / 5
        elif self.plain_s:
            cost = max(1, min(seconds / self.plain_s, 1.5 * (1 + length)))
            if length in self._timed:
                cost = self.of[length] + (cost - self.of[length]) / 3
            self.of[length] = cost
            self._timed.add(length)
            # Trying each length in turn would cost a short reply more than drafts can win.
            for other in self.of.keys() - self._timed:
                self.of[other] = 1 + (cost - 1) * (other / length) ** _ECONOMY_OF_SCALE

    def decay(self) -> None:
        """Drift back to the priors, so that a length that was too costly is tried again."""
        for length, assumed in self._assumed.items():
            self.of[length] += (assumed - self.of[length]) / 10


def best_length(
    rates: Sequence[float], costs: StepCosts, drafting_cost: float = 0, undoes: bool = False
) -> tuple[int, float]:
    """A draft's length, and its expected speed-up. `drafting_cost` is for each token."""
    best, all_accepted, gained = (0, _WORTHWHILE), 1.0, 1.0
    for length, rate in enumerate(rates, 1):
        all_accepted *= rate
        gained += all_accepted
        if cost := costs.of.get(length):
            # After a rejection, the accepted tokens are fed again.
            undoing = undoes * (1 - all_accepted) * (_UNDO_COST + (cost - 1) * gained / length)
            if (speed := gained / (cost + drafting_cost * length + undoing)) > best[1]:
                best = length, speed
        if all_accepted < 0.02:
            break
    return best


class Speculator:
    def __init__(self, engine: Engine, model: DraftModel | None) -> None:
        self._model, self._undoes = model, not engine.trims_drafts
        plan = engine.plan
        on_gpu = plan.is_all_on_gpu(engine.config)
        self._cautious = StepCosts(_CAUTIOUS_COSTS["gpu" if on_gpu else "cpu"])
        self._by_depth: dict[int, StepCosts] = defaultdict(lambda: StepCosts(_OPTIMISTIC_COST))
        self._measured = self._by_depth[0]
        self._reply: Reply | None = None
        self._lookup, self._model_rate = PromptLookupDrafter([]), AcceptanceRate(_DRAFT_MODEL_PRIOR)
        self._came_from_model = False

    def propose(self, reply: Reply, room: int) -> list[int]:
        self._measured = self._by_depth[(len(reply.tokens) // _SHALLOW).bit_length()]
        if reply is not self._reply:
            self._reply, self._lookup = reply, PromptLookupDrafter(reply.tokens)
            self._model_rate = AcceptanceRate(_DRAFT_MODEL_PRIOR)
            self._measured.decay()
        costs = self._cautious if reply.request.repeatable else self._measured
        # A draft's cost is known only beside that of a plain step.
        most = min(room, LONGEST_DRAFT) if reply.request.repeatable or costs.plain_s else 0
        tokens, rates = self._lookup.draft(most)
        first_image_cell = next((n for n, each in enumerate(tokens) if each < 0), len(tokens))
        del rates[first_image_cell:]
        length, speed = best_length(rates, costs, 0, self._undoes)
        self._came_from_model = False
        if (model := self._model) and not reply.prompt.images:
            drafting_cost = model.token_s / costs.plain_s if costs.plain_s else 0
            drafting_cost = drafting_cost or model.share_of_weights
            count, its_speed = best_length(
                [self._model_rate.value] * most, costs, drafting_cost, self._undoes
            )
            if its_speed > speed and (draft := model.draft(reply.tokens, reply.sampler, count)):
                self._came_from_model = True
                return draft
        return tokens[:length]

    def note(self, drafted: int, accepted: int, seconds: float) -> None:
        """Called for each step of a reply that runs alone."""
        if not drafted or drafted in _LENGTHS:
            self._measured.note(drafted, seconds)
        if drafted and self._came_from_model:
            for place in range(min(drafted, accepted + 1)):
                self._model_rate.note(place < accepted)
