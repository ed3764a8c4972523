"""NUTS on a large table: the chains move on a cheap surrogate, and each draw is then weighed on all the rows.

The surrogate sweeps a weighted sample of the rows, and adds the quadratic that makes up the rest at the peak.
A row is the likelier to be in the sample the further its log density is from a quadratic. Resampling by the
exact ratios leaves draws from the exact posterior, at one whole sweep each, where NUTS would make a dozen.

References
----------
Quiroz, Kohn, Villani and Tran (2019), Speeding up MCMC by efficient data subsampling, JASA 114.
Vihola, Helske and Franks (2020), Importance sampling type estimators based on approximate marginal
MCMC, Scandinavian Journal of Statistics 47.
"""

import copy
from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, take
from bayesmix.data.rows import Rows
from bayesmix.inference.mcmc.chains import Draws
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.runtime import Runtime
from bayesmix.kernels.log_density import plus_quadratic
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.gaussian import Gaussian

MIN_WORK = 5e6  # operations in a sweep, below which plain NUTS takes seconds
MIN_ROWS = 2000  # fewer seldom have a posterior near enough to normal
DIRECTIONS = 12  # along which each row's log density is compared with a quadratic
STRIDES = np.array([-1.4, -0.7, 0.7, 1.4])  # in posterior sds
EVEN_SHARE = (
    0.3  # of the rows' mean remainder, which each is granted, since a few directions may miss its own
)
VARIANCE = 0.1  # that the log ratios should have, at which resampling loses about a tenth of the draws
MIN_SAMPLE = 1000  # rows, which cost little beside the sampler's own work
MAX_SHARE = 0.4  # of the work, past which a surrogate saves too little
CURVATURE_STEP = 0.3  # in posterior sds
MAX_THINNING = 3  # of the cheap draws, so that those that are weighed are nearly independent
STEPS = 7  # in a typical draw
PIECE = 32  # draws between two looks for an interrupt
MAX_RATIO_SD = 1.0  # of the log ratios, past which resampling would lose most of the draws


class Unfaithful(Exception):
    """The surrogate is too far from the posterior."""


def _remainders(target: MixtureDensity, law: Gaussian, rng: np.random.Generator) -> Array:
    """Estimate how far each row's log density is from a quadratic, at a typical draw."""
    problem = target.problem
    rows = problem.table.fitted
    (at_peak,) = problem.likelihood.pointwise(rows, target.params(law.mean[None]))
    unit = STRIDES[2]
    squares = np.zeros(len(rows))
    for direction in law.draw(DIRECTIONS, rng) - law.mean:
        params = target.params(law.mean + STRIDES[:, None] * direction)
        far_back, back, ahead, far_ahead = problem.likelihood.pointwise(rows, params) - at_peak
        cubic = (far_ahead - far_back - 2 * (ahead - back)) / (12 * unit**3)
        quartic = (far_ahead + far_back - 4 * (ahead + back)) / (24 * unit**4)
        squares += cubic**2 + quartic**2
    return np.sqrt(squares / DIRECTIONS) * rows.frequency


def _chances(remainders: Array) -> Array:
    """Return each row's chance, for the smallest sample that estimates their sum to `VARIANCE`."""
    sizes = remainders + EVEN_SHARE * np.median(remainders) + 1e-300
    chances = sizes / sizes.sum()
    while (chances < 1).any() and (
        chances.sum() < MIN_SAMPLE or remainders**2 @ (1 / chances - 1) > VARIANCE
    ):
        chances = np.minimum(1.2 * chances, 1)
    return chances


class Exact:
    """The `density` that the chains move on, where that is the posterior itself."""

    thinning = 1
    first_acceptance: tuple[float, ...] = ()  # to try before the usual ones

    def __init__(self, density: LogDensity) -> None:
        self.density = density

    def corrected(self, draws: Draws, runtime: Runtime) -> Draws:
        return draws


class Surrogate(Exact):
    """A cheap `density`, and the way from its draws to the exact posterior's."""

    first_acceptance = (0.75,)  # since a surrogate is faithful only to a nearly normal posterior

    def __init__(self, target: MixtureDensity, law: Gaussian, sample: Rows) -> None:
        self.target = target
        part = target.on_rows(sample)
        self.thinning = int(np.clip(target.work / (STEPS * part.work), 1, MAX_THINNING))
        steps = CURVATURE_STEP * law.root
        positions = np.vstack([law.mean + steps, law.mean - steps, law.mean])
        slopes = target(positions)[1] - part(positions)[1]
        ahead, back = np.split(slopes[:-1], 2)
        curvature = np.linalg.solve(2 * steps, ahead - back)
        quadratic = np.ascontiguousarray(law.mean), slopes[-1].copy(), (curvature + curvature.T) / 2
        self._kept_alive = part, quadratic
        addresses = part.address, part.table.ctypes.data, part.size, *(each.ctypes.data for each in quadratic)
        self.density = copy.copy(part)
        self.density.address = plus_quadratic.address
        self.density.table = np.array(addresses, dtype=np.intp)

    def corrected(self, draws: Draws, runtime: Runtime) -> Draws:
        """Resample each chain systematically, which keeps its order, so that its diagnostics still hold."""
        diverging = draws.statistics["diverging"]
        thinned = slice(None), slice(None, None, self.thinning)
        draws = Draws(draws.positions[thinned], take(draws.statistics, thinned))
        chains, length, size = draws.positions.shape
        pieces = []
        with runtime.bar("Weighing on all rows", chains * length, " draws") as bar:
            for piece in np.array_split(draws.positions.reshape(-1, size), -(-chains * length // PIECE)):
                pieces.append(self.target(piece)[0])
                bar.update(len(piece))
        exact = np.concatenate(pieces).reshape(chains, length)
        log_ratios = exact - draws.statistics["lp"]
        if not log_ratios.std() < MAX_RATIO_SD:
            raise Unfaithful
        totals = np.exp(log_ratios - log_ratios.max()).cumsum(axis=1)
        levels = (np.arange(length) + runtime.rng.random((chains, 1))) / length * totals[:, -1:]
        chosen = np.arange(chains)[:, None], np.array(list(map(np.searchsorted, totals, levels)))
        statistics = draws.statistics | {"lp": exact, "energy": draws.statistics["energy"] - log_ratios}
        every_divergence = {"diverging": diverging.reshape(chains, length, -1).any(axis=2)}
        return Draws(draws.positions[chosen], take(statistics, chosen) | every_divergence)


@np.errstate(all="ignore")
def surrogate_of(target: LogDensity, law: Gaussian, rng: np.random.Generator) -> Surrogate | None:
    """Return a surrogate about Laplace's approximation, if one saves time."""
    if not (isinstance(target, MixtureDensity) and target.work > MIN_WORK and target.n_rows > MIN_ROWS):
        return None
    remainders = _remainders(target, law, rng)
    if not np.isfinite(remainders).all():
        return None
    chances = _chances(remainders)
    chosen = rng.random(len(chances)) < chances
    rows = target.problem.table.fitted
    sample = replace(rows[chosen], weight=(rows.frequency / chances)[chosen])
    work = target.problem.likelihood.work(sample, target.problem.n_components)
    return Surrogate(target, law, sample) if work < MAX_SHARE * target.work else None
