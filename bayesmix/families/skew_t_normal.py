"""The skew-t-normal family: a t density, skewed by a normal distribution function.

The density is ``2 t(y; loc, scale + skew skew', df) Phi(b)``, with ``b = a'z / sqrt(1 + a'a)`` for the
whitened row z and the whitened skew a. It has no W and T, so `terms` gives the derivatives that their
conditional means would be. Its margins are not of the family.
"""

import math

import numpy as np

from bayesmix._backend.lanes import Pointer, get, maximum, put
from bayesmix._utils.arrays import Array, Params, Symbolic
from bayesmix.families.base import DF, INSTEAD, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.families.shifts import HALF_NORMAL_MEAN, RESTRICTED
from bayesmix.families.source import Source
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.special.elementary import LOG_2
from bayesmix.kernels.special.student import log_normal_cdf, log_t_constant, log_t_kernel
from bayesmix.kernels.sweep.component import (
    DISTANCE,
    LOG_DENSITY,
    PRECISION,
    PREPARE,
    PROJECTION,
    SCORE,
    SHIFT,
    SQUARED_SHIFT,
    TERMS,
)
from bayesmix.schema.scales import scale_of


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    sd = 1 / math.sqrt(1 + squared_skew[0])
    constant, constant_slope = log_t_constant(shape[0], float(p))
    put(constants, (p, shape[0], sd, LOG_2 + math.log(sd) + constant, constant_slope))


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    p, df, sd, constant, constant_slope = get(constants, 5)
    b = sd * row[PROJECTION]
    kernel, kernel_slope, inverse = log_t_kernel(maximum(row[DISTANCE] - b * b, 0.0), df, p)
    log_cdf, hazard = log_normal_cdf(b)
    row[LOG_DENSITY] = constant + kernel + log_cdf
    row[SCORE] = constant_slope + kernel_slope
    row[PRECISION] = (df + p) * inverse
    row[SHIFT] = sd * (b * row[PRECISION] + hazard)
    row[SQUARED_SHIFT] = sd * (sd + b * row[SHIFT])


def construct(params: dict[str, Symbolic], source: Source) -> Symbolic:
    """Draw from the t law, and reflect in `loc` with probability ``1 - Phi(b)``."""
    skew = params["skew"]
    pulled = source.solve(params["skew"])
    offset = source.draw(student_mixing(params["df"])) ** 0.5 * (source.noise() + skew * source.normal(1))
    b = (pulled * offset).sum(axis=-1) / (1 + (pulled * skew).sum(axis=-1)) ** 0.5
    return params["loc"] + offset * source.xp.sign(b[..., None] - source.normal(1))


def moments(params: Params) -> tuple[Array, Array]:
    """Even moments are the t law's. Given W, the mean is ``skew W sqrt(2/pi (1 + a'a)/(1 + W a'a))``."""
    scale = scale_of(params)
    skew = params["skew"]
    df = params["df"][..., None]
    squared_skew = np.vecdot(skew, scale.solve(skew[..., None])[..., 0])[..., None]
    law = student_mixing(df)
    # A mean of sqrt(W) times a bounded function is one under another inverse gamma law.
    log_w = np.sinh(np.linspace(-6, 6, 1201)) / np.sqrt(df)
    mass = np.exp(-(df - 1) / 2 * log_w - df / 2 * np.expm1(-log_w)) * np.cosh(np.linspace(-6, 6, 1201))
    bounded = np.sqrt((1 + squared_skew) / (np.exp(-log_w) + squared_skew))
    shift = (
        HALF_NORMAL_MEAN * skew * law.moment(0.5) * (np.vecdot(mass, bounded) / mass.sum(axis=-1))[..., None]
    )
    return params["loc"] + shift, law.moment(1.0) * (scale.diagonal + skew**2) - shift**2


SKEW_T_NORMAL = Family(
    "skew_t_normal",
    (prepare, terms),
    None,
    shapes=(DF,),
    shift=RESTRICTED,
    construct=construct,
    own_moments=moments,
    contains=("t", "skew_normal"),
    lacks=tuple(INSTEAD),
)
