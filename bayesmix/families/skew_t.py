"""The restricted skew-t family: W ~ InverseGamma(df/2, df/2) and T = sqrt(W) |U|.

The density is ``2 t(y; loc, scale + skew skew', df) T(x; df + p)``. For the whitened row z and the
whitened skew a, let ``b = a'z / sqrt(1 + a'a)`` and ``d = |z|^2 - b^2``. Then
``x = b sqrt((df + p) / (df + d))``.
"""

import math

from bayesmix._backend.lanes import Pointer, after, get, maximum, put, sqrt
from bayesmix.families.base import DF, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.families.shifts import RESTRICTED
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.orthant import truncated
from bayesmix.kernels.special.elementary import LOG_2
from bayesmix.kernels.special.student import log_t_cdf, log_t_constant, log_t_kernel, prepare_t_cdf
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


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    df = shape[0]
    sd = 1 / math.sqrt(1 + squared_skew[0])
    constant, constant_slope = log_t_constant(df, float(p))
    put(constants, (p, df, sd, LOG_2 + math.log(sd) + constant, constant_slope))
    prepare_t_cdf(after(constants, 5), df + p)


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    p, df, sd, constant, constant_slope = get(constants, 5)
    order = df + p
    b = sd * row[PROJECTION]
    kernel, kernel_slope, inverse = log_t_kernel(maximum(row[DISTANCE] - b * b, 0.0), df, p)
    stretch = sqrt(order * inverse)
    x = b * stretch
    log_cdf, hazard, grad_order = log_t_cdf(x, after(constants, 5))
    row[LOG_DENSITY] = constant + kernel + log_cdf
    row[SCORE] = constant_slope + kernel_slope + grad_order + 0.5 * hazard * x * (1 / order - inverse)
    row[PRECISION] = (order + hazard * x) * inverse
    row[SHIFT] = sd * (b * row[PRECISION] + hazard * stretch)
    row[SQUARED_SHIFT] = sd * (sd + b * row[SHIFT])


SKEW_T = Family(
    "skew_t",
    (prepare, terms),
    (truncated.prepare_t, truncated.terms),
    shapes=(DF,),
    mixing=student_mixing,
    shift=RESTRICTED,
    contains=("t", "skew_normal"),
)
