"""How long the chains run."""

import math
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.inference.jump.chain import Progress
from bayesmix.inference.jump.sampler import KEPT, Sampler
from bayesmix.inference.options import NUTSOptions
from bayesmix.posterior import counts
from bayesmix.posterior.diagnostics import MAX_COUNT_R_HAT

FIRST_ROUND = 1000  # iterations of each chain, if they take at most FIRST_SHARE of the budget
FIRST_SHARE = 0.25
MIN_ROUND = 120  # whatever they cost
ROUND_SHARES = 0.3, 2.0  # the least and the most that a round adds, as shares of the iterations so far
MARGIN = 1.2  # a round aims this far past the iterations that seem to be needed


class Goal(NamedTuple):
    """Chains go on until each probability's error is this small, or they have spent so many operations."""

    error: float
    budget: float

    def scaled(self, options: NUTSOptions) -> Goal:
        """Return the goal for as many draws as were asked for."""
        effort = (options.draws or KEPT) / KEPT
        return Goal(self.error / math.sqrt(effort), self.budget * effort)


# Five runs that reach this error lie within about 0.05 of one another. The budget ends those that do not.
PRECISE = Goal(0.01, 1.5e10)
# Where some seconds allow it, every one of many probabilities is also right to 0.02.
FINE = Goal(0.005, 2.5e9)


def add_round(sampler: Sampler, shortfall: float, budget: float, done: Progress) -> bool:
    """Add a round towards `shortfall` times the iterations so far. Tell whether the budget allowed one."""
    if not sampler.length:
        first = min(sampler.options.draws or FIRST_ROUND, FIRST_ROUND)
        sampler.extend(min(first, max(sampler.affordable(FIRST_SHARE * budget), MIN_ROUND)), done)
        return True
    wanted = int(sampler.length * np.clip(np.nan_to_num(MARGIN * shortfall - 1, nan=math.inf), *ROUND_SHARES))
    room = sampler.affordable(budget - sampler.spent)
    if room < ROUND_SHARES[0] * sampler.length / 2:
        return False
    sampler.extend(min(wanted, room), done)
    return True


def _drifted(trace: Array) -> bool:
    """Tell whether chains that disagree as a whole agree in their second halves."""
    return counts.r_hat(trace) > MAX_COUNT_R_HAT >= counts.r_hat(trace[:, trace.shape[1] // 2 :])


def settle(sampler: Sampler, goal: Goal, done: Progress) -> Sampler:
    """Extend the chains until they reach the goal for the number of components."""
    if not sampler.length:
        add_round(sampler, 1, goal.budget, done)
    while True:
        if _drifted(sampler.counts):
            sampler.forget_first_half()
        trace = sampler.counts
        shortfall = (counts.frequencies(trace)["error"].max() / goal.error) ** 2
        if counts.r_hat(trace) > MAX_COUNT_R_HAT:
            shortfall = max(shortfall, 2)
        if shortfall <= 1 or not add_round(sampler, shortfall, goal.budget, done):
            return sampler
