"""The normal inverse Gaussian family: GH with the index -1/2, so that W has mean 1."""

from dataclasses import replace
from functools import partial
from typing import Any

from bayesmix._backend.lanes import Pointer
from bayesmix._utils.arrays import Symbolic
from bayesmix.families import gh
from bayesmix.families.base import Family, constant_information
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.orthant import censored_gig
from bayesmix.kernels.special.gig import FIXED, prepare_mean_variance, terms
from bayesmix.kernels.sweep.component import PREPARE


@inline
def _law(concentration: float) -> Any:
    return (-0.5, concentration, concentration), ((0.0, 1.0, 1.0), FIXED)


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, _law(shape[0]), squared_skew[0])


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    censored_gig.prepare_censored(constants, p, _law(shape[0]), shape, gram)


def nig(guard: Symbolic) -> Family:
    return Family(
        "nig",
        (prepare, terms),
        (prepare_censored, censored_gig.terms),
        shapes=(replace(gh.concentration_shape(guard), information=constant_information),),
        mixing=partial(gh.mixing, -0.5),
        shift=BY_MIXING,
        sizes=partial(gh.sizes, index=-0.5),
        peaked=True,
        guarded=nig,
        guard=guard,
        contains=("normal",),
    )


NIG = nig(None)
