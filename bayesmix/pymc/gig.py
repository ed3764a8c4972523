"""The generalised inverse Gaussian distribution for PyMC."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor.random.op import RandomVariable

from bayesmix._backend.pytensor import jit, register_draws
from bayesmix._utils.arrays import Array, Symbolic
from bayesmix.kernels.special.gig import LOG_NORMALISER, draw_gig, draw_gigs
from bayesmix.pymc.ops import SOURCE_KEY, apply


class GeneralizedInverseGaussianRV(RandomVariable):
    name = "generalized_inverse_gaussian"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("GIG", r"\operatorname{GIG}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, index: Array, chi: Array, psi: Array, size: Any) -> Array:
        return draw_gigs(rng, index, chi, psi, size)


@register_draws(GeneralizedInverseGaussianRV)
def _compile_draws(*_: Any) -> tuple[Any, int]:
    @jit
    def draw(rng: Any, index: float, chi: float, psi: float) -> float:
        return draw_gig(rng, float(index), float(chi), float(psi))

    return draw, SOURCE_KEY


class GeneralizedInverseGaussian(PositiveContinuous):
    """The law on w > 0 whose density is proportional to ``w^(index - 1) exp(-(chi/w + psi w)/2)``.

    Parameters
    ----------
    index
        Any real number.
    chi, psi
        Positive numbers.
    """

    rv_op = GeneralizedInverseGaussianRV()

    @classmethod
    def dist(cls, index: Symbolic, chi: Symbolic, psi: Symbolic, **options: Any) -> Symbolic:
        return super().dist([pt.as_tensor(value).astype("float64") for value in (index, chi, psi)], **options)

    def support_point(
        rv: Symbolic, size: Symbolic, index: Symbolic, chi: Symbolic, psi: Symbolic
    ) -> Symbolic:
        mode_of_log = pt.sqrt(chi / psi) * pt.exp(pt.arcsinh(index / pt.sqrt(chi * psi)))
        return pt.full(rv.shape, mode_of_log)

    def logp(value: Symbolic, index: Symbolic, chi: Symbolic, psi: Symbolic) -> Symbolic:
        parameters = pt.broadcast_arrays(index, chi, psi)
        (flat,) = apply(LOG_NORMALISER, None, *(parameter.ravel() for parameter in parameters))
        log_normaliser = pt.specify_shape(flat.reshape(parameters[0].shape), parameters[0].type.shape)
        density = (index - 1) * pt.log(value) - (chi / value + psi * value) / 2 - log_normaliser
        return check_parameters(
            pt.switch(value > 0, density, -np.inf), chi > 0, psi > 0, msg="chi > 0, psi > 0"
        )
