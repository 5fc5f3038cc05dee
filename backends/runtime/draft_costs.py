"""What speculative decoding costs, in plain decode steps, and the draft length that follows."""

from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import median

from backends.planning.memory_plan import LONGEST_DRAFT

_WORTHWHILE = 1.05
_TILE = 4  # kernels work on this many tokens at once, so a step of 4 may cost less than one of 3
_ECONOMY_OF_SCALE = 0.6
_UNDO_COST = 0.1
_KEPT_TIMINGS = 6
_FEWEST_PLAIN, _MOST_DRAFTS_IN_A_ROW = 3, 64


class Timings:
    """A median of the latest, so that a pass that another program held up counts for nothing."""

    def __init__(self) -> None:
        self.latest: deque[float] = deque(maxlen=_KEPT_TIMINGS)

    def estimate(self, prior: float) -> float:
        return median([prior, *self.latest])


class StepCosts:
    """What a step with a draft of each length takes.

    The cost that is assumed for each token must be optimistic, or no draft would ever be timed.
    """

    def __init__(self, for_each_token: float, undone_beyond: int = LONGEST_DRAFT) -> None:
        """A draft that is longer than `undone_beyond` is undone through a checkpoint."""
        self._assumed = [1 + for_each_token * length for length in range(LONGEST_DRAFT + 1)]
        self._undone_beyond = undone_beyond
        self.of = list(self._assumed)
        self.plain_s = 0.0
        self._plain: deque[float] = deque(maxlen=_KEPT_TIMINGS - 1)
        self._drafts_in_a_row = 0
        self._timings: dict[int, Timings] = defaultdict(Timings)

    @property
    def needs_plain_step(self) -> bool:
        """A draft's cost is known only beside that of a recent plain step."""
        is_known = self.plain_s and len(self._plain) >= _FEWEST_PLAIN
        return not is_known or self._drafts_in_a_row >= _MOST_DRAFTS_IN_A_ROW

    def note(self, length: int, seconds: float) -> None:
        self._drafts_in_a_row = self._drafts_in_a_row + 1 if length else 0
        if not length:
            self._plain.append(seconds)
            self.plain_s = median(self._plain)
        elif self.plain_s:
            cost = max(1, min(seconds / self.plain_s, 1.5 * (1 + length)))
            self._timings[length].latest.append(cost)
            self._estimate()

    def decay(self) -> None:
        """Forget the oldest timings, so that a length that was too costly is tried again."""
        for timings in self._timings.values():
            if timings.latest:
                timings.latest.popleft()
        self._estimate()

    def _estimate(self) -> None:
        """Trying each length in turn would cost a short reply more than drafts can win."""
        timed = {n: median(each.latest) for n, each in self._timings.items() if each.latest}
        for length in range(1, LONGEST_DRAFT + 1):
            prior = self._assumed[length]
            alike = [
                n for n in timed if n != length and (_fills_tiles(n) or not _fills_tiles(length))
            ]
            if alike:
                nearest = min((abs(n - length), n) for n in alike)[1]
                scale = length / nearest  # taken optimistically, whether it is more or less than 1
                prior = 1 + (timed[nearest] - 1) * min(scale, scale**_ECONOMY_OF_SCALE)
            self.of[length] = self._timings[length].estimate(prior)

    def with_undoing(self, length: int, all_accepted: float, gained: float) -> float:
        """After a rejection, a checkpoint is restored and the accepted tokens are fed again."""
        cost = self.of[length]
        if length <= self._undone_beyond:
            return cost
        return cost + (1 - all_accepted) * (_UNDO_COST + (cost - 1) * gained / length)


def _fills_tiles(length: int) -> bool:
    return (length + 1) % _TILE == 0


def prospects(rates: Sequence[float], costs: StepCosts) -> list[tuple[float, float]]:
    """The expected tokens and cost of a step with each length of a draft, from none.

    A rate is a token's chance of being accepted, given that those before it are.
    """
    found, all_accepted, gained = [(1.0, 1.0)], 1.0, 1.0
    for length, rate in enumerate(rates, 1):
        all_accepted *= rate
        gained += all_accepted
        found.append((gained, costs.with_undoing(length, all_accepted, gained)))
    return found


def best_length(rates: Sequence[float], costs: StepCosts) -> tuple[int, float]:
    """For a draft that cost nothing to make: its length, and its expected speed-up."""
    speeds = [gained / cost for gained, cost in prospects(rates, costs)]
    best = max(speeds)
    return (speeds.index(best), best) if best > _WORTHWHILE else (0, 1)
