"""Increasing maps that columns are fitted through."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesmix._utils.arguments import is_number
from bayesmix._utils.arrays import Array
from bayesmix.data.rows import NO_LIMITS
from bayesmix.errors import InputError


@dataclass(frozen=True)
class Transform:
    """The identity, and what the others state. x is in the user's units, and z is fitted."""

    domain: ClassVar[tuple[float, float]] = -np.inf, np.inf  # without its ends

    def forward(self, x: Array) -> Array:
        return x

    def inverse(self, z: Array) -> Array:
        return z

    def log_slope(self, z: Array) -> Array:
        """Return ``log dz/dx``."""
        return 0 * z

    def explodes(self, factor: float) -> bool:
        """Tell whether ``factor * x`` falls exponentially in a tail of z."""
        return False

    def __str__(self) -> str:
        return type(self).__name__.lower()

    def label(self, column: Any) -> str:
        return f"{self}({column})" if self != IDENTITY else str(column)


IDENTITY = Transform()


@dataclass(frozen=True)
class Log(Transform):
    domain = 0, np.inf

    def forward(self, x: Array) -> Array:
        return np.log(x)

    def inverse(self, z: Array) -> Array:
        return np.exp(np.minimum(z, 700))

    def log_slope(self, z: Array) -> Array:
        return -z

    def explodes(self, factor: float) -> bool:
        return factor < 0


@dataclass(frozen=True)
class Logit(Transform):
    domain = 0, 1

    def forward(self, x: Array) -> Array:
        return np.log(x) - np.log1p(-x)

    def inverse(self, z: Array) -> Array:
        return np.exp(-np.logaddexp(0, -z))

    def log_slope(self, z: Array) -> Array:
        return np.logaddexp(0, z) + np.logaddexp(0, -z)


@dataclass(frozen=True)
class Arcsinh(Transform):
    """``arcsinh(x / cofactor)``, which is linear near 0 and logarithmic far from it.

    Examples
    --------
    >>> Arcsinh(150)
    Arcsinh(cofactor=150.0)
    """

    cofactor: float = 5.0

    def __post_init__(self) -> None:
        if not (is_number(self.cofactor) and 0 < self.cofactor < np.inf):
            raise InputError(f"Arcsinh's cofactor must be a positive number, not {self.cofactor!r}.")
        object.__setattr__(self, "cofactor", float(self.cofactor))

    def forward(self, x: Array) -> Array:
        return np.arcsinh(x / self.cofactor)

    def inverse(self, z: Array) -> Array:
        return self.cofactor * np.sinh(np.clip(z, -690, 690))

    def log_slope(self, z: Array) -> Array:
        return np.log(2 / self.cofactor) - np.logaddexp(z, -z)

    def explodes(self, factor: float) -> bool:
        return factor != 0

    def __str__(self) -> str:
        return f"arcsinh:{self.cofactor!r}".removesuffix(".0")

    def label(self, column: Any) -> str:
        return f"arcsinh({column}/{self.cofactor:g})"


def find_transform(given: Any) -> Transform:
    if isinstance(given, Transform) or given is None:
        return given or IDENTITY
    name, _, cofactor = given.partition(":") if isinstance(given, str) else ("", "", "")
    if name == "arcsinh":
        with suppress(ValueError):
            return Arcsinh(float(cofactor))
    if name in ("log", "logit") and not cofactor:
        return Log() if name == "log" else Logit()
    raise InputError(
        f"A transform is 'log', 'logit', or bayesmix.Arcsinh(150) as in 'arcsinh:150'; not {given!r}."
    )


def plain_transform(given: Any) -> Any:
    """Return the setting `transform` as None, one name, or a dict of names by column."""
    if isinstance(given, Mapping):
        return {name: str(find_transform(each)) for name, each in given.items() if each is not None} or None
    return None if given in (None, "none") else str(find_transform(given))


@dataclass(frozen=True, eq=False)
class Transforms:
    """The transforms of a table's continuous columns."""

    each: tuple[Transform, ...]
    limits: Array  # (2, p), in the user's units

    @classmethod
    def of(cls, stated: Any, columns: Iterable[Any], limits: Array) -> Transforms:
        """One name stands for every column. A limit that is outside a map's domain censors nothing."""
        each = tuple(
            find_transform(stated.get(name) if isinstance(stated, dict) else stated) for name in columns
        )
        low, high = np.array([transform.domain for transform in each]).T
        return cls(each, np.where((low < limits) & (limits < high), limits, NO_LIMITS))

    def _by_column(self, method: str, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.stack(
                [getattr(own, method)(values[..., j]) for j, own in enumerate(self.each)], axis=-1
            )

    def forward(self, values: Array) -> Array:
        """Map rows (..., p). A cell that is past a limit stands at it, where the map has a value."""
        return self._by_column("forward", np.clip(values, *self.limits))

    def of_limits(self, limits: Array) -> Array:
        return np.where(np.isfinite(limits), self._by_column("forward", limits), limits)

    def inverse(self, values: Array) -> Array:
        low, high = self.of_limits(self.limits)
        found = self._by_column("inverse", values)
        return np.where(values <= low, self.limits[0], np.where(values >= high, self.limits[1], found))

    def log_slopes(self, values: Array) -> Array:
        return self._by_column("log_slope", values)
