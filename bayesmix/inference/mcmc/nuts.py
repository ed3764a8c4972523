"""NUTS from a mode: rounds of draws, until they converge."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, Params, concatenate, take
from bayesmix.inference import evidence
from bayesmix.inference.diagnostics import MAX_DIVERGING, SamplerDiagnostics, diagnose
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.mcmc.chains import Draws, Run
from bayesmix.inference.mcmc.warm_up import depth, dispersed, lengths, pilot, refined, relabelled
from bayesmix.inference.modes.peaks import laplace_root
from bayesmix.inference.options import MAX_STORED, NUTSOptions
from bayesmix.inference.regions import Region
from bayesmix.inference.runtime import Runtime
from bayesmix.inference.target import Target
from bayesmix.model.simulation import latent_starts
from bayesmix.schema.scales import LowRank, scale_of

BUDGET = 12_000  # draws in each chain, those thrown away included
ACCEPTANCE = (0.9, 0.97, 0.99, 0.998)  # each is tried if the one before diverged
LARGEST_DENSE = 1000  # coordinates; above it the metric is diagonal
APART = 1.2  # an R-hat that suggests chains in different modes
STEP_BUDGET = 400_000  # leapfrog steps in each chain, after which no round is begun
LARGE_TABLE = 2000  # rows, from which posteriors are near normal and half the draws usually do


def _with_latents(
    target: Target, metric: Gaussian, starts: Array, rng: np.random.Generator
) -> tuple[Target, Gaussian, Array]:
    """The same for the latent model: each start gets exact draws of W and U."""
    joint = Target(replace(target.problem, latent=True))
    points = np.vstack([metric.mean, starts])
    points = joint.position(target.values(points) | latent_starts(target.problem, target.params(points), rng))
    return joint, Gaussian(points[0], None), points[1:]


def _quantities(target: Target, positions: Array) -> Params:
    """Those that the model identifies."""
    problem = target.problem
    values = target.values(positions.reshape(-1, target.size))
    params = problem.to_params(values)
    hidden = {*problem.family.latent_dims, *problem.unidentified}
    scale = scale_of(params)
    if isinstance(scale, LowRank):  # the variances, and the covariances of neighbouring columns
        neighbours = np.vecdot(scale.loadings[..., 1:, :], scale.loadings[..., :-1, :])
        entries = np.concatenate([scale.diagonal, neighbours], axis=-1)
    else:
        entries = scale.matrix[..., *np.tril_indices(problem.table.p)]
    named = values | params | {"scale": entries}
    return {name: value for name, value in named.items() if name not in hidden | {"loadings"}}


class Chains:
    """Rounds of draws from one region. Those that stray outside are left out, which leaves the rest valid."""

    def __init__(
        self,
        target: Target,
        metric: Gaussian,
        region: Region,
        pilot: Draws,
        options: NUTSOptions,
        runtime: Runtime,
    ) -> None:
        self.target = target
        self.metric = metric
        self.region = region
        self.options = options
        self.runtime = runtime
        self.acceptance = list(ACCEPTANCE) if options.target_accept is None else [options.target_accept]
        self.latest = pilot
        self.spent = 0
        self.steps = 0.0
        self.used_acceptance = self.acceptance[0]
        self.count = options.draws or (1000 if target.problem.table.size < LARGE_TABLE else 500)
        self.rounds: list[Draws] = []
        self.kept: Draws | None = None
        self.diagnostics: SamplerDiagnostics | None = None

    @property
    def _room(self) -> int:
        """Draws that the budget still allows."""
        budget = max(BUDGET // (3 if self.options.latent else 1), 4 * (self.options.draws or 0))
        budget = min(budget, MAX_STORED // (self.options.chains * self.target.size))
        return budget - self.spent if self.options.draws or self.steps < STEP_BUDGET else 0

    def _inside(self, positions: Array) -> Array:
        return self.region.holds(positions.reshape(-1, self.target.size)).reshape(positions.shape[:2])

    def _round(self) -> Draws:
        recent = self.latest.positions
        inside = self._inside(self.latest.positions)
        starts = [chain[own][-1] if own.any() else self.metric.mean for chain, own in zip(recent, inside)]
        # A chain that is far less dense than the best is stuck in a mode without mass, and starts again.
        level = np.array(
            [
                np.median(chain[own]) if own.any() else -np.inf
                for chain, own in zip(self.latest.statistics["lp"], inside)
            ]
        )
        for stuck in np.flatnonzero(level < level.max() - 10 - 2 * np.sqrt(self.target.size)):
            starts[stuck] = starts[level.argmax()]
            inside[stuck] = False
        seen = self.kept.positions if self.kept else recent[inside]
        metric = refined(self.target, self.metric, seen) if seen.size > 10 * self.target.size else self.metric
        run = Run(
            self.target,
            metric,
            lengths(metric, self.options)[2],
            self.count,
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
            usable = diverging.mean() <= MAX_DIVERGING
            can_repeat = smaller_step and self._room >= self.count
            if usable or not can_repeat:
                break
        self.rounds.append(draws)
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
        if length >= 8:
            kept = take(pooled, np.arange(chains * length).reshape(chains, length))
            self.kept = Draws(kept.pop(""), kept)
            self.diagnostics = diagnose(
                _quantities(self.target, self.kept.positions), kept["diverging"], self.used_acceptance
            )

    def finish(self, minor: bool = False) -> None:
        """Extend until the draws are as many as asked for, or have converged, or the budget is spent."""
        while True:
            self.diagnostics = so_far = self.diagnostics and replace(self.diagnostics, minor=minor)
            enough = so_far and (so_far.draws == self.options.draws if self.options.draws else so_far.mixed)
            if enough or self._room <= 0:
                return
            if so_far and not self.options.draws:
                shortfall = np.clip(np.nan_to_num(1.5 * so_far.limits[1] / so_far.ess_bulk - 1), 0.5, 2)
                self.count = min(500 * int(np.ceil(shortfall * so_far.draws / 500)), self._room)
            self.extend()

    @property
    def apart(self) -> bool:
        """Whether the chains seem to be in different modes."""
        return bool(self.diagnostics and self.diagnostics.draws >= 200 and self.diagnostics.r_hat > APART)

    @property
    def best_positions(self) -> Array:
        """The densest draw of each half of each chain."""
        halves = zip(
            *(
                np.array_split(part, 2, axis=1)
                for part in (self.latest.positions, self.latest.statistics["lp"])
            )
        )
        return np.concatenate(
            [positions[np.arange(len(density)), density.argmax(axis=1)] for positions, density in halves]
        )

    def mass(self) -> evidence.LogIntegral:
        if self.kept and evidence.enough_to_bridge(self.target, self.kept.positions):
            return evidence.bridge(self.target, self.region, self.kept.positions, self.runtime.rng)
        return evidence.laplace(self.target, self.metric)


def sample_alone(
    target: Target, mode: Array, options: NUTSOptions, runtime: Runtime
) -> tuple[Array, Params, SamplerDiagnostics]:
    """From one mode, with no search for others: for the latent model, and for very many parameters."""
    metric = Gaussian(mode, laplace_root(target, mode) if target.size <= LARGEST_DENSE else None)
    starts = dispersed(target, metric, options.chains, runtime.rng)
    if options.latent:
        target, metric, starts = _with_latents(target, metric, starts, runtime.rng)
    chains = Chains(
        target, metric, Region(), pilot(target, metric, starts, options, runtime), options, runtime
    )
    chains.finish()
    assert chains.kept and chains.diagnostics
    return *chains.kept, chains.diagnostics
