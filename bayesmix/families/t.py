"""The t family: W ~ InverseGamma(df/2, df/2) and no skew."""

from bayesmix._backend.lanes import Pointer, get, put
from bayesmix.families.base import DF, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.orthant import truncated
from bayesmix.kernels.special.student import log_t_constant, log_t_kernel
from bayesmix.kernels.sweep.component import DISTANCE, LOG_DENSITY, PRECISION, PREPARE, SCORE, TERMS


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    constant, constant_slope = log_t_constant(shape[0], float(p))
    put(constants, (p, shape[0], constant, constant_slope))


@routine(TERMS)
def terms(row: Pointer, constants: Pointer) -> None:
    p, df, constant, constant_slope = get(constants, 4)
    kernel, kernel_slope, inverse = log_t_kernel(row[DISTANCE], df, p)
    row[LOG_DENSITY] = constant + kernel
    row[SCORE] = constant_slope + kernel_slope
    row[PRECISION] = (df + p) * inverse


T = Family(
    "t",
    (prepare, terms),
    (truncated.prepare_t, truncated.terms),
    shapes=(DF,),
    mixing=student_mixing,
    contains=("normal",),
)
