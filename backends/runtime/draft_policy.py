"""When a draft model or an MTP head is run, and for how many tokens.

Everything is counted in plain decode steps. A drafter runs for as long as it stays in profit. Each
trial of it is paid for from an allowance, which bounds what a reply that it cannot guess will lose.
"""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from backends.engines.base import Drafter
from backends.runtime.draft_costs import StepCosts, Timings, prospects
from backends.runtime.prompt_lookup import AcceptanceRate
from backends.sampling.sampler import SamplerState
from backends.sampling.token_probs import probabilities

_CONFIDENCES = (0.15, 0.3, 0.5, 0.7, 0.9)  # bucket edges; each bucket has its own acceptance rate
_PRIOR_RATES = (0.2, 0.35, 0.55, 0.7, 0.85, 0.95)
_PRIOR_SHARES = (0.1, 0.1, 0.15, 0.15, 0.15, 0.35)
_RECENT = 16  # guesses or drafts, over which the kind of text is judged
_LOOKAHEAD = 4  # guesses; enough to reach the next step that fills the kernels' tiles

_ALLOWANCE = 0.01  # earned with each token
_GRANT = 4.0  # for a trial at the start of a reply or of code, halved while those fail
_LEAST_STAKE, _MOST_STAKE = 2.0, 2.5  # what a trial may lose, besides catching up
_PROVEN_LEAD = 4.0  # which ends a trial
_MOST_LEAD = 8.0  # what may be lost again after a run of profit
_MOST_SAVINGS = 8.0
_MOST_HALVINGS = 3
_FEW_BEHIND = 3  # so many are fed with the first guess
_FEWEST_CAUGHT_UP = 32
# Until they are timed. A small model has more overhead for each byte of its weights.
_GUESS_OVERHEAD = 1.3
_PREFILL_SHARE = 0.2  # of a guess, for each token


class Confidence:
    """How often a guess is right, by the probability that the drafter itself gave it."""

    def __init__(self) -> None:
        self.rates = [AcceptanceRate(assumed) for assumed in _PRIOR_RATES]
        self.shares = list(_PRIOR_SHARES)

    def note(self, bucket: int, accepted: bool) -> None:
        self.rates[bucket].note(accepted)
        for each, share in enumerate(self.shares):
            self.shares[each] += ((each == bucket) - share) / _RECENT

    def outcomes(self) -> list[tuple[float, float]]:
        """For a guess that is yet to be made: each bucket's chance, and its rate."""
        return [(share, rate.value) for share, rate in zip(self.shares, self.rates, strict=True)]


