"""The integral of the posterior density over a region.

It is K! times the integral over one labelling, whether or not the chains switched labels and whether
components are distinct, overlapping or empty. Draws are moved to that labelling, and proposals outside
it count as zero. No permutations are enumerated.
The orders of a structure's axes are treated in the same way.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.errors import FitError
from bayesmix.inference.diagnostics import MAX_PARETO_K, effective_size, pareto_k
from bayesmix.inference.gaussian import Gaussian
from bayesmix.inference.regions import Labelling, Region
from bayesmix.inference.target import Target
from bayesmix.model import likelihood

# in all, and for each coordinate
MIN_DRAWS = 200
MIN_DRAWS_EACH = 6
MIN_OVERLAP = 20  # effective draws on each side of the bridge, below which its error is a guess


class LogIntegral(NamedTuple):
    log: float
    error: float
    reliable: bool


def _log_ratios(
    target: Target, law: Gaussian, labelling: Labelling, region: Region, proposals: Array
) -> Array:
    ratios = np.full(len(proposals), -np.inf)
    inside = labelling.holds(proposals) & region.holds(proposals)
    ratios[inside] = target(proposals[inside])[0] - law.log_density(proposals[inside])
    return np.nan_to_num(ratios, nan=-np.inf, neginf=-np.inf)


def _proposal_count(target: Target, draws: int) -> int:
    """Proposals are independent and cost one sweep each, so cheap ones are made in numbers."""
    each = likelihood.cost(target.problem.family, target.rows, target.problem.n_components)
    return int(draws * np.clip(30_000 / each, 1, 3))


def _half_bridge(
    target: Target,
    region: Region,
    fitting: Array,
    chains: Array,
    rng: np.random.Generator,
) -> LogIntegral:
    """Meng and Wong's optimal bridge, with Frühwirth-Schnatter's error for correlated draws."""
    for _ in range(3):
        labelling = Labelling.like(target, fitting)
        fitting = labelling.applied(fitting)
    law = Gaussian.fitted(fitting)
    draws = labelling.applied(chains.reshape(-1, target.size))
    at_draws = (target(draws)[0] - law.log_density(draws)).reshape(chains.shape[:2])
    at_proposals = _log_ratios(
        target, law, labelling, region, law.draw(_proposal_count(target, at_draws.size), rng)
    )
    log_odds = np.log(min(effective_size(at_draws), at_draws.size) / len(at_proposals))
    estimate = float(np.median(at_draws))
    for _ in range(1000):
        of_proposals = np.exp(-np.logaddexp(log_odds, estimate - at_proposals))
        of_draws = np.exp(-np.logaddexp(log_odds + at_draws - estimate, 0))
        if not of_proposals.any():
            return LogIntegral(estimate, math.inf, False)
        estimate += (step := float(np.log(of_proposals.mean() / of_draws.mean())))
        if abs(step) < 1e-8:
            break
    sides = (of_proposals, len(of_proposals)), (of_draws, effective_size(of_draws))
    variance = sum(terms.var() / terms.mean() ** 2 / size for terms, size in sides)
    overlap = min(terms.sum() ** 2 / (terms**2).sum() for terms, _ in sides)
    return LogIntegral(estimate, math.sqrt(variance), bool(overlap >= MIN_OVERLAP))


def enough_to_bridge(target: Target, chains: Array) -> bool:
    return chains.shape[0] * chains.shape[1] >= max(MIN_DRAWS, MIN_DRAWS_EACH * target.size)


@np.errstate(all="ignore")
def bridge(target: Target, region: Region, chains: Array, rng: np.random.Generator) -> LogIntegral:
    """From draws (chains, draws, size) in the region. Each half fits the proposal for the other."""
    if not enough_to_bridge(target, chains):
        needed = max(MIN_DRAWS, MIN_DRAWS_EACH * target.size)
        raise FitError(f"The evidence of this model needs at least {needed} draws. Fit it with more.")
    halves = np.array_split(chains, 2, axis=1)
    one, two = (
        _half_bridge(target, region, halves[1 - side].reshape(-1, target.size), halves[side], rng)
        for side in (0, 1)
    )
    # The halves share their draws, so their errors are not independent; nor may they disagree unnoticed.
    error = max((one.error + two.error) / 2 * math.sqrt(0.75), abs(one.log - two.log) / 2)
    return LogIntegral(
        (one.log + two.log) / 2 + target.problem.log_symmetry, error, one.reliable and two.reliable
    )


@np.errstate(all="ignore")
def importance(
    target: Target, region: Region, draws: Array, count: int, rng: np.random.Generator
) -> LogIntegral:
    """From draws of a normal approximation, whose tails are widened to those of a t law."""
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
    if np.isfinite(ratios).sum() < 50:
        return LogIntegral(-math.inf, math.inf, False)
    terms = np.exp(ratios - ratios.max())
    error = float(terms.std() / terms.mean() / math.sqrt(count))
    reliable = pareto_k(ratios[np.isfinite(ratios)]) <= MAX_PARETO_K
    return LogIntegral(
        float(ratios.max() + np.log(terms.mean())) + target.problem.log_symmetry, error, reliable
    )


def laplace(target: Target, law: Gaussian) -> LogIntegral:
    """Laplace's approximation has no error that can be stated."""
    return LogIntegral(
        float(target(law.mean[None])[0][0]) + law.log_volume + target.problem.log_symmetry, math.nan, False
    )


def combined(masses: list[LogIntegral]) -> tuple[LogIntegral, Array]:
    """The total of disjoint regions, and each one's share of it."""
    logs = np.array([mass.log for mass in masses])
    total = float(likelihood.log_sum_exp(logs))
    shares = np.exp(logs - total)
    error = float(np.linalg.norm([share * mass.error for share, mass in zip(shares, masses) if share]))
    return LogIntegral(
        total, error, all(mass.reliable or share < 0.02 for share, mass in zip(shares, masses))
    ), shares
