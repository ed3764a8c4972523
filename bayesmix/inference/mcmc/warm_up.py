"""What comes before NUTS's draws: starts, a pilot run, and the metric that it teaches."""

import numpy as np

from bayesmix._utils.arrays import Array, strided
from bayesmix.errors import FitError
from bayesmix.inference.mcmc.chains import Draws, Run
from bayesmix.inference.options import MIN_CHAIN_DRAWS, MIN_TUNE, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.gaussian import Gaussian, balanced_root
from bayesmix.posterior.relabel import relabel

# The metric is learnt from this many draws, or from ten for each coordinate, at a gradient each.
METRIC_DRAWS = 1000
METRIC_DRAWS_EACH = 10
PRIOR_DRAWS_EACH = 3  # what the present metric counts as, since few draws give too small eigenvalues
KEPT_VARIANCE = 0.1  # the share of its variances that stays, so that a stuck chain cannot make one 0
# A start is drawn back by this factor, so many times, while it is far below a typical draw's log density.
SHRINK = 0.7
MAX_SHRINKS = 30
FAR = 5
# Warm-up steps. A dense metric is known already, and leaves only the step size. A diagonal is learnt.
DENSE_TUNE = 350
DIAGONAL_TUNE = 1000
PILOT_PARTS = 5  # one part of those finds the pilot's step size, two are its draws, and two tune each round
PILOT_ACCEPTANCE = 0.8  # the pilot's draws are not kept, so a few may diverge
# Under a dense metric, a path of over 256 steps is lost in a funnel, and more steps only cost time.
DENSE_DEPTH = 8
DIAGONAL_DEPTH = 10


def refined(target: LogDensity, metric: Gaussian, positions: Array) -> Gaussian:
    """Return the metric that suits draws and their gradients, shrunk towards the present one if few."""
    if metric.root is None:
        return metric
    positions = positions.reshape(-1, target.size)
    positions = strided(positions, max(METRIC_DRAWS, METRIC_DRAWS_EACH * target.size))
    slopes = target(positions)[1]
    usable = np.isfinite(slopes).all(axis=1)  # one that is not would spoil the whole metric
    positions = positions[usable]
    trust = len(positions) / (len(positions) + PRIOR_DRAWS_EACH * target.size)
    of_draws, of_slopes = (
        trust * np.cov(white.T)
        + (1 - trust) * np.diag(KEPT_VARIANCE + (1 - KEPT_VARIANCE) * white.var(axis=0))
        for white in (metric.white(positions), slopes[usable] @ metric.root.T)
    )
    return Gaussian(metric.mean, balanced_root(of_draws, of_slopes) @ metric.root)


def dispersed(target: LogDensity, metric: Gaussian, chains: int, rng: np.random.Generator) -> Array:
    mode = metric.mean
    offsets = rng.normal(size=(chains, target.size))
    offsets = offsets * target.rough_sd(mode) if metric.root is None else offsets @ metric.root
    # Chains start as far apart as the approximation's draws, unless that is far outside the posterior.
    peak = target(mode[None])[0]
    for _ in range(MAX_SHRINKS):
        if not (far := ~(target(mode + offsets)[0] > peak - target.size - FAR)).any():
            break
        offsets[far] *= SHRINK
    return mode + offsets


def lengths(metric: Gaussian, options: NUTSOptions) -> tuple[int, int, int]:
    """Return the pilot's warm-up and draws, and each round's warm-up, in which a diagonal is learnt anew."""
    tune = options.tune or (DIAGONAL_TUNE if metric.root is None else DENSE_TUNE)
    pilot_tune = max(tune // PILOT_PARTS, MIN_TUNE)
    pilot_draws = MIN_CHAIN_DRAWS if metric.root is None else 2 * tune // PILOT_PARTS
    return pilot_tune, pilot_draws, max(tune - pilot_tune - pilot_draws, MIN_TUNE)


def depth(metric: Gaussian) -> int:
    return DIAGONAL_DEPTH if metric.root is None else DENSE_DEPTH


def relabelled(run: Run, starts: Array, runtime: Runtime, description: str) -> Draws:
    """Run the chains under a progress bar, and relabel their draws."""
    with runtime.bar(description, len(starts) * (run.tune + run.draws), " draws") as bar:
        draws = run(starts, runtime.rng, bar.update)
    if not (np.isfinite(draws.positions).all() and np.ptp(draws.positions, axis=1).any()):
        raise FitError("no chain moved from its start")
    positions = relabel(run.target, draws.positions.reshape(-1, run.target.size), run.metric.mean)
    return draws._replace(positions=positions.reshape(draws.positions.shape))


def pilot(
    target: LogDensity, metric: Gaussian, starts: Array, options: NUTSOptions, runtime: Runtime
) -> Draws:
    return relabelled(
        Run(target, metric, *lengths(metric, options)[:2], PILOT_ACCEPTANCE, depth(metric) - 2),
        starts,
        runtime,
        "Warming up",
    )