class DraftPolicy:
    """One that is not `timed` keeps to set costs, so that its drafts can be repeated."""

    def __init__(self, drafter: Drafter, timed: bool) -> None:
        self._drafter, self._timed = drafter, timed
        self._confidence = Confidence()
        self._guess_timings, self._prefill_timings = Timings(), Timings()
        self._savings = self._lead = 0.0
        self._on_trial = False
        self._occasion, self._failures = "", Counter[str]()
        self._gained = self._spent = 1.0  # by a recent draft, on average
        self._guesses: list[tuple[int, int]] = []  # the last draft's tokens and their buckets
        self._drafted_at, self._drafting_cost = 0, 0.0

    @property
    def speed(self) -> float:
        return max(1, self._gained / self._spent)

    @property
    def _guess_cost(self) -> float:
        return self._guess_timings.estimate(_GUESS_OVERHEAD * self._drafter.share_of_weights)

    @property
    def _prefill_cost(self) -> float:
        return self._prefill_timings.estimate(_PREFILL_SHARE * self._guess_cost)

    def grant_trial(self, occasion: Literal["reply", "code"]) -> None:
        if occasion == "code" and self._lead > 0:
            return
        if _FEWEST_CAUGHT_UP * self._prefill_cost > _MOST_SAVINGS - _LEAST_STAKE:
            self._prefill_timings.latest.clear()  # or it could never be timed again
            self._guess_timings.latest.clear()
        granted = _GRANT / 2 ** min(self._failures[occasion], _MOST_HALVINGS)
        self._savings = max(self._savings, min(_GRANT, self._savings + granted))
        self._occasion, self._lead = occasion, 0

    def draft(
        self, tokens: Sequence[int], sampler: SamplerState, most: int, costs: StepCosts
    ) -> tuple[list[int], float]:
        """A draft, which may be empty, and its expected speed-up now that it has been made."""
        self._guesses = []
        if not self._get_ready(tokens, costs):
            return [], 1
        sampler = sampler.copy()
        sampler.keeps_logits = True
        rates: list[float] = []
        for token in islice(self._timed_guesses(tokens, sampler, costs), most):
            assert sampler.kept_logits is not None
            bucket = bisect_right(_CONFIDENCES, probabilities(sampler.kept_logits, token)[0])
            self._guesses.append((token, bucket))
            rates.append(self._confidence.rates[bucket].value)
            sampler.accept(token)
            if len(rates) < most and not self._is_worth_another(rates, most, costs):
                break
        self._drafted_at = len(tokens)
        self._drafting_cost = len(rates) * self._guess_cost
        options = prospects(rates, costs)
        gained, cost = best = max(options, key=self._profit)
        return [token for token, _ in self._guesses[: options.index(best)]], gained / cost

    def _get_ready(self, tokens: Sequence[int], costs: StepCosts) -> bool:
        """Catch the drafter up, if it is in profit or a trial can be afforded."""
        if (is_paused := self._lead <= 0) and self._savings < _LEAST_STAKE:
            return False
        behind, token_cost = self._drafter.behind(tokens), self._prefill_cost
        if is_paused:
            if self._savings < _LEAST_STAKE + min(behind, _FEWEST_CAUGHT_UP) * token_cost:
                return False
            stake = min(_MOST_STAKE, max(_LEAST_STAKE, self._savings - behind * token_cost))
            self._savings, self._lead, self._on_trial = self._savings - stake, stake, True
        if behind > _FEW_BEHIND:
            count = min(behind, max(_FEWEST_CAUGHT_UP, int(self._savings / token_cost)))
            began = time.perf_counter()
            self._drafter.catch_up(tokens, count)
            if self._timed and count >= _FEWEST_CAUGHT_UP:  # fewer would mostly time the pass
                cost = (time.perf_counter() - began) / costs.plain_s
                self._prefill_timings.latest.append(cost / count)
            self._savings -= count * self._prefill_cost
        return True

    def _timed_guesses(
        self, tokens: Sequence[int], sampler: SamplerState, costs: StepCosts
    ) -> Iterator[int]:
        began = time.perf_counter()
        for token in self._drafter.guesses(tokens, sampler):
            if self._timed:
                self._guess_timings.latest.append((time.perf_counter() - began) / costs.plain_s)
            yield token
            began = time.perf_counter()

    def _profit(self, option: tuple[float, float]) -> float:
        """A step's tokens, less those that its time would bring at the present speed."""
        gained, cost = option
        return gained - self.speed * cost

    def _is_worth_another(self, rates: list[float], most: int, costs: StepCosts) -> bool:
        """Averages over how sure the next guess may be, since that is seen before going on."""
        outcomes, made = self._confidence.outcomes(), len(rates)
        usual = sum(share * rate for share, rate in outcomes)
        price = self.speed * self._guess_cost
        stopping, going_on = max(map(self._profit, prospects(rates, costs))), 0.0
        for share, rate in outcomes:
            longer = prospects([*rates, rate, *[usual] * (_LOOKAHEAD - 1)][:most], costs)[
                made + 1 :
            ]
            profits = (self._profit(each) - price * more for more, each in enumerate(longer))
            going_on += share * max(stopping, *profits)
        return going_on - price > stopping

    def note(self, tokens: Sequence[int], sampled: int, cost: float) -> None:
        """After each step, with the tokens that it brought and its cost."""
        self._savings = min(_MOST_SAVINGS, self._savings + _ALLOWANCE * sampled)
        guesses, self._guesses = self._guesses, []
        if not guesses:
            return
        # The first guess that was left out of the step is checked too, for free.
        for (guess, bucket), token in zip(guesses, tokens[self._drafted_at :], strict=False):
            self._confidence.note(bucket, guess == token)
            if guess != token:
                break
        cost += self._drafting_cost
        self._gained += (sampled - self._gained) / _RECENT
        self._spent += (cost - self._spent) / _RECENT
        self._settle(sampled - cost)

    def _settle(self, profit: float) -> None:
        self._lead += profit
        if self._on_trial and self._lead <= 0:
            self._failures[self._occasion] += 1
            self._savings = min(0, self._savings)  # what other text earned is not risked again
        elif self._on_trial and self._lead >= _PROVEN_LEAD:
            self._on_trial, self._failures[self._occasion] = False, 0
        self._savings += min(0, self._lead) + max(0, self._lead - _MOST_LEAD) / 4
        self._lead = min(self._lead, _MOST_LEAD)
