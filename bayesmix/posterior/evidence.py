"""The integral of the posterior density over a region.

It is K! times the integral over one labelling, whether or not the chains switched labels and whether
components are distinct, overlapping or empty. Draws are moved to that labelling, and proposals outside
it count as zero. No permutations are enumerated.
The orders of a structure's axes are treated in the same way.

References
----------
Meng and Wong (1996), Simulating ratios of normalizing constants via a simple identity, Statistica Sinica 6.
Frühwirth-Schnatter (2004), Estimating marginal likelihoods for mixture and Markov switching models using
bridge sampling techniques, Econometrics Journal 7.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesmix._backend.arviz import effective_size, pareto_k
from bayesmix._utils.arrays import Array, log_sum_exp
from bayesmix._utils.progress import doing
from bayesmix.errors import FitError
from bayesmix.posterior.annealing import works
from bayesmix.posterior.density import LogDensity
from bayesmix.posterior.diagnostics import MAX_PARETO_K
from bayesmix.posterior.gaussian import LARGEST_MATCHED, Gaussian
from bayesmix.posterior.regions import Labelling, Region

MIN_DRAWS = 200  # half of which must fix a normal law; one with correlations needs a draw for each coordinate
MIN_OVERLAP = 20  # effective draws on each side of the bridge, below which its error is a guess
# A bridge whose error is above ROUGH is made again along so many annealed paths each way, if they take no
# more than PATHS_WORK operations.
ROUGH = 0.7
PATHS = 24
STEPS = 100
MIN_PATH_OVERLAP = 6
PATHS_WORK = 3e10
# In logs, above what the proposals show: where they miss the draws, those can be far too high.
MAX_LEAP = 10.0
MIN_INSIDE = 50  # importance draws inside the region, below which their mean is a guess
IMPORTANCE_DRAWS = 4000  # for an error of a few hundredths
FINE = 0.05  # a larger error comes of a few heavy draws, and is worth this many if they are cheap
FURTHER_DRAWS = 40_000
# Proposals are independent, so up to three times as many as draws are made if an evaluation is cheap.
CHEAP_WORK = 300_000
MAX_PROPOSALS_EACH = 3
LABELLING_PASSES = 3  # each sharpens the rule that the next one labels by
MAX_ITERATIONS = 1000  # of the bridge's fixed point, which takes ten or so
TOLERANCE = 1e-8
HALVES_CORRELATION = 0.5  # of the errors of two bridges that share their draws, taken as midway
NEGLIGIBLE_SHARE = 0.02  # of a region, whose error then cannot move the total by its own error


class LogIntegral(NamedTuple):
    log: float
    error: float
    reliable: bool


def _log_ratios(
    target: LogDensity, law: Gaussian, labelling: Labelling, region: Region, proposals: Array
) -> Array:
    ratios = np.full(len(proposals), -np.inf)
    inside = labelling.holds(proposals) & region.holds(proposals)
    ratios[inside] = target(proposals[inside])[0] - law.log_density(proposals[inside])
    return np.nan_to_num(ratios, nan=-np.inf, neginf=-np.inf)


def _proposal_count(target: LogDensity, draws: int) -> int:
    return int(draws * np.clip(CHEAP_WORK / target.work, 1, MAX_PROPOSALS_EACH))


def _solved(at_proposals: Array, at_draws: Array, least_overlap: float) -> LogIntegral:
    """Solve the bridge's equation, from log ratios at proposals and at draws (chains, draws)."""
    log_odds = np.log(min(float(effective_size(at_draws, "mean")), at_draws.size) / len(at_proposals))
    estimate = float(np.median(at_draws))
    if not np.isfinite(at_proposals).any():
        return LogIntegral(estimate, math.inf, False)
    if (gap := at_draws.min() - at_proposals.max()) > 0:  # the answer may be anywhere between the two
        return LogIntegral(float(at_proposals.max() + min(gap / 2, MAX_LEAP)), float(1 + gap / 2), False)
    for _ in range(MAX_ITERATIONS):
        of_proposals = np.exp(-np.logaddexp(log_odds, estimate - at_proposals))
        of_draws = np.exp(-np.logaddexp(log_odds + at_draws - estimate, 0))
        if not of_proposals.any():
            return LogIntegral(estimate, math.inf, False)
        estimate += (step := float(np.log(of_proposals.mean() / of_draws.mean())))
        if abs(step) < TOLERANCE:
            break
    sides = (of_proposals, len(of_proposals)), (of_draws, float(effective_size(of_draws, "mean")))
    variance = sum(terms.var() / terms.mean() ** 2 / size for terms, size in sides)
    overlap = min(terms.sum() ** 2 / (terms**2).sum() for terms, _ in sides)
    return LogIntegral(estimate, math.sqrt(variance), bool(overlap >= least_overlap))


