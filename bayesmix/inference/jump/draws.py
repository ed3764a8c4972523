"""What reversible-jump chains drew, and the fixed-K posteriors and evidences that are in it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array, Params, batch_size, evenly, log_sum_exp, take
from bayesmix.errors import FitError
from bayesmix.inference.jump.chain import ACCEPTANCE
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.options import MIN_CHAIN_DRAWS
from bayesmix.model.problem import Problem
from bayesmix.posterior import counts, evidence
from bayesmix.posterior.diagnostics import MAX_COUNT_ERROR, MAX_COUNT_R_HAT, JumpDiagnostics, diagnose
from bayesmix.posterior.modes import Mode
from bayesmix.posterior.relabel import relabel

PIVOT_QUANTILE = 0.9  # of the log-likelihood: a draw that is good, but no freak
MAX_ANCHORS = 2  # numbers of components whose evidence is found by bridge sampling
GOOD_ANCHOR = 0.7  # the error of one that makes another needless
MAX_BRIDGED = 2000  # draws, or as many as the model needs


class AtCount(NamedTuple):
    """The draws with one number of components, in any labelling, with the chains end to end."""

    values: Params
    statistics: Params

    @property
    def size(self) -> int:
        return batch_size(self.values)

    @property
    def few(self) -> Params:
        return evenly(self.values, MIN_CHAIN_DRAWS)

    def _cut(self, chains: int, most: int) -> Array:
        """Number evenly spaced draws (chains, draws). The chains came this way unequally often."""
        chains = min(chains, max(self.size // MIN_CHAIN_DRAWS, 1))
        total = chains * int(np.clip(self.size // chains, MIN_CHAIN_DRAWS, most))
        return (np.arange(total) * self.size // total).reshape(chains, -1)

    def positions(self, target: MixtureDensity, chosen: Array) -> Array:
        """Return the chosen draws (chains, draws) relabelled, with the components in the stable order."""
        positions = target.position(take(self.values, chosen.ravel()))
        ranked = np.argsort(self.statistics["log_likelihood"][chosen.ravel()])
        positions = relabel(target, positions, positions[ranked[int(PIVOT_QUANTILE * len(ranked))]])
        order = target.problem.stable_order(target.params(np.median(positions, axis=0)[None]))
        return target.permuted(positions, order.repeat(len(positions), axis=0)).reshape(*chosen.shape, -1)

    def mode(self, target: MixtureDensity, chains: int, most: int) -> Mode:
        """Return them as a fixed-K posterior with at most so many draws a chain.

        A nearly empty component is a different handful of rows in each draw, so only its weight is judged.
        """
        chosen = self._cut(chains, most)
        positions = self.positions(target, chosen)
        quantities = target.quantities(positions.reshape(-1, target.size))
        used = counts.in_use(np.median(quantities["weight"], axis=0) * target.n_observations)
        whole = {"weight", "noise", *(each.name for each in target.problem.prior.shared)}
        judged = {name: value if name in whole else value[:, used] for name, value in quantities.items()}
        statistics = take(self.statistics, chosen)
        figures = diagnose(judged, statistics["diverging"], ACCEPTANCE)
        return Mode(positions, statistics, JumpDiagnostics(**vars(figures)))

    def integral(self, problem: Problem, chains: int) -> evidence.LogIntegral:
        target = MixtureDensity(problem)
        chosen = self._cut(chains, max(MAX_BRIDGED, evidence.draws_needed(target.size) + chains) // chains)
        return evidence.of_lone_mode(target, self.positions(target, chosen), True)


def draws_to(draws: dict[int, AtCount]) -> Params:
    """Return the draws of several numbers of components by names that `draws_from` reads."""
    named: Params = {}
    for count, own in draws.items():
        for group, arrays in own._asdict().items():
            named |= {f"{count}.{group}.{name}": value for name, value in arrays.items()}
    return named


def draws_from(named: Params) -> dict[int, AtCount]:
    draws: dict[int, AtCount] = {}
    for key in filter(lambda key: "." in key, named):
        count, group, name = key.split(".")
        getattr(draws.setdefault(int(count), AtCount({}, {})), group)[name] = named[key]
    return dict(sorted(draws.items()))


class Anchor(NamedTuple):
    n_components: int
    integral: evidence.LogIntegral


@dataclass(frozen=True, eq=False)
class Jumps:
    counts: Array  # (chains, iterations) of components
    occupied: Array  # the same, of those that hold a row
    log_mass: Array  # the prior of each number from 0, up to a constant
    draws: dict[int, AtCount]  # of evenly spaced iterations

    def arrays(self) -> Params:
        """Return all that it holds, by names that `from_arrays` reads."""
        return {"counts": self.counts, "occupied": self.occupied, "log_mass": self.log_mass} | draws_to(
            self.draws
        )

    @classmethod
    def from_arrays(cls, named: Params) -> Jumps:
        return cls(named["counts"], named["occupied"], named["log_mass"], draws_from(named))

    @cached_property
    def occupied_frequencies(self) -> pd.DataFrame:
        return counts.frequencies(self.occupied)

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        return counts.frequencies(self.counts)

    @property
    def likeliest(self) -> int:
        return int(self.frequencies["probability"][list(self.draws)].idxmax())

    @property
    def log_prior(self) -> Array:
        return self.log_mass - log_sum_exp(self.log_mass)

    @cached_property
    def agreed(self) -> bool:
        """Whether the chains agree on the number of components."""
        precise = self.frequencies["error"].max() <= MAX_COUNT_ERROR
        return bool(precise and counts.r_hat(self.counts) <= MAX_COUNT_R_HAT)

    def judged(self, diagnostics: JumpDiagnostics) -> JumpDiagnostics:
        """Add to the diagnostics of one number's draws whether the chains agree on the number."""
        error = float(self.frequencies["error"].max())
        return replace(diagnostics, count_r_hat=counts.r_hat(self.counts), count_error=error)

    def through(self, anchor: Anchor) -> evidence.LogIntegral:
        """Return the integral over every number, by Bayes's theorem from one's integral and probability."""
        count, own = anchor
        probability, error = self.frequencies.loc[count]
        log = own.log + self.log_prior[count] - math.log(probability)
        return evidence.LogIntegral(float(log), math.hypot(own.error, error / probability), own.reliable)

    def integral(self, problem: Problem) -> evidence.LogIntegral:
        """Return the integral over every number."""
        return self.through(self.anchor(problem))

    def anchors(self, problem: Problem) -> list[int]:
        """List the numbers of components that have enough draws for bridge sampling, from the least."""
        sizes = {count: replace(problem, n_components=count).coordinates.layout.size for count in self.draws}
        return [
            count for count, size in sizes.items() if self.draws[count].size >= evidence.draws_needed(size)
        ]

    def anchor(self, problem: Problem) -> Anchor:
        """Integrate the posterior density of one number of components.

        The draws with fewest components are nearest to a normal law, so those are tried first.
        """
        enough = self.anchors(problem)
        if not enough:
            raise FitError("No number of components has enough draws for its evidence. Fit with more.")
        found = []
        for count in enough[:MAX_ANCHORS]:
            own = self.draws[count].integral(replace(problem, n_components=count), len(self.counts))
            found.append(Anchor(count, own))
            if self.through(found[-1]).error < GOOD_ANCHOR:
                break
        return min(found, key=lambda each: (not each.integral.reliable, self.through(each).error))
