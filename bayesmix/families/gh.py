"""The generalised hyperbolic family: W ~ GIG(index, chi = psi = concentration) and T = W."""

from typing import Any

import numpy as np

from bayesmix._backend.lanes import Pointer
from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.families.base import Family, Shape
from bayesmix.families.mixing import GeneralizedInverseGaussian
from bayesmix.families.shifts import BY_MIXING
from bayesmix.kernels.compiler import inline, routine
from bayesmix.kernels.orthant import censored_gig
from bayesmix.kernels.special.gig import prepare_mean_variance, terms
from bayesmix.kernels.sweep.component import PREPARE
from bayesmix.schema.laws import LogNormal, Normal


@inline
def _law(shape: Pointer) -> Any:
    return (shape[0], shape[1], shape[1]), ((1.0, 0.0, 0.0), (0.0, 1.0, 1.0))


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_mean_variance(constants, p, _law(shape), squared_skew[0])


@routine(PREPARE)
def prepare_censored(constants: Pointer, p: int, q: int, shape: Pointer, gram: Pointer) -> None:
    censored_gig.prepare_censored(constants, p, _law(shape), shape, gram)


def mixing(index: Symbolic, concentration: Symbolic) -> GeneralizedInverseGaussian:
    return GeneralizedInverseGaussian(index, concentration, concentration)


def sizes(xp: Any, p: Any, index: Symbolic, concentration: Symbolic) -> tuple[Symbolic, Symbolic, Symbolic]:
    """Return sizes near the mean and variance of W, and exact at index -1/2, without a Bessel function."""
    mean = xp.exp(xp.arcsinh((index + 0.5) / concentration))
    return mean, mean**2 / xp.sqrt((index + 0.5) ** 2 + concentration**2), mean


def _index_information(p: int, index: Array, concentration: Array) -> Array:
    return 2 / np.hypot(index, concentration)


def _concentration_information(p: int, index: Array, concentration: Array) -> Array:
    return 1 + 2 * index**2 / np.hypot(index, concentration)


INDEX = Shape("index", Normal(0, 2), (-3, -0.5, 1, 2.5), (-100, 100), _index_information)


def concentration_shape(guard: Symbolic) -> Shape:
    """Towards 0 the density grows SAL's spike. At the lower bound and index 1, GH is the guarded SAL."""
    least = 0.0 if guard is None else (2 * guard) ** 0.5
    return Shape("concentration", LogNormal(0.5, 1), (0.4, 1, 3, 8), (least, 1e4), _concentration_information)


def gh(guard: Symbolic) -> Family:
    return Family(
        "gh",
        (prepare, terms),
        (prepare_censored, censored_gig.terms),
        shapes=(INDEX, concentration_shape(guard)),
        mixing=mixing,
        shift=BY_MIXING,
        sizes=sizes,
        peaked=True,
        guarded=gh,
        guard=guard,
        contains=("nig", "variance_gamma", "gh_skew_t"),
    )


GH = gh(None)
