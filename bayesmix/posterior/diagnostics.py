"""Whether a fit can be trusted, with the figures behind the verdict."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from bayesmix._backend import arviz
from bayesmix._utils.arrays import Params
from bayesmix._utils.progress import doing

# The limits of Vehtari et al. (2021) for R-hat and ESS, and of Vehtari et al. (2024) for Pareto k.
MAX_R_HAT = 1.01
MIN_ESS = 400
MINOR_LIMITS = 1.05, 100  # the older ones, which do for a mode that is only weighed and averaged over
MAX_DIVERGING = 0.001  # a region that so few draws reach cannot move a 90% interval
MAX_PARETO_K = 0.7
# Chains agree on the number of components if these hold, which is the precision of an ESS of 100.
MAX_COUNT_R_HAT = 1.05
MAX_COUNT_ERROR = 0.05


@dataclass(frozen=True)
class Diagnostics(ABC):
    elsewhere: tuple[str, ...] = field(default=(), kw_only=True, repr=False)  # what failed in rival modes

    in_plain_words: ClassVar[str]  # what it means that they pass

    @property
    @abstractmethod
    def problems(self) -> tuple[str, ...]:
        """Each thing that failed, with what to try."""

    @property
    @abstractmethod
    def figures(self) -> str: ...

    @property
    def ok(self) -> bool:
        return not (self.problems or self.elsewhere)

    def __str__(self) -> str:
        return " ".join(
            [
                f"{'Converged' if self.ok else 'NOT CONVERGED'}: {self.figures}.",
                *self.problems,
                *self.elsewhere,
            ]
        )


@dataclass(frozen=True)
class OptimiserDiagnostics(Diagnostics):
    converged: bool
    degenerate: bool
    iterations: int
    in_plain_words = "The search settled on this fit. It is one point, with no intervals."

    @property
    def problems(self) -> tuple[str, ...]:
        if self.degenerate:
            return ("A component collapsed on to a few rows, or rests on ties. Try fewer components.",)
        return () if self.converged else ("The fit was still improving. Raise max_iter.",)

    @property
    def figures(self) -> str:
        return f"{self.iterations} iterations"


@dataclass(frozen=True)
class SamplerDiagnostics(Diagnostics):
    """The worst figures over all parameters, after relabelling."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    worst: str  # the parameter with the highest R-hat
    divergences: int
    chains: int
    draws: int  # in each chain
    target_accept: float
    minor: bool = False  # a rival mode with little mass, which needs less precision
    in_plain_words = "The chains agree, and there are enough draws for these intervals."

    @property
    def limits(self) -> tuple[float, int]:
        """The most R-hat and the least bulk ESS that pass."""
        return MINOR_LIMITS if self.minor else (MAX_R_HAT, MIN_ESS)

    @property
    def mixed(self) -> bool:
        return self.r_hat <= self.limits[0] and self.ess_bulk >= self.limits[1]

    @property
    def _mixing_problems(self) -> Iterator[str]:
        most_r_hat, least_ess = self.limits
        if not self.r_hat <= most_r_hat:
            yield f"R-hat of {self.worst} is not at most {most_r_hat}."
        if not self.ess_bulk >= least_ess:
            yield f"Bulk ESS is not at least {least_ess}."

    @property
    def problems(self) -> tuple[str, ...]:
        found = list(self._mixing_problems)
        if found:
            found.append("Try more draws, or fewer components if some are nearly empty or overlap.")
        if self.divergences > MAX_DIVERGING * self.chains * self.draws:
            found.append(
                f"More than {MAX_DIVERGING:.1%} of the draws diverged. Try a target_accept above "
                f"{self.target_accept:g}, fewer components, or narrower priors on slant and variance."
            )
        return tuple(found)

    @property
    def figures(self) -> str:
        return (
            f"R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:.0f}, tail ESS {self.ess_tail:.0f}, "
            f"{self.divergences} of {self.chains} x {self.draws} draws diverged"
        )


