"""Probability laws as plain data. Each has the name and the parameters of a PyMC distribution."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.errors import InputError

type Support = Literal["real", "positive", "unit", "simplex", "orthonormal"]


@dataclass(frozen=True, repr=False)
class Law:
    """A parameter is one number, or one for each feature."""

    support: ClassVar[Support]

    def __post_init__(self) -> None:
        for name, given in self.parameters.items():
            where = f"{type(self).__name__}'s {name}"
            try:
                value = np.asarray(given, dtype=float)
            except (TypeError, ValueError):
                raise InputError(f"{where} must be a number or a list of numbers, not {given!r}.") from None
            if value.ndim > 1 or not np.isfinite(value).all():
                raise InputError(f"{where} must be a finite number or a flat list of them.")
            if name != "mu" and (value <= 0).any():
                raise InputError(f"{where} must be positive, so that the prior is proper; it is {given}.")
            object.__setattr__(self, name, tuple(value.tolist()) if value.ndim else float(value))

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        def text(value: Any) -> str:
            return f"[{', '.join(map(text, value))}]" if isinstance(value, tuple) else f"{value:.6g}"

        return f"{type(self).__name__}({', '.join(f'{k}={text(v)}' for k, v in self.parameters.items())})"


@dataclass(frozen=True, repr=False)
class Normal(Law):
    mu: ArrayLike
    sigma: ArrayLike
    support = "real"


@dataclass(frozen=True, repr=False)
class StudentT(Law):
    nu: ArrayLike
    mu: ArrayLike
    sigma: ArrayLike
    support = "real"


@dataclass(frozen=True, repr=False)
class LogNormal(Law):
    """The logarithm is ``Normal(mu, sigma)``."""

    mu: ArrayLike
    sigma: ArrayLike
    support = "positive"


@dataclass(frozen=True, repr=False)
class Gamma(Law):
    """Shape `alpha` and rate `beta`."""

    alpha: ArrayLike
    beta: ArrayLike
    support = "positive"


@dataclass(frozen=True, repr=False)
class InverseGamma(Law):
    """Shape `alpha` and scale `beta`."""

    alpha: ArrayLike
    beta: ArrayLike
    support = "positive"


@dataclass(frozen=True, repr=False)
class Dirichlet(Law):
    a: ArrayLike
    support = "simplex"


@dataclass(frozen=True, repr=False)
class LKJ(Law):
    """A correlation matrix with density proportional to ``det^(eta - 1)``."""

    eta: ArrayLike
    support = "unit"  # it is sampled as its partial correlations r, in the form (1 + r)/2


@dataclass(frozen=True, repr=False)
class Beta(Law):
    alpha: ArrayLike
    beta: ArrayLike
    support = "unit"
