"""NUTS from a mode: a pilot run learns the metric, then rounds of draws go on until they converge."""

from dataclasses import replace

import numpy as np

from bayesmix.arrays import Array, Params, concatenate
from bayesmix.errors import FitError
from bayesmix.inference.chains import Draws, Metric, Run
from bayesmix.inference.diagnostics import LEAST_ESS, MOST_DIVERGING, SamplerDiagnostics, diagnose
from bayesmix.inference.latents import latent_starts
from bayesmix.inference.mode import laplace_root, rough_sd
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.relabel import relabel
from bayesmix.inference.runtime import Runtime
from bayesmix.inference.target import Target

BUDGET = 12_000  # draws in each chain, those thrown away included
ACCEPTANCE = (0.9, 0.97, 0.99, 0.998)  # each is tried if the one before diverged
LARGEST_DENSE = 1000  # coordinates; above it the metric is diagonal
LARGE_TABLE = 2000  # rows, from which posteriors are near normal and half the draws usually do


def _refined(metric: Metric, positions: Array) -> Metric:
    """The draws' covariance, shrunk towards the present metric as far as their number requires."""
    if metric.root is None:
        return metric
    white = metric.white(positions.reshape(-1, positions.shape[-1]))
    count, size = white.shape
    trust = count / (count + 3 * size)
    covariance = trust * np.cov(white.T) + (1 - trust) * np.diag(0.1 + 0.9 * white.var(axis=0))
    return Metric(metric.centre, np.linalg.cholesky(covariance).T @ metric.root)


def dispersed(target: Target, mode: Array, chains: int, rng: np.random.Generator) -> tuple[Metric, Array]:
    metric = Metric(mode, laplace_root(target, mode) if target.size <= LARGEST_DENSE else None)
    offsets = rng.normal(size=(chains, target.size))
    offsets = offsets * rough_sd(target, mode) if metric.root is None else offsets @ metric.root
    # Chains start as far apart as the approximation's draws, unless that is far outside the posterior.
    peak = target(mode[None])[0]
    for _ in range(30):
        offsets[~(target(mode + offsets)[0] > peak - target.size - 5)] *= 0.7
    return metric, mode + offsets


def with_latents(
    target: Target, metric: Metric, starts: Array, rng: np.random.Generator
) -> tuple[Target, Metric, Array]:
    """The same for the latent model: each start gets exact draws of W and U."""
    joint, points = Target(replace(target.problem, latent=True)), np.vstack([metric.centre, starts])
    points = joint.position(target.values(points) | latent_starts(target.problem, target.params(points), rng))
    return joint, Metric(points[0], None), points[1:]


def _quantities(target: Target, positions: Array) -> Params:
    positions = positions.reshape(-1, target.size)
    params, (rows, columns) = target.params(positions), np.tril_indices(target.problem.table.p)
    values = {
        name: value
        for name, value in target.values(positions).items()
        if name not in target.problem.family.latent_dims
    }
    return values | params | {"scale": params["scale"][..., rows, columns]}


def _joined(first: Draws | None, second: Draws) -> Draws:
    if first is None:
        return second
    positions = np.concatenate([first.positions, second.positions], axis=1)
    return Draws(positions, concatenate([first.statistics, second.statistics], axis=1))


def sample(
    target: Target, metric: Metric, starts: Array, options: NUTSOptions, runtime: Runtime
) -> tuple[Draws, SamplerDiagnostics]:
    """Relabelled draws, in the order of the components at the metric's centre."""
    acceptance = list(ACCEPTANCE) if options.target_accept is None else [options.target_accept]
    # A diagonal metric is nutpie's own to learn, anew in each round, so it needs a longer warm-up.
    tune, budget = (
        options.tune or (350 if metric.root is not None else 1000),
        BUDGET // (3 if options.latent else 1),
    )
    pilot_tune, pilot_draws = tune * 2 // 10, tune * 4 // 10 if metric.root is not None else 1
    mode = metric.centre
    count = options.draws or (1000 if target.problem.table.n < LARGE_TABLE else 500)

    with runtime.bar("Sampling", options.chains * (tune + count), " draws") as bar:

        def advance(run: Run, starts: Array) -> Draws:
            draws = run(starts, runtime.rng, runtime.cores)
            if not (
                (np.isfinite(draws.positions).all() and np.ptp(draws.positions, axis=1).any())
                or run.draws == 1
            ):
                raise FitError("no chain moved from its start")
            positions = relabel(target, draws.positions.reshape(-1, target.size), mode)
            return draws._replace(positions=positions.reshape(draws.positions.shape))

        run = Run(target, metric, pilot_tune, pilot_draws, 0.8, bar.update)
        latest, kept, spent = advance(run, starts), None, 0
        run = replace(run, tune=tune - pilot_tune - pilot_draws)
        while True:
            learnt = _refined(metric, (kept or latest).positions)
            run = replace(run, metric=learnt, draws=count, target_accept=acceptance[0])
            latest, spent = advance(run, latest.positions[:, -1]), spent + count
            diverging = latest.statistics["diverging"]
            smaller_step = diverging.any() and len(acceptance) > 1
            acceptance = acceptance[1:] if smaller_step else acceptance
            if not (
                smaller_step
                and diverging.mean() > MOST_DIVERGING
                and (options.draws or spent + count <= budget)
            ):
                kept = _joined(kept, latest)
                diagnostics = diagnose(
                    _quantities(target, kept.positions), kept.statistics["diverging"], run.target_accept
                )
                if diagnostics.mixed or options.draws or spent >= budget:
                    return kept, diagnostics
                shortfall = np.nan_to_num(1.5 * LEAST_ESS / diagnostics.ess_bulk - 1)
                count = min(
                    500 * int(np.ceil(np.clip(shortfall, 0.5, 2) * diagnostics.draws / 500)), budget - spent
                )
            bar.total += options.chains * (run.tune + count)
