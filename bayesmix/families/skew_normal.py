"""The restricted skew-normal family: W = 1 and T = |U|, for one standard normal U.

The density is ``2 N(y; loc, scale + skew skew') Phi(x)``, with ``x = a'z / sqrt(1 + a'a)`` for the
whitened row z and the whitened skew a.
"""

import math

from bayesmix._backend.lanes import Pointer, fill, get, put
from bayesmix.families.base import Family
from bayesmix.families.shifts import RESTRICTED
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.orthant import truncated
from bayesmix.kernels.special.elementary import LOG_2, LOG_2PI
from bayesmix.kernels.special.student import log_normal_cdf
from bayesmix.kernels.sweep.component import (
    DISTANCE,
    LOG_DENSITY,
    PRECISION,
    PREPARE,
    PROJECTION,
    SHIFT,
    SQUARED_SHIFT,
    TERMS,
)


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    sd = 1 / math.sqrt(1 + squared_skew[0])  # of U given the row, before it is truncated
    put(constants, (sd, LOG_2 + math.log(sd) - p / 2 * LOG_2PI))


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    sd, constant = get(constants, 2)
    x = sd * row[PROJECTION]
    log_cdf, hazard = log_normal_cdf(x)
    row[LOG_DENSITY] = constant - 0.5 * (row[DISTANCE] - x * x) + log_cdf
    row[PRECISION] = fill(1.0)
    row[SHIFT] = sd * (x + hazard)
    row[SQUARED_SHIFT] = sd * (sd + x * row[SHIFT])


SKEW_NORMAL = Family(
    "skew_normal",
    (prepare, terms),
    (truncated.prepare_normal, truncated.terms),
    shift=RESTRICTED,
    contains=("normal",),
)
