"""Checks of the plain arguments that users give."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

from bayesmix.errors import InputError

MAX_COMPONENTS = 1000


def one_or_several(given: Any) -> Iterable[Any]:
    """Take a lone name or number as a list of one."""
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{name} must be at most {most:,}, not {value:,}.")


def check_flag(name: str, value: Any) -> None:
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_between(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, numbers.Real) or not low < float(value) < high:
        raise InputError(f"{name} must be a number above {low} and below {high}, not {value!r}.")
