"""What comes before NUTS's draws: starts, a pilot run, and the metric that it teaches."""

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.errors import FitError
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.mcmc.chains import Draws, Run
from bayesmix.inference.modes.peaks import rough_sd
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.relabel import relabel
from bayesmix.inference.runtime import Runtime
from bayesmix.inference.target import Target


def refined(target: Target, metric: Gaussian, positions: Array) -> Gaussian:
    """The geometric mean of the draws' covariance and the inverse of their gradients'.

    Both are the same for a normal law; where the width varies, the second minds the narrow parts.
    Each is shrunk towards the present metric as far as the number of draws requires.
    """
    if metric.root is None:
        return metric
    positions = positions.reshape(-1, target.size)
    positions = positions[:: len(positions) // max(1000, 10 * target.size) + 1]
    trust = len(positions) / (len(positions) + 3 * target.size)
    of_draws, of_slopes = (
        trust * np.cov(white.T) + (1 - trust) * np.diag(0.1 + 0.9 * white.var(axis=0))
        for white in (metric.white(positions), target(positions)[1] @ metric.root.T)
    )
    factor = np.linalg.cholesky(of_draws)
    sizes, directions = np.linalg.eigh(factor.T @ of_slopes @ factor)
    return Gaussian(metric.mean, (factor @ directions * sizes**-0.25).T @ metric.root)


def dispersed(target: Target, metric: Gaussian, chains: int, rng: np.random.Generator) -> Array:
    mode = metric.mean
    offsets = rng.normal(size=(chains, target.size))
    offsets = offsets * rough_sd(target, mode) if metric.root is None else offsets @ metric.root
    # Chains start as far apart as the approximation's draws, unless that is far outside the posterior.
    peak = target(mode[None])[0]
    for _ in range(30):
        if not (far := ~(target(mode + offsets)[0] > peak - target.size - 5)).any():
            break
        offsets[far] *= 0.7
    return mode + offsets


def lengths(metric: Gaussian, options: NUTSOptions) -> tuple[int, int, int]:
    """The pilot's warm-up and draws, and each round's warm-up. A diagonal metric is learnt anew in each."""
    tune = options.tune or (1000 if metric.root is None else 350)
    pilot_tune = max(tune // 5, 20)
    pilot_draws = 8 if metric.root is None else 2 * tune // 5
    return pilot_tune, pilot_draws, max(tune - pilot_tune - pilot_draws, 20)


def depth(metric: Gaussian) -> int:
    """Under a dense metric, a path of over 256 steps is lost in a funnel, and more steps only cost time."""
    return 10 if metric.root is None else 8


def relabelled(run: Run, starts: Array, runtime: Runtime, description: str) -> Draws:
    """Relabelled draws."""
    with runtime.bar(description, len(starts) * (run.tune + run.draws), " draws") as bar:
        draws = run(starts, runtime.rng, bar.update)
    if not (np.isfinite(draws.positions).all() and np.ptp(draws.positions, axis=1).any()):
        raise FitError("no chain moved from its start")
    positions = relabel(run.target, draws.positions.reshape(-1, run.target.size), run.metric.mean)
    return draws._replace(positions=positions.reshape(draws.positions.shape))


def pilot(target: Target, metric: Gaussian, starts: Array, options: NUTSOptions, runtime: Runtime) -> Draws:
    return relabelled(
        Run(target, metric, *lengths(metric, options)[:2], 0.8, depth(metric) - 2),
        starts,
        runtime,
        "Warming up",
    )