@dataclass(frozen=True)
class JumpDiagnostics(SamplerDiagnostics):
    """Those of reversible-jump chains. Where K is unknown, the first figures are of its likeliest value."""

    count_r_hat: float | None = None  # of the number of components
    count_error: float | None = None  # the largest Monte Carlo error of any number's probability

    @property
    def limits(self) -> tuple[float, int]:
        """One number of components has only a part of the draws, as a minor mode has."""
        return super().limits if self.count_error is None else MINOR_LIMITS

    @property
    def problems(self) -> tuple[str, ...]:
        """Divergences are no fault here: the step is drawn afresh each time, and is now and then short."""
        found = list(self._mixing_problems)
        if self.count_r_hat is not None and not self.count_r_hat <= MAX_COUNT_R_HAT:
            found.insert(0, "The chains disagree on the number of components.")
        elif self.count_error is not None and not self.count_error <= MAX_COUNT_ERROR:
            found.insert(0, f"The error of K's probabilities is above {MAX_COUNT_ERROR}.")
        return (*found, "Try more draws.") if found else ()

    @property
    def figures(self) -> str:
        own = f"R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:.0f}, tail ESS {self.ess_tail:.0f}"
        if self.count_error is None:
            return f"{own}, in {self.chains} x {self.draws} draws"
        of_count = f"R-hat of K {self.count_r_hat:.3f}, its probabilities +- {self.count_error:.3f}"
        return f"{of_count}; for this clustering, {own}"


@dataclass(frozen=True)
class VariationalDiagnostics(Diagnostics):
    converged: bool
    iterations: int
    elbo: float
    pareto_k: float
    in_plain_words = "The approximation settled, and is close enough to the posterior for these intervals."

    @property
    def problems(self) -> tuple[str, ...]:
        found = [] if self.converged else ["The approximation was still changing. Raise max_iter."]
        if not self.pareto_k <= MAX_PARETO_K:
            found.append(
                f"Pareto k is above {MAX_PARETO_K}, so the intervals may be too narrow. Use method='nuts'."
            )
        return tuple(found)

    @property
    def figures(self) -> str:
        return f"{self.iterations} steps, ELBO {self.elbo:.1f}, Pareto k {self.pareto_k:.2f}"


def convergence(draws: np.ndarray) -> Params:
    """Return ArviZ's R-hat and ESS for each of several quantities (chains, draws, quantities).

    One chain is split in two. A constant, such as the weight of a lone component, gets NaN.
    """
    if len(draws) == 1:
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    varying = np.ptp(draws, axis=(0, 1)) > 0
    figures = np.full((3, draws.shape[2]), np.nan)
    if varying.any():
        figures[0, varying] = arviz.r_hat(draws[..., varying])
        figures[1, varying] = arviz.effective_size(draws[..., varying], "bulk")
        figures[2, varying] = arviz.effective_size(draws[..., varying], "tail", prob=(0.05, 0.95))
    return dict(zip(("r_hat", "ess_bulk", "ess_tail"), figures))


@doing("Checking convergence")
def diagnose(quantities: Params, diverging: np.ndarray, target_accept: float) -> SamplerDiagnostics:
    """Diagnose relabelled draws by name, whose first axis runs over chains and then draws."""
    chains, draws = diverging.shape
    columns = {name: value.reshape(chains, draws, -1) for name, value in quantities.items() if value.size}
    names = [name for name, value in columns.items() for _ in range(value.shape[2])]
    figures = convergence(np.concatenate(list(columns.values()), axis=2))
    return SamplerDiagnostics(
        r_hat=float(np.fmax.reduce(figures["r_hat"])),
        ess_bulk=float(np.fmin.reduce(figures["ess_bulk"])),
        ess_tail=float(np.fmin.reduce(figures["ess_tail"])),
        worst=names[np.argmax(np.nan_to_num(figures["r_hat"]))],
        divergences=int(diverging.sum()),
        chains=chains,
        draws=draws,
        target_accept=target_accept,
    )
