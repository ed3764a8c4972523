"""The families of components, one file each."""

from bayesmix.errors import InputError
from bayesmix.families.base import Family
from bayesmix.families.normal import NORMAL
from bayesmix.families.skew_normal import SKEW_NORMAL
from bayesmix.families.skew_t import SKEW_T
from bayesmix.families.t import T

FAMILIES = {family.name: family for family in (NORMAL, T, SKEW_NORMAL, SKEW_T)}


def find_family(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {', '.join(FAMILIES)}.")
    return FAMILIES[name]
