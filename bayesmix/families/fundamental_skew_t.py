"""The canonical fundamental skew-t family: W ~ InverseGamma(df/2, df/2), and `skew` is a p by q matrix.

References
----------
Lee and McLachlan (2016), Finite mixtures of canonical fundamental skew t-distributions, Stat. Comput. 26.
"""

from bayesmix.families.base import DF, Family
from bayesmix.families.mixing import student_mixing
from bayesmix.families.shifts import FUNDAMENTAL
from bayesmix.kernels.orthant.truncated import prepare_t, terms

FUNDAMENTAL_SKEW_T = Family(
    "fundamental_skew_t",
    (prepare_t, terms),
    (prepare_t, terms),
    shapes=(DF,),
    mixing=student_mixing,
    shift=FUNDAMENTAL,
    restricted="skew_t",
    contains=("skew_t", "fundamental_skew_normal"),
    lacks=("jumps",),
)
