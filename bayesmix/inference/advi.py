"""ADVI: the normal law in the sampler's coordinates that maximises the evidence lower bound.

It starts from Laplace's approximation and takes natural-gradient steps. They use only the path
derivative, whose noise vanishes where the posterior is normal, so few draws are needed. The step rule is the
package's own, and not that of PyMC's ADVI.

References
----------
Kucukelbir et al. (2017), Automatic differentiation variational inference, JMLR 18.
Roeder, Wu and Duvenaud (2017), Sticking the landing, NeurIPS 30.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmix._backend.arviz import pareto_k
from bayesmix._utils.arrays import Array
from bayesmix._utils.progress import doing
from bayesmix.errors import FitError
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.modes.peaks import Peak
from bayesmix.inference.modes.search import MAX_BASINS, find_basins, weighed
from bayesmix.inference.options import ADVIOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.posterior import evidence
from bayesmix.posterior.diagnostics import MAX_PARETO_K, VariationalDiagnostics
from bayesmix.posterior.gaussian import Gaussian
from bayesmix.posterior.modes import Mode
from bayesmix.posterior.regions import Basin, Region

type Gradient = Callable[[Array], Array]

MAX_FULL_RANK = 1000  # coordinates, past which correlations take thousands of steps to learn
PAIRS = 4  # of antithetic draws in a step
FIRST_ROUND = 20  # steps, whose average is steady enough to compare with the next round's
MAX_RATE = 0.4  # of a natural-gradient step, which at 1 would be Newton's
STABLE_RATE = 3  # times PAIRS/size; from about 8, noise in the root feeds on itself
# One wild gradient must not throw the law far. These bound a step, in units of the law's own spread.
MAX_MOVE = 2
MAX_STRETCH = 0.7
MAX_LOG_STRETCH = 0.3  # of each sd of a mean-field law
SHRINK = 0.9  # of a law that reaches where the density is not finite
# A round whose change is over this share of the last one's is noise, so the rate falls by DECAY.
STALLED = 0.5
DECAY = 0.6
RUNAWAY = 1.0  # a change that grows past this shows that noise feeds on itself
OTHER_BASIN = 2  # squared distance for each coordinate; a law's own draws are at about 1
WEIGHING_DRAWS = 1000  # for each mode's integral, which then gives its share to a few percent
# From this many rows, a batch saves more than its noise costs.
MINIBATCH_FROM = 30_000
BATCH_SIZE = 8192
JUDGED = 100, 400  # the least and the most draws for a first Pareto k, whose error is about 0.25 and 0.15
FIRST_JUDGING_WORK = 2e10  # operations, which take a few seconds
JUDGING_WORK = 2e11  # those that all the draws may take
EVEN_RATIOS = 1.0  # sd of the log importance ratios, below which the law is within half a nat of the target


def _minibatch_gradient(target: MixtureDensity, mode: Array, size: int, rng: np.random.Generator) -> Gradient:
    """Return an unbiased gradient. A batch only measures the change from the mode, so most noise cancels."""
    rows = target.rows
    if size >= len(rows):
        return lambda positions: target(positions)[1]
    prior = target.prior
    at_mode = target(mode[None])[1]
    batches = rows.minibatches(size, rng)

    def gradient(positions: Array) -> Array:
        points = np.vstack([positions, mode])
        of_prior = prior(points)[1]
        of_batch = target.on_rows(next(batches))(points)[1]
        estimate = of_prior + (of_batch - of_prior) * len(rows) / size
        return estimate[:-1] - estimate[-1] + at_mode

    return gradient


class Diagonal(NamedTuple):
    """A normal law whose coordinates are independent. Its `root` holds their sds."""

    mean: Array
    root: Array

    def divergence(self, other: Diagonal) -> float:
        """Do as `Gaussian.divergence` does."""
        pairs = (self, other), (other, self)
        total = sum(((one.root**2 + (one.mean - two.mean) ** 2) / two.root**2).mean() for one, two in pairs)
        return float(total / 2 - 1)


def _antithetic(size: int, rng: np.random.Generator) -> Array:
    z = rng.normal(size=(PAIRS, size))
    return np.vstack([z, -z])


def _bounded(move: Array) -> Array:
    return move / max(1, np.linalg.norm(move) / MAX_MOVE)


def _full_step(law: Gaussian, rate: float, gradient: Gradient, rng: np.random.Generator) -> Gaussian:
    z = _antithetic(len(law.mean), rng)
    slopes = gradient(law.positions(z))
    if not np.isfinite(slopes).all():
        return law._replace(root=SHRINK * law.root)
    surprise = slopes @ law.root.T + z
    # The stretch is ``left' right``, which is of low rank and so is never written out.
    left = np.vstack([surprise, z]) * rate / (4 * len(z))
    right = np.vstack([z, surprise])
    length = np.sqrt(np.sum((left @ left.T) * (right @ right.T)))
    root = law.root + left.T @ (right @ law.root) / max(1, length / MAX_STRETCH)
    return Gaussian(law.positions(_bounded(rate * law.root @ slopes.mean(axis=0))), root)


def _diagonal_step(
    law: Diagonal, rate: float, gradient: Gradient, rng: np.random.Generator, metric: Array | None = None
) -> Diagonal:
    """Where the coordinates are correlated, the law's own sds are too poor a `metric` to move the mean by."""
    z = _antithetic(len(law.mean), rng)
    slopes = gradient(law.mean + z * law.root)
    if not np.isfinite(slopes).all():
        return law._replace(root=SHRINK * law.root)
    stretch = rate * ((slopes * law.root + z) * z).mean(axis=0) / 2
    pull = rate * slopes.mean(axis=0)
    move = _bounded(law.root * pull) * law.root if metric is None else _bounded(metric @ pull) @ metric
    return Diagonal(law.mean + move, law.root * np.exp(np.clip(stretch, -MAX_LOG_STRETCH, MAX_LOG_STRETCH)))


