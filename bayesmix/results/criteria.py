"""WAIC, LOO and the evidence, each with its error and a flag for whether to trust it."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix.data import heaps
from bayesmix.data.rows import Rows
from bayesmix.inference import evidence
from bayesmix.inference.regions import Region
from bayesmix.inference.target import Target
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem
from bayesmix.results import pointwise
from bayesmix.results.posterior import Posterior

MAX_VARIANCE = 0.4  # of one row's log-likelihood, past which WAIC is known to fail
MAX_ERROR = 0.5  # of a log evidence that is called reliable
CORRECTING_DRAWS = 8
BY_BIC = "BIC approximation"
APPROXIMATION = "it is an approximation, whose error is unknown"


def _caveat(reason: str) -> str:
    return f"; not reliable, because {reason}" if reason else ""


@dataclass(frozen=True, eq=False)
class Elpd:
    """An expected log predictive density: its sum over rows, and that sum's standard error."""

    elpd: float
    se: float
    p: float  # the effective number of parameters
    pointwise: Array = field(repr=False)
    frequency: Array = field(repr=False)  # of each pointwise term
    method: str
    reason: str  # why it is not reliable, if it is not

    @property
    def reliable(self) -> bool:
        return not self.reason

    @classmethod
    def of(cls, density: Array, penalty: Array, frequency: Array, method: str, reason: str) -> "Elpd":
        terms = density - penalty
        return cls(
            float(frequency @ terms),
            sum_error(terms, frequency),
            float(frequency @ penalty),
            terms,
            frequency,
            method,
            reason,
        )

    def __str__(self) -> str:
        figures = f"{self.elpd:.2f} +- {self.se:.2f}, with {self.p:.1f} effective parameters"
        return f"elpd by {self.method}: {figures} (higher is better{_caveat(self.reason)})"


@dataclass(frozen=True)
class Evidence:
    """A log marginal likelihood. An approximation has no `error` (NaN), and is never `reliable`."""

    value: float
    error: float
    method: str
    reason: str  # why it is not reliable, if it is not

    @property
    def reliable(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        error = "" if math.isnan(self.error) else f" +- {self.error:.2f}"
        figures = f"{self.value:.2f}{error} (higher is better{_caveat(self.reason)})"
        return f"log evidence by {self.method}: {figures}"


def sum_error(terms: Array, frequency: Array) -> float:
    total = frequency.sum()
    return math.sqrt(total / (total - 1) * frequency @ (terms - frequency @ terms / total) ** 2)


def _integration_gaps(problem: Problem, draws: Params, rows: Rows) -> Array:
    """(a few draws, n): how far the finer rule's log density is above the usual one's, if there is one."""
    family = problem.family
    if not likelihood.is_numerical(family, rows):
        return np.zeros((2, len(rows)))
    few = take(draws, np.linspace(0, len(draws["weight"]) - 1, CORRECTING_DRAWS).astype(int))
    return likelihood.by_row(family.finer, rows, few)[0] - likelihood.by_row(family, rows, few)[0]


def _log_mean(terms: Array) -> Array:
    return likelihood.log_sum_exp(terms) - math.log(len(terms))


def waic_of(blocks: Iterable[Array], frequency: Array, correction: Array | float = 0.0) -> Elpd:
    """From log-likelihoods (draws, rows), a block of rows at a time."""
    density, variance = map(
        np.concatenate, zip(*((_log_mean(block), block.var(axis=0, ddof=1)) for block in blocks))
    )
    unsteady = np.count_nonzero(~(variance <= MAX_VARIANCE))
    reason = (
        f"the log-likelihood of {unsteady} row(s) has a variance above {MAX_VARIANCE}" if unsteady else ""
    )
    return Elpd.of(density + correction, variance, frequency, "WAIC", reason)


def waic(problem: Problem, draws: Params) -> Elpd:
    rows = pointwise.scored_rows(problem)
    blocks = pointwise.in_blocks(problem, rows, draws)
    return waic_of(blocks, rows.frequency, _integration_gaps(problem, draws, rows).mean(axis=0))


def loo(problem: Problem, draws: Params, chains: int) -> Elpd:
    """A row with a weight leaves out one of its copies at a time."""
    import arviz as az

    rows = pointwise.scored_rows(problem)
    terms = pointwise.log_likelihoods(problem, rows, draws)
    groups = {"posterior": draws, "log_likelihood": {"y": terms}}
    by_chain = {
        name: {key: value.reshape(chains, -1, *value.shape[1:]) for key, value in group.items()}
        for name, group in groups.items()
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")  # the flag says it
        found = az.loo(az.from_dict(by_chain), pointwise=True, reff=1.0 if chains == 1 else None)
    density = _log_mean(terms)
    correction = _integration_gaps(problem, draws, rows).mean(axis=0)
    swaying = np.count_nonzero(found.pareto_k.to_numpy() > found.good_k)
    reason = f"{swaying} row(s) have a Pareto k above {found.good_k:.2g}" if found.warning else ""
    return Elpd.of(density + correction, density - found.elpd_i.to_numpy(), rows.frequency, "LOO", reason)


def sampled_evidence(problem: Problem, modes: list[Posterior], central: Params, converged: bool) -> Evidence:
    leader = modes[0]
    masses = [mode.mass for mode in modes if mode.mass]
    if not masses:
        target = Target(problem.centred_on(central))
        positions = target.position(target.problem.in_basis(leader.values, problem))
        rng = np.random.default_rng(positions[-1].view(np.uint64))  # so that it is a property of the draws
        if leader.statistics:
            masses = [
                evidence.bridge(target, Region(), positions.reshape(leader.chains, -1, target.size), rng)
            ]
        else:
            masses = [evidence.importance(target, Region(), positions, 4000, rng)]
    total = evidence.combined(masses)[0]
    rows = problem.table.rows[problem.table.scored]
    gaps = (
        _integration_gaps(problem, leader.params, rows)
        * rows.frequency
        * problem.table.size
        / rows.frequency.sum()
    )
    error = math.hypot(
        total.error,
        gaps.sum(axis=1).std(ddof=1) / math.sqrt(len(gaps)),
        likelihood.integration_error(problem.family, rows, gaps[0].sum(), gaps[0] @ gaps[0]),
    )
    value = total.log + float(gaps.sum(axis=1).mean()) + heaps.log_evidence(problem.table)
    if math.isnan(error):
        return Evidence(value, error, "Laplace approximation", "a mode has too few draws for bridge sampling")
    doubts = {
        "the chains did not converge": leader.statistics and not converged,
        "the posterior is too far from the normal law that the estimate draws from": not total.reliable,
        f"its error is above {MAX_ERROR}": error > MAX_ERROR,
    }
    reason = next((doubt for doubt, holds in doubts.items() if holds), "")
    return Evidence(value, error, "bridge sampling" if leader.statistics else "importance sampling", reason)
