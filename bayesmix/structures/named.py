"""The structures that have a name and no other setting."""

from itertools import product

from bayesmix.structures.axial import Axial
from bayesmix.structures.base import Structure
from bayesmix.structures.correlated import Correlated, EqualDeterminant, Standardised
from bayesmix.structures.diagonal import Diagonal
from bayesmix.structures.eigen import Eigen
from bayesmix.structures.exchangeable import Exchangeable
from bayesmix.structures.shared_loc import SharedLoc


def _eigen(name: str) -> Structure:
    """Read the letters for volume, shape and orientation.

    Those that are the same in any units are stated without axes.
    """
    volume, shape, orientation = tuple(name)
    if orientation == "I":
        return Axial(Diagonal(volume, shape))
    if shape != orientation:
        return Eigen(Diagonal(volume, shape, "axis"), tied=orientation == "E")
    return (EqualDeterminant if name == "EVV" else Correlated)(Diagonal(volume, shape), tied=shape == "E")


def _mixtrv(name: str) -> Structure:
    """Read the letters for weights, deviations, correlations and standardised means: free, proportional or
    homogeneous.
    """
    _, deviations, correlations, means = tuple(name)
    parts = Diagonal(*{"F": "VV", "P": "VE", "H": "EE"}[deviations]), correlations == "H"
    if means == "F":
        return Correlated(*parts)
    return SharedLoc(Correlated(*parts)) if deviations == "H" else Standardised(*parts)


def _bgmm(name: str) -> Structure:
    """Read the letters for means, matrices and a matrix's entries, each equal or different; then 0 if there
    are no covariances.
    """
    means = name[0]
    tied = name[1] == "E"
    equal_entries = name[2] == "E"
    volume = "E" if name[1] == "E" else "V"
    diagonal = Diagonal(volume, "I" if equal_entries else volume)
    inner = (
        Axial(diagonal)
        if name[3] == "0"
        else Exchangeable(tied)
        if equal_entries
        else Correlated(diagonal, tied)
    )
    return SharedLoc(inner) if means == "E" else inner


def _words(*letters: str) -> list[str]:
    return ["".join(word) for word in product(*letters)]


EIGEN = {name: _eigen(name) for name in [*_words("EV", "IEV", "I"), *_words("EV", "EV", "EV")]}
MIXTRV = {name: _mixtrv(name) for name in _words("FH", "FPH", "FH", "FH") if name[1:] != "HHH"}
BGMM = {name: _bgmm(name) for name in _words("DE", "DE", "DE", "D0")}
OTHER_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
NAMED = EIGEN | MIXTRV | BGMM | {name: EIGEN[usual] for name, usual in OTHER_NAMES.items()}
WITH_EQUAL_WEIGHTS = {name for name in MIXTRV if name[0] == "H"}
