"""The variance-gamma family: W ~ Gamma(concentration, concentration) and T = W.

At a concentration of 1 it is SAL, and it has the same spike and the same guard: fits use
W ~ GIG(concentration, guard, 2 concentration).
"""

from typing import Any

from bayesmix._backend.lanes import Pointer, get
from bayesmix._utils.arrays import Symbolic
from bayesmix.families.base import Family, Shape, constant_information
from bayesmix.families.mixing import Gamma, GeneralizedInverseGaussian
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.orthant import censored_gig
from bayesmix.kernels.special.gig import FIXED, prepare_mean_variance, terms
from bayesmix.kernels.sweep.component import PREPARE
from bayesmix.schema.laws import LogNormal


@inline
def _law(shape: Pointer) -> Any:
    concentration, guard = get(shape, 2)
    return (concentration, guard, 2 * concentration), ((1.0, 0.0, 2.0), FIXED)


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, _law(shape), squared_skew[0])


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    censored_gig.prepare_censored(constants, p, _law(shape), shape, gram)


def sizes(_: Any, p: Any, concentration: Symbolic) -> tuple[Symbolic, Symbolic, Symbolic]:
    return 1.0, 1 / concentration, 1.0


def variance_gamma(guard: Symbolic) -> Family:
    def mixing(concentration: Symbolic) -> Gamma | GeneralizedInverseGaussian:
        if guard is None:
            return Gamma(concentration, concentration)
        return GeneralizedInverseGaussian(concentration, guard, 2 * concentration)

    return Family(
        "variance_gamma",
        (prepare, terms),
        (prepare_censored, censored_gig.terms),
        shapes=(Shape("concentration", LogNormal(1, 1), (1.5, 3, 8), (0.25, 500), constant_information),),
        mixing=mixing,
        shift=BY_MIXING,
        sizes=sizes,
        peaked=True,
        guarded=variance_gamma,
        guard=guard,
        constants=(0.0 if guard is None else guard,),
        contains=("normal", "sal"),
    )


VARIANCE_GAMMA = variance_gamma(None)
