"""Probability laws as plain data. Those that PyMC has bear its names and parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError

type Support = Literal["real", "positive", "unit", "simplex", "orthonormal", "matrix", "count"]
type Parameter = ArrayLike | Law


@dataclass(frozen=True, repr=False)
class Law:
    """A parameter is one number, one for each feature, or a law: a hyperprior that the components share."""

    support: ClassVar[Support]
    _typical: ClassVar[Callable[..., Array]]  # only a law of single numbers has it

    def __post_init__(self) -> None:
        for name, given in self.parameters.items():
            where = f"{type(self).__name__}'s {name}"
            if isinstance(given, Law):
                _check_hyperprior(where, given, signed=name == "mu")
                continue
            try:
                value = np.asarray(given, dtype=float)
            except TypeError, ValueError:
                raise InputError(
                    f"{where} must be a number, a list of numbers or a law, not {given!r}."
                ) from None
            if value.ndim > 1 or not np.isfinite(value).all():
                raise InputError(f"{where} must be a finite number or a flat list of them.")
            if name != "mu" and (value <= 0).any():
                raise InputError(f"{where} must be positive, so that the prior is proper; it is {given}.")
            object.__setattr__(self, name, tuple(value.tolist()) if value.ndim else float(value))

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def typical_parameters(self) -> dict[str, Array]:
        """The parameters as numbers, with a typical value in place of each hyperprior."""
        return {
            name: given.typical if isinstance(given, Law) else np.asarray(given)
            for name, given in self.parameters.items()
        }

    @property
    def typical(self) -> Array:
        """A value in the law's bulk."""
        return self._typical(**self.typical_parameters)

    def __repr__(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, Law):
                return repr(value)
            return f"[{', '.join(map(text, value))}]" if isinstance(value, tuple) else f"{value:.6g}"

        return f"{type(self).__name__}({', '.join(f'{k}={text(v)}' for k, v in self.parameters.items())})"


def _check_hyperprior(where: str, law: Law, signed: bool) -> None:
    if not hasattr(law, "_typical"):
        raise InputError(f"{where} is one number, so its law cannot be {type(law).__name__}.")
    if law.support == "real" and not signed:
        raise InputError(f"{where} must be positive, so give it a law such as Gamma or LogNormal, not {law}.")


@dataclass(frozen=True, repr=False)
class Normal(Law):
    mu: Parameter
    sigma: Parameter
    support = "real"
    _typical = staticmethod(lambda mu, **_: mu)


@dataclass(frozen=True, repr=False)
class StudentT(Law):
    nu: Parameter
    mu: Parameter
    sigma: Parameter
    support = "real"
    _typical = staticmethod(lambda mu, **_: mu)


@dataclass(frozen=True, repr=False)
class LogNormal(Law):
    """The logarithm is ``Normal(mu, sigma)``."""

    mu: Parameter
    sigma: Parameter
    support = "positive"
    _typical = staticmethod(lambda mu, **_: np.exp(mu))


@dataclass(frozen=True, repr=False)
class Gamma(Law):
    """Shape `alpha` and rate `beta`."""

    alpha: Parameter
    beta: Parameter
    support = "positive"
    _typical = staticmethod(lambda alpha, beta: alpha / beta)


@dataclass(frozen=True, repr=False)
class InverseGamma(Law):
    """Shape `alpha` and scale `beta`."""

    alpha: Parameter
    beta: Parameter
    support = "positive"
    _typical = staticmethod(lambda alpha, beta: beta / alpha)


@dataclass(frozen=True, repr=False)
class Dirichlet(Law):
    a: Parameter
    support = "simplex"


@dataclass(frozen=True, repr=False)
class LKJ(Law):
    """A correlation matrix with density proportional to ``det^(eta - 1)``."""

    eta: Parameter
    support = "unit"  # it is sampled as its partial correlations r, in the form (1 + r)/2


@dataclass(frozen=True, repr=False)
class Beta(Law):
    alpha: Parameter
    beta: Parameter
    support = "unit"
    _typical = staticmethod(lambda alpha, beta: alpha / (alpha + beta))


@dataclass(frozen=True, repr=False)
class PooledWishart(Law):
    """Matrices that are inverse Wishart about one unknown matrix S, which they share.

    Each has ``df = p - 1 + strength`` and the scale ``df v S``, so S weighs about as much as `df` rows. S is
    Wishart with ``p + 1`` degrees of freedom, and its mean is the diagonal matrix of `variance`. Each matrix
    has its own volume v, so that it may be far smaller than the rest. That is gamma with the mean 1, and its
    law weighs as much as `volume_strength` rows: so many tied rows are not yet a cluster of their own.
    """

    strength: Parameter
    variance: ArrayLike
    volume_strength: float = 4
    support = "matrix"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.variance, Law) or isinstance(self.strength, tuple):
            raise InputError("PooledWishart takes one number or a law as strength, and numbers as variance.")
        if not isinstance(self.volume_strength, float):
            raise InputError("PooledWishart's volume_strength must be one number.")

    def volume(self, p: int) -> Gamma:
        return Gamma(self.volume_strength * p / 2, self.volume_strength * p / 2)


@dataclass(frozen=True, repr=False)
class CountLaw(Law):
    """A law of the number of components, which is taken to be at least 1."""

    support = "count"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, given in self.parameters.items():
            if not isinstance(given, float):
                raise InputError(f"{type(self).__name__}'s {name} must be one number.")

    def log_mass(self, counts: Array) -> Array:
        """Return the log probability of each count, up to a constant."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class DiscreteUniform(CountLaw):
    """Both ends are included."""

    lower: float
    upper: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lower % 1 or self.upper % 1 or self.lower > self.upper:
            raise InputError(f"DiscreteUniform needs whole numbers with lower at most upper; it is {self}.")

    def log_mass(self, counts: Array) -> Array:
        return np.where((self.lower <= counts) & (counts <= self.upper), 0.0, -np.inf)


@dataclass(frozen=True, repr=False)
class Geometric(CountLaw):
    """Each count from 1 is ``1 - p`` times as probable as the one before."""

    p: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p >= 1:
            raise InputError(f"Geometric's p must be below 1; it is {self.p:g}.")

    def log_mass(self, counts: Array) -> Array:
        return counts * math.log1p(-self.p)


@dataclass(frozen=True, repr=False)
class Poisson(CountLaw):
    """The Poisson law with mean `mu`, given that the count is not 0."""

    mu: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mu <= 0:
            raise InputError(f"Poisson's mu must be positive; it is {self.mu:g}.")

    def log_mass(self, counts: Array) -> Array:
        return counts * math.log(self.mu) - np.vectorize(math.lgamma)(counts + 1)
