"""The shifted asymmetric Laplace family: W ~ Exponential(1) and T = W.

For p >= 2 its density is infinite at `loc`, so a fit would put `loc` on a data row. Fits therefore
use W ~ GIG(1, guard, 2), which differs from the exponential only where W is below about the guard.
"""

from functools import partial
from typing import Any

from bayesmix._backend.lanes import Pointer
from bayesmix._utils.arrays import Symbolic
from bayesmix.families.base import Family
from bayesmix.families.mixing import Gamma, GeneralizedInverseGaussian
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.orthant import censored_gig
from bayesmix.kernels.special.gig import FIXED, prepare_mean_variance, terms
from bayesmix.kernels.sweep.component import PREPARE


@inline
def _law(guard: float) -> Any:
    return (1.0, guard, 2.0), (FIXED, FIXED)


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, _law(shape[0]), squared_skew[0])


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    censored_gig.prepare_censored(constants, p, _law(shape[0]), shape, gram)


def sizes(_: Any, p: Any) -> tuple[float, float, float]:
    return 1.0, 1.0, 1.0


def sal(guard: Symbolic) -> Family:
    exact = guard is None
    return Family(
        "sal",
        (prepare, terms),
        (prepare_censored, censored_gig.terms),
        mixing=partial(Gamma, 1.0, 1.0) if exact else partial(GeneralizedInverseGaussian, 1.0, guard, 2.0),
        shift=BY_MIXING,
        sizes=sizes,
        peaked=True,
        guarded=sal,
        guard=guard,
        constants=(0.0 if exact else guard,),
    )


SAL = sal(None)