def _settled[L: (Gaussian, Diagonal)](
    law: L, step: Callable[[L, float], L], rate: float, options: ADVIOptions, runtime: Runtime
) -> tuple[L, int, bool]:
    """Take rounds of steps until their averages agree. Return the last, the steps, and whether they did."""
    kind = type(law)
    average = law
    length = max(FIRST_ROUND, int(2 / rate))
    steps = 0
    change = np.inf
    with runtime.bar("ADVI", None, " steps") as bar:
        while change > options.tol and steps < options.max_iter:
            length = min(length, options.max_iter - steps)
            total = kind(0 * law.mean, 0 * law.root)
            for _ in range(length):
                law = step(law, rate)
                total = kind(total.mean + law.mean, total.root + law.root)
                bar.update()
            previous = average
            average = kind(total.mean / length, total.root / length)
            last_change = change
            change = average.divergence(previous) if length >= FIRST_ROUND else np.inf
            steps += length
            if change > max(last_change, RUNAWAY):
                break
            if change > STALLED * last_change:
                rate = DECAY * rate
                length = 2 * length
    return average, steps, bool(change <= options.tol)


def _improved(
    start: Gaussian, gradient: Gradient, options: ADVIOptions, runtime: Runtime
) -> tuple[Gaussian, int, bool]:
    """Do as `_settled` does from Laplace's law.

    Where correlations are too many or too noisy to learn, it keeps the axes and learns only their sds.
    """
    mode, axes = start
    size = len(mode)
    rate = min(MAX_RATE, STABLE_RATE * PAIRS / size)
    if options.mean_field:
        step = partial(_diagonal_step, gradient=gradient, rng=runtime.rng, metric=axes)
        law = Diagonal(mode, 1 / np.linalg.norm(np.linalg.inv(axes), axis=1))
        law, steps, converged = _settled(law, step, rate, options, runtime)
        return Gaussian(law.mean, np.diag(law.root)), steps, converged
    if size <= MAX_FULL_RANK:
        full_step = partial(_full_step, gradient=gradient, rng=runtime.rng)
        full, steps, converged = _settled(start, full_step, rate, options, runtime)
        if converged or steps == options.max_iter:
            return full, steps, converged
    step = partial(_diagonal_step, gradient=lambda z: gradient(start.positions(z)) @ axes.T, rng=runtime.rng)
    law, steps, converged = _settled(
        Diagonal(np.zeros(size), np.ones(size)), step, MAX_RATE, options, runtime
    )
    return Gaussian(start.positions(law.mean), law.root[:, None] * axes), steps, converged


def _log_ratios(target: MixtureDensity, law: Gaussian, draws: Array) -> Array:
    """Return the logs of the draws' importance ratios, those that are finite."""
    logs = target(draws)[0] - law.log_density(draws)
    if np.isfinite(logs).mean() < 0.5:
        raise FitError("most of ADVI's draws have no finite density")
    return logs[np.isfinite(logs)]


@doing("Checking the approximation")
def _judged(target: MixtureDensity, law: Gaussian, draws: Array) -> tuple[float, float]:
    """Estimate the ELBO and Pareto k. A k that belies the ratios' spread may be noise, so it gets more."""
    count = int(np.clip(FIRST_JUDGING_WORK / target.work, *JUDGED))
    logs = _log_ratios(target, law, draws[:count])
    more = draws[count : int(JUDGING_WORK / target.work)]
    if len(more) >= count and (pareto_k(logs) > MAX_PARETO_K) == (logs.std() < EVEN_RATIOS):
        logs = np.append(logs, _log_ratios(target, law, more))
    return float(logs.mean()), pareto_k(logs)


def approximate(
    target: MixtureDensity, start: Gaussian, options: ADVIOptions, runtime: Runtime
) -> tuple[Gaussian, Array, VariationalDiagnostics]:
    """Improve on Laplace's approximation, and return the law, draws from it and its diagnostics."""
    n = len(target.rows)
    size = options.batch_size or (BATCH_SIZE if n > MINIBATCH_FROM else n)
    gradient = _minibatch_gradient(target, start.mean, size, runtime.rng)
    law, steps, converged = _improved(start, gradient, options, runtime)
    draws = law.draw(options.draws, runtime.rng)
    return law, draws, VariationalDiagnostics(converged, steps, *_judged(target, law, draws))


def approximate_modes(
    target: MixtureDensity, peaks: list[Peak], options: ADVIOptions, runtime: Runtime
) -> list[Mode]:
    """Approximate the posterior near each peak that an earlier approximation does not cover."""
    basins: list[Basin] = []
    modes = []
    for start in find_basins(target, peaks)[:MAX_BASINS]:
        if all(basin.distance(start.law.mean[None])[0] > OTHER_BASIN * target.size for basin in basins):
            law, draws, diagnostics = approximate(target, start.law, options, runtime)
            if all(basin.distance(law.mean[None])[0] > OTHER_BASIN * target.size for basin in basins):
                basins.append(Basin.of(target, law))
                modes.append(Mode(draws[None], {}, diagnostics))
    if len(modes) > 1:
        regions = (Region(tuple(basins), (own,)) for own in range(len(basins)))
        modes = [
            mode._replace(
                mass=evidence.importance(target, region, mode.positions[0], WEIGHING_DRAWS, runtime.rng)
            )
            for mode, region in zip(modes, regions)
        ]
    return weighed(target, modes)
