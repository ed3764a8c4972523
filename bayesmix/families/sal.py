"""The shifted asymmetric Laplace family: W ~ Exponential(1) and T = W.

For p >= 2 its density is infinite at `loc`, so a fit would put `loc` on a data row. Fits therefore
use W ~ GIG(1, `CHI`, 2), which differs from the exponential only where W is below about `CHI`.
"""

from functools import partial
from typing import Any

from bayesmix.families.base import Family
from bayesmix.families.mixing import Exponential, GeneralizedInverseGaussian
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels import censored_gig
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.component import PREPARE
from bayesmix.kernels.gig import FIXED, prepare_mean_variance, terms
from bayesmix.kernels.lanes import Pointer

CHI = 0.05


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, ((1.0, CHI, 2.0), (FIXED, FIXED)), squared_skew[0])


@routine(PREPARE)
def prepare_exact(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, ((1.0, 0.0, 2.0), (FIXED, FIXED)), squared_skew[0])


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    censored_gig.prepare_censored(constants, p, ((1.0, CHI, 2.0), (FIXED, FIXED)), shape, gram)


def sizes(_: Any, p: Any) -> tuple[float, float, float]:
    return 1.0, 1.0, 1.0


EXACT = Family(
    "exact_sal",
    (prepare_exact, terms),
    None,
    mixing=partial(Exponential, 1.0),
    shift=BY_MIXING,
    sizes=sizes,
    peaked=True,
)
SAL = Family(
    "sal",
    (prepare, terms),
    (prepare_censored, censored_gig.terms),
    mixing=partial(GeneralizedInverseGaussian, 1.0, CHI, 2.0),
    shift=BY_MIXING,
    sizes=sizes,
    peaked=True,
    exact=EXACT,
)