class _Half:
    """A bridge from a normal law that is fitted to some draws, to the other draws (chains, draws, size)."""

    def __init__(self, target: LogDensity, region: Region, fitting: Array, chains: Array) -> None:
        self.target = target
        self.region = region
        for _ in range(LABELLING_PASSES):
            self.labelling = Labelling.like(target, fitting)
            fitting = self.labelling.applied(fitting)
        gradients = np.nan_to_num(target(fitting)[1], posinf=0, neginf=0)
        if not (np.ptp(fitting, axis=0).all() and np.ptp(gradients, axis=0).all()):
            raise FitError("The evidence needs draws that vary in every parameter. Fit with more.")
        self.law = Gaussian.matched(fitting, gradients)
        self.draws = self.labelling.applied(chains.reshape(-1, target.size))
        self.chains = len(chains)

    def _holds(self, positions: Array) -> Array:
        return self.labelling.holds(positions) & self.region.holds(positions)

    def direct(self, rng: np.random.Generator) -> LogIntegral:
        at_draws = self.target(self.draws)[0] - self.law.log_density(self.draws)
        proposals = self.law.draw(_proposal_count(self.target, len(self.draws)), rng)
        at_proposals = _log_ratios(self.target, self.law, self.labelling, self.region, proposals)
        return _solved(at_proposals, at_draws.reshape(self.chains, -1), MIN_OVERLAP)

    def annealed(self, rng: np.random.Generator) -> LogIntegral:
        proposals = self.law.draw(PATHS, rng)
        inside = self._holds(proposals)
        draws = self.draws[np.linspace(0, len(self.draws) - 1, PATHS).astype(int)]
        at_proposals = np.full(PATHS, -np.inf)
        at_proposals[inside], at_draws = works(
            self.target, self.law, self._holds, proposals[inside], draws, STEPS, rng
        )
        return _solved(at_proposals, at_draws[None], MIN_PATH_OVERLAP)


def _joined(one: LogIntegral, two: LogIntegral) -> LogIntegral:
    """The halves share their draws, so their errors are not independent; nor may they disagree unnoticed."""
    error = (one.error + two.error) / 2 * math.sqrt((1 + HALVES_CORRELATION) / 2)
    return LogIntegral(
        (one.log + two.log) / 2, max(error, abs(one.log - two.log) / 2), one.reliable and two.reliable
    )


def draws_needed(size: int) -> int:
    """Count the draws that bridge sampling needs in so many coordinates."""
    return max(MIN_DRAWS, size) if size <= LARGEST_MATCHED else MIN_DRAWS


def enough_to_bridge(target: LogDensity, chains: Array) -> bool:
    return chains.shape[0] * chains.shape[1] >= draws_needed(target.size)


@np.errstate(all="ignore")
@doing("Finding the evidence")
def bridge(target: LogDensity, region: Region, chains: Array, rng: np.random.Generator) -> LogIntegral:
    """Integrate from draws (chains, draws, size) in the region. Each half fits the proposal for the other."""
    if not enough_to_bridge(target, chains):
        needed = draws_needed(target.size)
        raise FitError(f"The evidence of this model needs at least {needed} draws. Fit it with more.")
    parts = np.array_split(chains, 2, axis=1)
    halves = [_Half(target, region, parts[1 - side].reshape(-1, target.size), parts[side]) for side in (0, 1)]
    found = _joined(*(half.direct(rng) for half in halves))
    if found.error > ROUGH and 4 * PATHS * STEPS * target.work < PATHS_WORK:
        by_paths = _joined(*(half.annealed(rng) for half in halves))
        found = by_paths if by_paths.error < found.error or not found.reliable else found
    return found._replace(log=found.log + target.symmetry.log_copies)


@np.errstate(all="ignore")
def importance(
    target: LogDensity, region: Region, draws: Array, count: int, rng: np.random.Generator
) -> LogIntegral:
    """Integrate from draws of a normal approximation, whose tails are widened to those of a t law."""
    normal = Gaussian.fitted(draws)
    labelling = Labelling.like(target, draws)
    size = target.size
    order = 2.0 * size + 5  # the radius then varies about as much again as the normal's does
    proposals = normal.mean + (normal.draw(count, rng) - normal.mean) * np.sqrt(
        order / rng.chisquare(order, (count, 1))
    )
    distance = normal.distance(proposals)
    shape = (order + size) / 2
    at_mean = math.lgamma(shape) - math.lgamma(order / 2) - size / 2 * math.log(order / 2)
    t_over_normal = at_mean + distance / 2 - shape * np.log1p(distance / order)
    ratios = _log_ratios(target, normal, labelling, region, proposals) - t_over_normal
    if np.isfinite(ratios).sum() < MIN_INSIDE:
        return LogIntegral(-math.inf, math.inf, False)
    terms = np.exp(ratios - ratios.max())
    error = float(terms.std() / terms.mean() / math.sqrt(count))
    reliable = pareto_k(ratios[np.isfinite(ratios)]) <= MAX_PARETO_K
    return LogIntegral(
        float(ratios.max() + np.log(terms.mean())) + target.symmetry.log_copies, error, reliable
    )


def of_lone_mode(target: LogDensity, positions: Array, by_chains: bool) -> LogIntegral:
    """Integrate over all space from draws (chains, draws, size), with a seed that is a property of them."""
    rng = np.random.default_rng(np.ascontiguousarray(positions[-1, -1]).view(np.uint64))
    if by_chains:
        return bridge(target, Region(), positions, rng)
    found = importance(target, Region(), positions[0], IMPORTANCE_DRAWS, rng)
    if found.error > FINE and target.work < CHEAP_WORK:
        return importance(target, Region(), positions[0], FURTHER_DRAWS, rng)
    return found


def laplace(target: LogDensity, law: Gaussian) -> LogIntegral:
    """Laplace's approximation has no error that can be stated."""
    return LogIntegral(
        float(target(law.mean[None])[0][0]) + law.log_volume + target.symmetry.log_copies,
        math.nan,
        False,
    )


def combined(masses: list[LogIntegral]) -> tuple[LogIntegral, Array]:
    """Return the total of disjoint regions, and each one's share of it."""
    logs = np.array([mass.log for mass in masses])
    total = float(log_sum_exp(logs))
    shares = np.exp(logs - total)
    error = float(np.linalg.norm([share * mass.error for share, mass in zip(shares, masses) if share]))
    return LogIntegral(
        total, error, all(mass.reliable or share < NEGLIGIBLE_SHARE for share, mass in zip(shares, masses))
    ), shares
