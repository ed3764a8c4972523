"""Constraints on `scale` across components, and how users name them."""

from typing import Any

from bayesmix.errors import InputError
from bayesmix.structures.base import Structure
from bayesmix.structures.named import BGMM, EIGEN, MIXTRV, NAMED
from bayesmix.structures.settings import Cholesky, CommonFactor, Factor, Stated, Subspace

type Covariance = str | Stated

GROUPS = {"eigen": EIGEN, "mixtrv": MIXTRV, "bgmm": BGMM}
KINDS: dict[str, Any] = {kind.prefix: kind for kind in (Factor, CommonFactor, Subspace, Cholesky)}


def _setting(text: str) -> Any:
    numbers = [int(part) if part.isdecimal() else part for part in text.split(",") if part]
    return numbers if "," in text else numbers[0] if numbers else text


def plain_covariance(given: Any) -> Covariance:
    if isinstance(given, Stated):
        return given
    if isinstance(given, str):
        if (name := given.replace("O", "0")) in NAMED:  # bgmm's zero is often printed as a letter
            return name
        prefix, *settings = given.split(":")
        if prefix in KINDS and 0 < len(settings) <= (2 if KINDS[prefix].names else 1):
            return KINDS[prefix](*map(_setting, settings))
    raise InputError(
        f"There is no covariance structure {given!r}. Choose from {', '.join(EIGEN)}, "
        "a name of MixTRV or bgmm such as FFHF or DED0, "
        "or a bayesmix.Factor, CommonFactor, Subspace or Cholesky."
    )


def members(given: Any) -> list[Covariance]:
    """Return the structures of a group such as ``eigen`` or ``factor:2``, or else the one that is named."""
    if isinstance(given, str):
        prefix, *settings = given.split(":")
        if given in GROUPS:
            return list(GROUPS[given])
        if prefix in KINDS and len(settings) < 2 and "".join(settings or "1").isdecimal():
            kind = KINDS[prefix]
            names = [(name,) for name in kind.names] or [()]
            return [kind(*name, *map(int, settings)) for name in names]
    return [plain_covariance(given)]


def find_structure(covariance: Covariance) -> Structure:
    return covariance.structure if isinstance(covariance, Stated) else NAMED[covariance]
