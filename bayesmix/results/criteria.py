"""WAIC, LOO and the evidence, each with its error and a flag for whether to trust it."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bayesmix import likelihood
from bayesmix.arrays import Array, Params, take
from bayesmix.inference import evidence
from bayesmix.inference.regions import Region
from bayesmix.inference.target import Target
from bayesmix.problem import Problem
from bayesmix.results.posterior import Posterior

MOST_VARIANCE = 0.4  # of one row's log-likelihood, past which WAIC is known to fail
MOST_ERROR = 0.5  # of a log evidence that is called reliable
CORRECTING_DRAWS = 8


def _caveat(reliable: bool) -> str:
    return "" if reliable else "; not reliable"


@dataclass(frozen=True, eq=False)
class Elpd:
    """An expected log predictive density: its sum over rows, and that sum's standard error."""

    elpd: float
    se: float
    p: float  # the effective number of parameters
    pointwise: Array = field(repr=False)
    reliable: bool
    method: str

    @classmethod
    def of(cls, pointwise: Array, p: float, reliable: bool, method: str) -> "Elpd":
        return cls(float(pointwise.sum()), sum_error(pointwise), float(p), pointwise, bool(reliable), method)

    def __str__(self) -> str:
        figures = f"{self.elpd:.2f} +- {self.se:.2f}, with {self.p:.1f} effective parameters"
        return f"elpd by {self.method}: {figures} (higher is better{_caveat(self.reliable)})"


@dataclass(frozen=True)
class Evidence:
    """A log marginal likelihood. An approximation has no `error` (NaN), and is never `reliable`."""

    value: float
    error: float
    reliable: bool
    method: str

    def __str__(self) -> str:
        error = "" if math.isnan(self.error) else f" +- {self.error:.2f}"
        return f"log evidence by {self.method}: {self.value:.2f}{error} (higher is better{_caveat(self.reliable)})"


def sum_error(terms: Array) -> float:
    return math.sqrt(len(terms) * terms.var(ddof=1))


def _integration_gaps(problem: Problem, draws: Params) -> Array:
    """(a few draws, n): how far the finer rule's log density is above the usual one's, if there is one."""
    family, values = problem.family, problem.table.values
    if not family.prepare_finer:
        return np.zeros((2, len(values)))
    few = take(draws, np.linspace(0, len(draws["weight"]) - 1, CORRECTING_DRAWS).astype(int))
    return likelihood.by_row(family.finer, values, few)[0] - likelihood.by_row(family, values, few)[0]


def waic_of(blocks: Iterable[Array]) -> Elpd:
    """From log-likelihoods (draws, rows), a block of rows at a time."""
    terms = [
        (likelihood.log_sum_exp(block) - math.log(len(block)), block.var(axis=0, ddof=1)) for block in blocks
    ]
    density, variance = (np.concatenate(parts) for parts in zip(*terms))
    return Elpd.of(density - variance, variance.sum(), variance.max() <= MOST_VARIANCE, "WAIC")


def _corrected(found: Elpd, problem: Problem, draws: Params) -> Elpd:
    return Elpd.of(
        found.pointwise + _integration_gaps(problem, draws).mean(axis=0),
        found.p,
        found.reliable,
        found.method,
    )


def waic(problem: Problem, draws: Params) -> Elpd:
    blocks = likelihood.all_draws(problem.family, problem.table.values, draws)
    return _corrected(waic_of(block for block, _ in blocks), problem, draws)


def loo(problem: Problem, draws: Params, chains: int) -> Elpd:
    import arviz as az

    terms = likelihood.pointwise(problem.family, problem.table.values, draws)
    groups = {"posterior": draws, "log_likelihood": {"y": terms}}
    by_chain = {
        name: {key: value.reshape(chains, -1, *value.shape[1:]) for key, value in group.items()}
        for name, group in groups.items()
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")  # the flag says it
        found = az.loo(az.from_dict(by_chain), pointwise=True, reff=1.0 if chains == 1 else None)
    return _corrected(Elpd.of(found.elpd_i.to_numpy(), found.p, not found.warning, "LOO"), problem, draws)


def sampled_evidence(problem: Problem, modes: list[Posterior], converged: bool) -> Evidence:
    target, leader = Target(problem), modes[0]
    masses = [mode.mass for mode in modes if mode.mass]
    if not masses:
        positions = target.position(leader.values)
        rng = np.random.default_rng(positions[-1].view(np.uint64))  # so that it is a property of the draws
        if leader.statistics:
            masses = [
                evidence.bridge(target, Region(), positions.reshape(leader.chains, -1, target.size), rng)
            ]
        else:
            masses = [evidence.importance(target, Region(), positions, 4000, rng)]
    total, gaps = evidence.combined(masses)[0], _integration_gaps(problem, leader.params)
    error = math.hypot(
        total.error,
        gaps.sum(axis=1).std(ddof=1) / math.sqrt(len(gaps)),
        likelihood.integration_error(gaps[0]),
    )
    method = (
        "Laplace approximation"
        if math.isnan(error)
        else "bridge sampling"
        if leader.statistics
        else "importance sampling"
    )
    reliable = total.reliable and error <= MOST_ERROR and (converged or not leader.statistics)
    return Evidence(total.log + float(gaps.sum(axis=1).mean()), error, reliable, method)
