"""The unrestricted skew-normal family: W = 1 and T = |U|, for a standard normal vector U."""

from bayesmix.families.base import Family
from bayesmix.families.shifts import UNRESTRICTED
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.lanes import Pointer
from bayesmix.kernels.sweep import PREPARE
from bayesmix.kernels.unrestricted import FINER, USUAL, prepare_unrestricted, terms

NORMAL_DF = 1e18  # the t kernel is then the normal one, to rounding error


@routine(PREPARE)
def prepare(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_unrestricted(constants, p, squared_skew, NORMAL_DF, USUAL)


@routine(PREPARE)
def prepare_finer(constants: Pointer, p: int, q: int, shape: Pointer, squared_skew: Pointer) -> None:
    prepare_unrestricted(constants, p, squared_skew, NORMAL_DF, FINER)


UNRESTRICTED_SKEW_NORMAL = Family(
    "unrestricted_skew_normal", prepare, terms, shift=UNRESTRICTED, prepare_finer=prepare_finer
)
