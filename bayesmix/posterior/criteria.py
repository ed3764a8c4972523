"""WAIC, LOO and the evidence, each with its error and a flag for whether to trust it."""

import itertools
import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, log_sum_exp
from bayesmix.posterior.evidence import LogIntegral

MAX_VARIANCE = 0.4  # of one row's log-likelihood, past which WAIC is known to fail
MAX_ERROR = (
    0.5  # of a reliable log evidence; more could move a Bayes factor a step on Kass and Raftery's scale
)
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
    def of(cls, density: Array, penalty: Array, frequency: Array, method: str, reason: str) -> Elpd:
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


def _log_mean(terms: Array) -> Array:
    return log_sum_exp(terms) - math.log(len(terms))


class TermMoments(NamedTuple):
    """What WAIC needs of each row's log-likelihood over the draws. It is gathered in bounded memory."""

    log_mean_density: Array
    variance: Array

    @classmethod
    def of_row_blocks(cls, blocks: Iterable[Array]) -> TermMoments:
        """Gather from log-likelihoods (all draws, some rows)."""
        parts = ((_log_mean(block), block.var(axis=0, ddof=1)) for block in blocks)
        return cls(*map(np.concatenate, zip(*parts)))

    @classmethod
    def of_draw_blocks(cls, blocks: Iterable[Array]) -> TermMoments:
        """Gather from log-likelihoods (some draws, all rows)."""
        blocks = iter(blocks)
        first = next(blocks)
        origin = first.mean(axis=0)  # so that the variance is no difference of large numbers
        log_total = np.full(len(origin), -np.inf)
        total, squares = np.zeros((2, len(origin)))
        count = 0
        for block in itertools.chain([first], blocks):
            log_total = np.logaddexp(log_total, log_sum_exp(block))
            total += (block - origin).sum(axis=0)
            squares += ((block - origin) ** 2).sum(axis=0)
            count += len(block)
        return cls(log_total - math.log(count), (squares - total**2 / count) / (count - 1))


def waic(moments: TermMoments, frequency: Array, correction: Array | float = 0.0) -> Elpd:
    """Compute WAIC (Watanabe 2010) of rows with these weights. `correction` is added to each one's term."""
    density, variance = moments
    unsteady = np.count_nonzero(~(variance <= MAX_VARIANCE))
    reason = (
        f"the log-likelihood of {unsteady} row(s) has a variance above {MAX_VARIANCE}" if unsteady else ""
    )
    return Elpd.of(density + correction, variance, frequency, "WAIC", reason)


def loo(terms: Array, draws: Params, chains: int, frequency: Array, correction: Array | float = 0.0) -> Elpd:
    """Compute ArviZ's PSIS-LOO from log-likelihoods (draws, rows). A row leaves out one copy at a time."""
    import arviz as az

    groups = {"posterior": draws, "log_likelihood": {"y": terms}}
    by_chain = {
        name: {key: value.reshape(chains, -1, *value.shape[1:]) for key, value in group.items()}
        for name, group in groups.items()
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")  # the flag says it
        found = az.loo(az.from_dict(by_chain), pointwise=True, reff=1.0 if chains == 1 else None)
    density = _log_mean(terms)
    swaying = np.count_nonzero(found.pareto_k.to_numpy() > found.good_k)
    reason = f"{swaying} row(s) have a Pareto k above {found.good_k:.2g}" if found.warning else ""
    return Elpd.of(density + correction, density - found.elpd_i.to_numpy(), frequency, "LOO", reason)


def sampled_evidence(total: LogIntegral, by_chains: bool, converged: bool, doubt: str = "") -> Evidence:
    """Judge an integral from draws. `doubt` is a reason that the model itself gives to distrust it."""
    if math.isnan(total.error):
        reason = "a mode has too few draws for bridge sampling"
        return Evidence(total.log, total.error, "Laplace approximation", reason)
    doubts = {
        doubt: bool(doubt),
        "the chains did not converge": by_chains and not converged,
        "the posterior is too far from the normal law that the estimate draws from": not total.reliable,
        f"its error is above {MAX_ERROR}": total.error > MAX_ERROR,
    }
    reason = next((text for text, holds in doubts.items() if holds), "")
    return Evidence(total.log, total.error, "bridge sampling" if by_chains else "importance sampling", reason)
