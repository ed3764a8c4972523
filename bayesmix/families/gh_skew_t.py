"""The GH skew-t family: W ~ InverseGamma(df/2, df/2) and T = W.

Only the tail along the skew falls as a power; the others fall exponentially.
"""

from dataclasses import replace
from typing import Any

from bayesmix._backend.lanes import Pointer
from bayesmix._utils.arrays import Symbolic
from bayesmix.families.base import DF, Family
from bayesmix.families.mixing import NO_PSI, student_mixing
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.orthant import censored_gig
from bayesmix.kernels.special.gig import FIXED, prepare_mean_variance, terms
from bayesmix.kernels.sweep.component import PREPARE


@inline
def _law(df: float) -> Any:
    return (-df / 2, df, NO_PSI), ((-0.5, 1.0, 0.0), FIXED)


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, _law(shape[0]), squared_skew[0])


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    censored_gig.prepare_censored(constants, p, _law(shape[0]), shape, gram)


def sizes(_: Any, p: Any, df: Symbolic) -> tuple[Symbolic, Symbolic, Symbolic]:
    """Return the sizes of W for a large df: the true moments need not exist."""
    return 1.0, 2 / df, 1.0


GH_SKEW_T = Family(
    "gh_skew_t",
    (prepare, terms),
    (prepare_censored, censored_gig.terms),
    shapes=(replace(DF, bounds=(0.5, 1000)),),
    mixing=student_mixing,
    shift=BY_MIXING,
    sizes=sizes,
    contains=("t",),
)
