"""The policy on a clock that only the costs move, with a drafter that is right by chance."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from backends.engines.base import Drafter
from backends.runtime import draft_policy
from backends.runtime.draft_costs import StepCosts
from backends.runtime.draft_policy import DraftPolicy
from backends.sampling.sampler import SamplerState
from tests.support.rig import GREEDY

RIGHT, WRONG = 1, 0
CODE, NOISE = [0.97, 0.97, 0.97, 0.8, 0.3], [0.2, 0.1]


class Chance(Drafter):
    """Each guess is as likely to be right as it says."""

    share_of_weights = 0.1

    def __init__(self):
        self.now, self.guess_s, self.held, self.caught_up = 0.0, 0.15, 0, []
        self.confidences, self._random = CODE, random.Random(0)

    def begin(self, slot, prompt_length, afresh):
        self.held = 0

    def behind(self, tokens):
        return max(0, len(tokens) - 1 - self.held)

    def catch_up(self, tokens, count):
        self.now += count * self.guess_s / 5
        self.caught_up.append(count)

    def guesses(self, tokens, sampler):
        self.held = len(tokens)
        while True:
            self.now, self.held = self.now + self.guess_s, self.held + 1
            confidence = self._random.choice(self.confidences)
            token = RIGHT if self._random.random() < confidence else WRONG
            others = (1 - confidence) / 99
            sampler.kept_logits = np.log(np.where(np.arange(100) == token, confidence, others))
            yield token


@pytest.fixture
def drafter(monkeypatch):
    made = Chance()
    monkeypatch.setattr(draft_policy, "time", SimpleNamespace(perf_counter=lambda: made.now))
    return made


@pytest.fixture
def reply(drafter):
    policy, costs = DraftPolicy(drafter, timed=True), StepCosts(0.2)
    costs.note(0, 1)

    def speed_up(confidences, length=200, prompt=40, step_s=lambda drafted: 1 + 0.15 * drafted):
        tokens, began, drafter.confidences = [RIGHT] * prompt, drafter.now, confidences
        drafter.begin(0, prompt, afresh=False)
        policy.grant_trial("reply")
        while len(tokens) < prompt + length:
            draft, _ = policy.draft(tokens, SamplerState(GREEDY, 0, ()), 15, costs)
            sampled = 1 + [*draft, WRONG].index(WRONG)
            tokens += [RIGHT] * sampled
            drafter.now += step_s(len(draft))
            costs.note(len(draft), step_s(len(draft)))
            policy.note(tokens, sampled, costs.of[len(draft)])
        return (len(tokens) - prompt) / (drafter.now - began)

    return speed_up


def test_a_good_drafter_beats_every_fixed_length(reply):
    rate = sum(CODE) / len(CODE)
    fixed = max(sum(rate**n for n in range(k + 1)) / (1 + 0.3 * k) for k in range(16))
    assert reply(CODE, 1000) > fixed > 1.5


def test_a_poor_drafter_loses_little_and_less_with_each_reply(reply):
    speeds = [reply(NOISE) for _ in range(8)]
    assert min(speeds) > 0.97 and np.mean(speeds[3:]) > 0.98


def test_what_code_has_earned_is_not_lost_on_the_prose_between(reply):
    for _ in range(4):
        assert reply(CODE) > 1.2 and reply(NOISE) > 0.97


def test_a_drafter_that_has_been_stopped_is_tried_again(reply):
    for _ in range(5):
        reply(NOISE)
    assert reply(CODE, 1000) > 1.2


def test_good_guesses_are_not_used_where_they_cost_too_much(reply, drafter):
    assert reply(CODE, 600, step_s=lambda drafted: 1 + drafted) > 0.97
    drafter.guess_s = 1.2
    assert reply(CODE, 2000) > 0.97


def test_a_long_prompt_is_caught_up_with_only_as_far_as_can_be_afforded(reply, drafter):
    assert reply(NOISE, prompt=5000) > 0.96 and max(drafter.caught_up) < 200


def test_a_step_that_fills_a_tile_is_tried_though_shorter_ones_were_costly():
    costs = StepCosts(0.2)
    costs.note(0, 1)
    for _ in range(3):
        costs.note(2, 2.5)
    assert costs.of[3] < 2 < costs.of[2] < costs.of[4]


def test_one_step_that_was_held_up_rules_out_no_length():
    costs = StepCosts(0.2)
    for length, seconds in ((0, 1), (0, 9), (0, 1), (3, 1.3), (3, 9), (3, 1.3)):
        costs.note(length, seconds)
    assert costs.of[3] < 1.5 and not costs.needs_plain_step
