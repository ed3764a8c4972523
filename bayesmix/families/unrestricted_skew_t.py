"""The unrestricted skew-t family: W ~ InverseGamma(df/2, df/2) and T = sqrt(W) |U|, for a vector U."""

from bayesmix.families.base import DF, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.families.shifts import UNRESTRICTED
from bayesmix.kernels.orthant.truncated import prepare_t, terms

UNRESTRICTED_SKEW_T = Family(
    "unrestricted_skew_t",
    (prepare_t, terms),
    (prepare_t, terms),
    shapes=(DF,),
    mixing=student_mixing,
    shift=UNRESTRICTED,
    restricted="skew_t",
    contains=("t", "unrestricted_skew_normal"),
)
