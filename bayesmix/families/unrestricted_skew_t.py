"""The unrestricted skew-t family: W ~ InverseGamma(df/2, df/2) and T = sqrt(W) |U|, for a vector U."""

from bayesmix.families.base import DF, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.families.shifts import UNRESTRICTED
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.lanes import Pointer
from bayesmix.kernels.sweep import PREPARE
from bayesmix.kernels.unrestricted import FINER, USUAL, prepare_unrestricted, terms


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_unrestricted(constants, p, squared_skew, shape[0], USUAL)


@routine(PREPARE)
def prepare_finer(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_unrestricted(constants, p, squared_skew, shape[0], FINER)


UNRESTRICTED_SKEW_T = Family(
    "unrestricted_skew_t",
    prepare,
    terms,
    shapes=(DF,),
    mixing=student_mixing,
    shift=UNRESTRICTED,
    prepare_finer=prepare_finer,
)
