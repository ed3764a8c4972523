"""NUTS from a mode: rounds of draws, until they converge."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, concatenate, take
from bayesmix.inference.mcmc.chains import Draws, Run
from bayesmix.inference.mcmc.surrogate import Exact
from bayesmix.inference.mcmc.warm_up import depth, dispersed, lengths, pilot, refined, relabelled
from bayesmix.inference.options import MAX_STORED, MIN_CHAIN_DRAWS, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.posterior import evidence
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.diagnostics import MAX_DIVERGING, SamplerDiagnostics, diagnose
from bayesmix.posterior.gaussian import Gaussian
from bayesmix.posterior.modes import Mode
from bayesmix.posterior.regions import Region

# Budgets for each chain, so that a posterior that will not converge says so in minutes.
BUDGET = 12_000  # draws, those thrown away included
LATENT_BUDGET = 4000  # the same for the latent model, whose draws take hundreds of steps
STEP_BUDGET = 400_000  # leapfrog steps, after which no round is begun
MAX_ROUNDS = 4  # of a stated number of draws, whatever the budget: one for each of `ACCEPTANCE`
ACCEPTANCE = (0.9, 0.97, 0.99, 0.998)  # each is tried if the one before diverged
LARGEST_DENSE = 2500  # coordinates; above it a dense metric costs more than the steps that it saves
ROUND = 500  # draws, in multiples of which chains are extended; four such chains usually reach the least ESS
LARGE_TABLE = 2000  # rows, from which posteriors are near normal and one `ROUND` is tried first, not two
# A further round aims this far past the least ESS, and adds between these shares of the draws so far.
ESS_MARGIN = 1.5
GROWTH = 0.5, 2
# A chain is stuck in a mode without mass if its log density is below the best's by this, and by STUCK_SDS
# times the root of the number of coordinates, which is about the range of the log density within one mode.
STUCK = 10
STUCK_SDS = 2
MIN_SEEN = 10  # draws, below which the metric is not refined


class Chains:
    """Rounds of draws from one region. Those that stray outside are left out, which leaves the rest valid."""

    def __init__(
        self,
        target: LogDensity,
        metric: Gaussian,
        region: Region,
        pilot: Draws,
        options: NUTSOptions,
        runtime: Runtime,
        surrogate: Exact | None = None,
    ) -> None:
        self.target = target
        self.swept = surrogate or Exact(target)
        self.metric = metric
        self.region = region
        self.options = options
        self.runtime = runtime
        ladder = [*self.swept.first_acceptance, *ACCEPTANCE]
        self.acceptance = ladder if options.target_accept is None else [options.target_accept]
        self.latest = pilot
        self.spent = 0
        self.steps = 0.0
        self.used_acceptance = self.acceptance[0]
        self.count = options.draws or (2 * ROUND if target.n_observations < LARGE_TABLE else ROUND)
        self.rounds: list[Draws] = []
        self.kept: Draws | None = None
        self.diagnostics: SamplerDiagnostics | None = None

    @property
    def _room(self) -> int:
        """The draws that the budget still allows."""
        budget = max(LATENT_BUDGET if self.options.latent else BUDGET, MAX_ROUNDS * (self.options.draws or 0))
        budget = min(budget, MAX_STORED // (self.options.chains * self.target.size))
        return budget - self.spent if self.options.draws or self.steps < STEP_BUDGET else 0

    def _inside(self, positions: Array) -> Array:
        return self.region.holds(positions.reshape(-1, self.target.size)).reshape(positions.shape[:2])

    def _round(self) -> Draws:
        recent = self.latest.positions
        inside = self._inside(self.latest.positions)
        starts = [chain[own][-1] if own.any() else self.metric.mean for chain, own in zip(recent, inside)]
        level = np.array(
            [
                np.median(chain[own]) if own.any() else -np.inf
                for chain, own in zip(self.latest.statistics["lp"], inside)
            ]
        )
        for stuck in np.flatnonzero(level < level.max() - STUCK - STUCK_SDS * np.sqrt(self.target.size)):
            starts[stuck] = starts[level.argmax()]
            inside[stuck] = False
        seen = self.kept.positions if self.kept else recent[inside]
        swept = self.swept.density
        metric = refined(swept, self.metric, seen) if seen.size > MIN_SEEN * self.target.size else self.metric
        run = Run(
            swept,
            metric,
            lengths(metric, self.options)[2],
            self.count * self.swept.thinning,
            self.acceptance[0],
            depth(metric),
        )
        self.latest = relabelled(run, np.array(starts), self.runtime, "Sampling")
        self.spent += self.count
        self.steps += self.latest.statistics["n_steps"].sum(axis=1).mean()
        return self.latest

    def extend(self) -> None:
        """Add one round, run again with a smaller step for as long as too many of its draws diverge."""
        while True:
            self.used_acceptance = self.acceptance[0]
            draws = self._round()
            diverging = draws.statistics["diverging"]
            smaller_step = diverging.any() and len(self.acceptance) > 1
            self.acceptance = self.acceptance[1:] if smaller_step else self.acceptance
            kept = diverging[self._inside(draws.positions)]
            usable = diverging.mean() <= MAX_DIVERGING and kept.sum() <= MAX_DIVERGING * kept.size
            can_repeat = smaller_step and self._room >= self.count
            if usable or not can_repeat:
                break
        self.rounds.append(self.swept.corrected(draws, self.runtime))
        self._collect()

    def widen(self, other: Region) -> None:
        self.region = replace(self.region, own=self.region.own + other.own)
        self._collect()

    def _collect(self) -> None:
        """Chains that strayed are short, so all are laid end to end and cut again into equal parts."""
        every = concatenate([draws.statistics | {"": draws.positions} for draws in self.rounds], axis=1)
        pooled = take(every, self._inside(every[""]))
        chains = self.options.chains
        length = min(self.options.draws or BUDGET, len(pooled[""]) // chains)
        if length >= MIN_CHAIN_DRAWS:
            kept = take(pooled, np.arange(chains * length).reshape(chains, length))
            self.kept = Draws(kept.pop(""), kept)
            self.diagnostics = diagnose(
                self.target.quantities(self.kept.positions.reshape(-1, self.target.size)),
                kept["diverging"],
                self.used_acceptance,
            )

    def finish(self, minor: bool = False) -> None:
        """Extend until the draws are as many as asked for, or have converged, or the budget is spent."""
        while True:
            self.diagnostics = so_far = self.diagnostics and replace(self.diagnostics, minor=minor)
            enough = so_far and (so_far.draws == self.options.draws if self.options.draws else so_far.mixed)
            if enough or self._room <= 0:
                return
            if so_far and not self.options.draws:
                shortfall = np.clip(
                    np.nan_to_num(ESS_MARGIN * so_far.limits[1] / so_far.ess_bulk - 1), *GROWTH
                )
                self.count = min(ROUND * int(np.ceil(shortfall * so_far.draws / ROUND)), self._room)
            self.extend()

    def mass(self) -> evidence.LogIntegral:
        if self.kept and evidence.enough_to_bridge(self.target, self.kept.positions):
            return evidence.bridge(self.target, self.region, self.kept.positions, self.runtime.rng)
        return evidence.laplace(self.target, self.metric)


def sample_alone(
    target: LogDensity,
    metric: Gaussian,
    starts: Array,
    options: NUTSOptions,
    runtime: Runtime,
    surrogate: Exact | None = None,
) -> Mode:
    """Sample from these starts (chains, size), with no search for other modes."""
    first = pilot(surrogate.density if surrogate else target, metric, starts, options, runtime)
    chains = Chains(target, metric, Region(), first, options, runtime, surrogate)
    chains.finish()
    assert chains.kept and chains.diagnostics
    return Mode(*chains.kept, chains.diagnostics)


def sample_with_diagonal_metric(
    target: LogDensity, position: Array, options: NUTSOptions, runtime: Runtime
) -> Mode:
    """Sample from about one position, where Laplace's approximation is no guide or costs too much."""
    metric = Gaussian(position, None)
    return sample_alone(
        target, metric, dispersed(target, metric, options.chains, runtime.rng), options, runtime
    )
