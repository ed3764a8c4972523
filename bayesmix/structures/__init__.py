"""Constraints on `scale` across components."""

from bayesmix.errors import InputError
from bayesmix.structures.base import Structure
from bayesmix.structures.correlated import Correlated

STRUCTURES: dict[str, Structure] = {"VVV": Correlated(tied=False), "EEE": Correlated(tied=True)}


def find_structure(name: str) -> Structure:
    if not isinstance(name, str) or name not in STRUCTURES:
        raise InputError(f"There is no covariance structure {name!r}. Choose from {', '.join(STRUCTURES)}.")
    return STRUCTURES[name]
