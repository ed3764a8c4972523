"""ADVI: the normal law in the sampler's coordinates that maximises the evidence lower bound.

It starts from Laplace's approximation and takes natural-gradient steps. They use only the path
derivative, whose noise vanishes where the posterior is normal, so few draws are needed.
"""

from collections.abc import Callable

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.errors import FitError
from bayesmix.inference.diagnostics import MAX_PARETO_K, VariationalDiagnostics, pareto_k
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.options import ADVIOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.inference.target import Target

PAIRS = 4  # of antithetic draws in a step
FIRST_ROUND = 20  # steps
# rows
MINIBATCH_FROM = 30_000
BATCH_SIZE = 8192
JUDGED = 400  # draws on which Pareto k is first estimated, with an error of about 0.15
EVEN_RATIOS = 1.0  # sd of the log importance ratios, below which the law is within half a nat of the target


def _minibatch_gradient(
    target: Target, mode: Array, size: int, rng: np.random.Generator
) -> Callable[[Array], Array]:
    """An unbiased gradient. A batch only measures the change from the mode, so most noise cancels."""
    rows = target.rows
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


def _step(
    law: Gaussian,
    gradient: Callable[[Array], Array],
    laplace: Array | None,
    rate: float,
    rng: np.random.Generator,
) -> Gaussian:
    """`laplace` is given for a mean-field law, whose own root is too poor a metric to move the mean by."""
    z = rng.normal(size=(PAIRS, len(law.mean)))
    z = np.vstack([z, -z])
    slopes = gradient(law.mean + z @ law.root)
    if not np.isfinite(slopes).all():
        return law._replace(root=0.9 * law.root)
    surprise = slopes @ law.root.T + z
    metric = law.root if laplace is None else laplace
    move = rate * metric @ slopes.mean(axis=0)
    if laplace is None:
        # The stretch is ``left' right``, which is of low rank and so is never written out.
        left = np.vstack([surprise, z]) * rate / (4 * len(z))
        right = np.vstack([z, surprise])
        length = np.sqrt(np.sum((left @ left.T) * (right @ right.T)))
        root = law.root + left.T @ (right @ law.root) / max(1, length / 0.7)
    else:
        root = law.root * np.exp(np.clip(rate * (surprise * z).mean(axis=0) / 2, -0.3, 0.3))
    return Gaussian(law.mean + move @ metric / max(1, np.linalg.norm(move) / 2), root)


def _log_ratios(target: Target, law: Gaussian, draws: Array) -> Array:
    """Return the logs of the draws' importance ratios, those that are finite."""
    logs = target(draws)[0] - law.log_density(draws)
    if np.isfinite(logs).mean() < 0.5:
        raise FitError("most of ADVI's draws have no finite density")
    return logs[np.isfinite(logs)]


def _judged(target: Target, law: Gaussian, draws: Array) -> tuple[float, float]:
    """Estimate the ELBO and Pareto k. A high k of nearly equal ratios may be noise, and gets every draw."""
    logs = _log_ratios(target, law, draws[:JUDGED])
    if pareto_k(logs) > MAX_PARETO_K and logs.std() < EVEN_RATIOS:
        logs = _log_ratios(target, law, draws)
    return float(logs.mean()), pareto_k(logs)


def approximate(
    target: Target, start: Gaussian, options: ADVIOptions, runtime: Runtime
) -> tuple[Gaussian, Array, VariationalDiagnostics]:
    """From Laplace's approximation: the law, draws from it, and its diagnostics."""
    rng = runtime.rng
    n = len(target.rows)
    mode, laplace = start
    size = options.batch_size or (BATCH_SIZE if n > MINIBATCH_FROM else n)
    gradient = (
        _minibatch_gradient(target, mode, size, rng) if size < n else lambda positions: target(positions)[1]
    )
    root = np.diag(1 / np.linalg.norm(np.linalg.inv(laplace), axis=1)) if options.mean_field else laplace
    law = average = Gaussian(mode, root)
    rate = min(0.4, 3 * PAIRS / target.size)  # from about 8 PAIRS/size, noise in the root feeds on itself
    length = max(FIRST_ROUND, int(2 / rate))
    steps = 0
    change = np.inf

    with runtime.bar("ADVI", None, " steps") as bar:
        while change > options.tol and steps < options.max_iter:
            length = min(length, options.max_iter - steps)
            total = Gaussian(0 * mode, 0 * root)
            for _ in range(length):
                law = _step(law, gradient, laplace if options.mean_field else None, rate, rng)
                total = Gaussian(total.mean + law.mean, total.root + law.root)
                bar.update()
            previous = average
            average = Gaussian(total.mean / length, total.root / length)
            last_change = change
            change = average.divergence(previous) if length >= FIRST_ROUND else np.inf
            steps += length
            if change > 0.5 * last_change:  # noise, not progress
                rate = 0.6 * rate
                length = 2 * length

    draws = average.draw(options.draws, rng)
    converged = bool(change <= options.tol)
    return average, draws, VariationalDiagnostics(converged, steps, *_judged(target, average, draws))
