"""The families of components, one file each."""

from bayesmix.errors import InputError
from bayesmix.families.base import Family
from bayesmix.families.contaminated_normal import CONTAMINATED_NORMAL
from bayesmix.families.gh import GH
from bayesmix.families.gh_skew_t import GH_SKEW_T
from bayesmix.families.nig import NIG
from bayesmix.families.normal import NORMAL
from bayesmix.families.power_exponential import POWER_EXPONENTIAL
from bayesmix.families.sal import SAL
from bayesmix.families.skew_normal import SKEW_NORMAL
from bayesmix.families.skew_t import SKEW_T
from bayesmix.families.skew_t_normal import SKEW_T_NORMAL
from bayesmix.families.t import T
from bayesmix.families.unrestricted_skew_normal import UNRESTRICTED_SKEW_NORMAL
from bayesmix.families.unrestricted_skew_t import UNRESTRICTED_SKEW_T
from bayesmix.families.variance_gamma import VARIANCE_GAMMA

_ALL = (
    *(NORMAL, T, SKEW_NORMAL, SKEW_T, UNRESTRICTED_SKEW_NORMAL, UNRESTRICTED_SKEW_T),
    *(SAL, GH, NIG, VARIANCE_GAMMA, GH_SKEW_T),
    *(SKEW_T_NORMAL, POWER_EXPONENTIAL, CONTAMINATED_NORMAL),
)
FAMILIES = {family.name: family for family in _ALL}


def find_family(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {', '.join(FAMILIES)}.")
    return FAMILIES[name]


def is_within(name: str, wider: str) -> bool:
    """Tell whether a family is the wider one, a special case of it, or a limit."""
    return name == wider or any(is_within(name, inner) for inner in FAMILIES[wider].contains)
