"""How long a draft should be, from how often guesses are right and what a longer step costs.

A draft never changes a reply: each token is still drawn from the model, and the draft only saves
the passes for as long as it equals those draws.
"""

from collections import defaultdict
from collections.abc import Sequence

from backends.engines.base import Engine
from backends.planning.memory_plan import LONGEST_DRAFT
from backends.runtime.drafts import Chance, DraftModel, PromptLookupDrafter
from backends.runtime.reply import Reply

_LENGTHS = (1, 2, 3, 5, 7, 11, LONGEST_DRAFT)  # kernels like steps of 4, 8, 12 and 16 tokens
_WORTHWHILE = 1.05
# Costs are in plain steps, for each token of a draft. Measuring starts from hope, or no draft
# would ever be timed; a reply that may not be measured gets a cautious figure.
_HOPED_COST = 0.2
_CAUTIOUS_COSTS = {"cpu": 0.35, "gpu": 0.15}
_ECONOMY_OF_SCALE = 0.8
_SHALLOW = 512  # tokens; deeper, attention makes a draft dearer, so each doubling is timed apart
_UNDO_COST = 0.1
_MODELS_FIRST_CHANCE = 0.7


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

    def soften(self) -> None:
        """So that a length that once lost is tried again some day."""
        for length, assumed in self._assumed.items():
            self.of[length] += (assumed - self.of[length]) / 10


def best_length(
    chances: Sequence[float], costs: StepCosts, making: float = 0, undoes: bool = False
) -> tuple[int, float]:
    """A draft's length, and how many times faster it should be. `making` is a guess's own cost."""
    best, all_right, gained = (0, _WORTHWHILE), 1.0, 1.0
    for length, chance in enumerate(chances, 1):
        all_right *= chance
        gained += all_right
        if cost := costs.of.get(length):
            # After a wrong guess, the right ones before it are fed again.
            undoing = undoes * (1 - all_right) * (_UNDO_COST + (cost - 1) * gained / length)
            if (speed := gained / (cost + making * length + undoing)) > best[1]:
                best = length, speed
        if all_right < 0.02:
            break
    return best


class Speculator:
    def __init__(self, engine: Engine, model: DraftModel | None) -> None:
        self._model, self._undoes = model, not engine.trims_drafts
        plan = engine.plan
        on_gpu = plan.gpu_layers > len(engine.config.layers) and not plan.experts_on_cpu
        self._cautious = StepCosts(_CAUTIOUS_COSTS["gpu" if on_gpu else "cpu"])
        self._by_depth: dict[int, StepCosts] = defaultdict(lambda: StepCosts(_HOPED_COST))
        self._measured = self._by_depth[0]
        self._reply: Reply | None = None
        self._repeats, self._models_chance = PromptLookupDrafter([]), Chance(_MODELS_FIRST_CHANCE)
        self._came_from_model = False

    def propose(self, reply: Reply, room: int) -> list[int]:
        self._measured = self._by_depth[(len(reply.tokens) // _SHALLOW).bit_length()]
        if reply is not self._reply:
            self._reply, self._repeats = reply, PromptLookupDrafter(reply.tokens)
            self._models_chance = Chance(_MODELS_FIRST_CHANCE)
            self._measured.soften()
        costs = self._cautious if reply.request.repeatable else self._measured
        # A draft's cost is known only beside that of a plain step.
        most = min(room, LONGEST_DRAFT) if reply.request.repeatable or costs.plain_s else 0
        tokens, chances = self._repeats.guess(most)
        del chances[
            next((n for n, each in enumerate(tokens) if each < 0), len(tokens)) :
        ]  # a picture
        length, speed = best_length(chances, costs, 0, self._undoes)
        self._came_from_model = False
        if (model := self._model) and not reply.prompt.images:
            making = model.token_s / costs.plain_s if costs.plain_s else 0
            making = making or model.share_of_weights
            count, its_speed = best_length(
                [self._models_chance.value] * most, costs, making, self._undoes
            )
            if its_speed > speed and (draft := model.guess(reply.tokens, reply.sampler, count)):
                self._came_from_model = True
                return draft
        return tokens[:length]

    def note(self, drafted: int, accepted: int, seconds: float) -> None:
        """Called for each step of a reply that runs alone."""
        if not drafted or drafted in _LENGTHS:
            self._measured.note(drafted, seconds)
        if drafted and self._came_from_model:
            for place in range(min(drafted, accepted + 1)):
                self._models_chance.note(place < accepted)
