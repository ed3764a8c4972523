"""Several chains of one problem, which are extended together in rounds."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from bayesmix._utils.arrays import Array, Params, concatenate
from bayesmix._utils.parallel import in_threads
from bayesmix.families import FAMILIES
from bayesmix.inference.em.subsamples import subsample
from bayesmix.inference.jump.chain import FIRST_ROWS, Chain, Progress
from bayesmix.inference.jump.draws import AtCount, Jumps
from bayesmix.inference.jump.encoding import Encoding
from bayesmix.inference.options import NUTSOptions
from bayesmix.kernels.jump.chain import COUNT, DIVERGING, LOG_LIKELIHOOD, OCCUPIED
from bayesmix.model.problem import Problem

TUNE = 150  # iterations of warm-up
KEPT = 1000  # sets of components that a chain keeps at least, once it has made them, and at most twice that
MOST_AT_START = 9  # components, since spare ones merge far sooner than a missing one is found
FEW_AT_START = 4
ROUND_UNIT = 8  # a round is a multiple of this many kept sets, so that they can be halved and thinned


def _as_normal(encoding: Encoding) -> Encoding:
    problem = replace(encoding.problem, family=FAMILIES["normal"])
    return Encoding(replace(problem, given_priors=problem.prior.applicable), encoding.log_mass)


def _warmed_up(
    encoding: Encoding, start: int | Params, tune: int, rng: np.random.Generator, done: Progress
) -> Chain:
    """A few skewed components bend to cover many clusters, and then split reluctantly. Normal ones do not."""
    problem = encoding.problem
    rows = subsample(problem.table.fitted, FIRST_ROWS, problem, rng)
    if problem.family.skewed and isinstance(start, int) and start < FEW_AT_START:
        scout = Chain(_as_normal(encoding), start, rows, rng)
        scout.adapt(tune // 2, done)
        start = scout.values
    chain = Chain(encoding, start, rows, rng)
    chain.warm_up(tune, done)
    return chain


class Sampler:
    """Reversible-jump chains. `log_mass` is the log prior of each number of components, from 0.

    References
    ----------
    Green (1995), Reversible jump Markov chain Monte Carlo computation and Bayesian model determination,
    Biometrika 82, 711-732.
    """

    def __init__(
        self, problem: Problem, log_mass: Array, options: NUTSOptions, rng: np.random.Generator
    ) -> None:
        self.encoding = Encoding(problem, log_mass)
        self.options = options
        self.generators = rng.spawn(options.chains)
        self.chains: list[Chain] = []
        self.kept = max(options.draws or 0, KEPT)
        self.length = 0  # iterations of each chain since its warm-up

    def warm_up(self, done: Progress, starts: list[Params] | None = None) -> Self:
        """Start the chains from these sets of the variables in turn, or else from few components to many."""
        allowed = np.flatnonzero(np.isfinite(self.encoding.log_mass))
        most = min(allowed[0] - 1 + MOST_AT_START, allowed[-1])
        given = starts or np.linspace(most, allowed[0], self.options.chains).astype(int).tolist()
        tune = self.options.tune or TUNE
        self.chains = in_threads(
            lambda own: _warmed_up(self.encoding, given[own[0] % len(given)], tune, own[1], done),
            enumerate(self.generators),
        )
        return self

    @property
    def spent(self) -> int:
        """The operations so far."""
        return sum(chain.spent for chain in self.chains)

    def affordable(self, operations: float) -> float:
        """Count the iterations of each chain that would take so many operations in all."""
        return operations / sum(chain.work for chain in self.chains)

    def extend(self, iterations: float, done: Progress) -> Self:
        """Add about this many iterations to each chain."""
        while self.length + iterations > 2 * self.kept * self.chains[0].thinning:
            for chain in self.chains:
                chain.thin()
        unit = ROUND_UNIT * self.chains[0].thinning
        length = math.ceil((self.length + iterations) / unit) * unit
        in_threads(lambda chain: chain.extend(length - self.length, done), self.chains)
        self.length = length
        return self

    def double(self, done: Progress) -> Self:
        """Double both the iterations and the draws that are kept of them."""
        self.kept = max(self.kept, self.length // self.chains[0].thinning)
        return self.extend(self.length, done)

    def forget_first_half(self) -> None:
        """Count as warm-up the first half of the iterations so far."""
        unit = self.chains[0].thinning
        dropped = self.length // (2 * unit) * unit
        for chain in self.chains:
            chain.forget(dropped)
        self.length -= dropped

    def _column(self, column: int) -> Array:
        return np.array([chain.trace[:, column] for chain in self.chains], dtype=np.int16)

    @property
    def counts(self) -> Array:
        """The number of components (chains, iterations)."""
        return self._column(COUNT)

    def at_count(self, count: int) -> AtCount:
        """Return the kept draws that have this many components, with the chains end to end."""
        found = [chain.at_count(count) for chain in self.chains]
        values = concatenate([self.encoding.values(*each) for each in found if len(each[0])])
        trace = np.concatenate([trace for _, trace in found])
        statistics = {"log_likelihood": trace[:, LOG_LIKELIHOOD], "diverging": trace[:, DIVERGING] > 0}
        return AtCount(values, statistics)

    @property
    def kept_counts(self) -> Array:
        """The number of components of each kept draw (chains, draws)."""
        return self.counts[:, :: self.chains[0].thinning]

    def result(self) -> Jumps:
        draws = {count: self.at_count(count) for count in np.unique(self.kept_counts).tolist()}
        return Jumps(self.counts, self._column(OCCUPIED), self.encoding.log_mass, draws)
