"""What every family states: ``Y = loc + skew * T + sqrt(W) * N(0, scale)``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesmix.arrays import Array, Params, Symbolic
from bayesmix.kernels.compiler import Routine
from bayesmix.kernels.dense import cholesky
from bayesmix.priors.laws import Gamma, Law

HALF_NORMAL_MEAN, HALF_NORMAL_VARIANCE = math.sqrt(2 / math.pi), 1 - 2 / math.pi


@dataclass(frozen=True)
class Shape:
    """A parameter of the law of W. EM works with its logarithm if it is positive."""

    name: str
    prior: Law
    starts: tuple[float, ...]
    bounds: tuple[float, float]  # of EM's search
    information: float  # about that of one observed W, on EM's scale

    @property
    def positive(self) -> bool:
        return self.prior.support == "positive"


DF = Shape("df", Gamma(2, 0.1), starts=(4, 10, 30), bounds=(0.2, 1e6), information=0.5)


class Mixing(NamedTuple):
    """The law of W: the name of a PyMC distribution, and its parameters."""

    name: str
    parameters: dict[str, Symbolic]

    def draw(self, rng: np.random.Generator) -> Array:
        return self.parameters["beta"] / np.maximum(rng.gamma(self.parameters["alpha"]), 1e-150)


def inverse_gamma(df: Symbolic) -> Mixing:
    return Mixing("InverseGamma", {"alpha": df / 2, "beta": df / 2})


def half_normal_sizes(_: Any, **__: Symbolic) -> tuple[float, float, float]:
    """Those of ``T = |U|``, as if W were 1: the true moments need not exist."""
    return HALF_NORMAL_MEAN, HALF_NORMAL_VARIANCE, 1.0


@dataclass(frozen=True, repr=False)
class Family:
    """
    Attributes
    ----------
    prepare, terms
        The density, in the form that `kernels.sweep` calls.
    mixing
        The law of W, given the shape parameters by name. Without one, W is 1.
    skewed
        Whether there is a `skew`, with ``T = sqrt(W) |U|`` for a standard normal U.
    sizes
        Typical values (m, v, w) of the mean and variance of T and of W, given NumPy or
        ``pytensor.tensor`` and the shape parameters. They define ``centre = loc + m skew`` and
        ``spread = w scale + v Delta Delta'``.
    """

    name: str
    prepare: Routine
    terms: Routine
    shapes: tuple[Shape, ...] = ()
    mixing: Callable[..., Mixing] | None = None
    skewed: bool = False
    sizes: Callable[..., tuple[Symbolic, Symbolic, Symbolic]] = half_normal_sizes

    def __repr__(self) -> str:
        return self.name

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Those of one component."""
        return ("loc", "scale", *(["skew"] if self.skewed else []), *(shape.name for shape in self.shapes))

    @property
    def most_shifts(self) -> int:
        """T has this many entries, or p if that is fewer."""
        return int(self.skewed)

    @property
    def kernel(self) -> tuple[int, int, int]:
        return self.prepare.address, self.terms.address, self.most_shifts

    def compose(
        self, params: dict[str, Symbolic], mixing: Symbolic, half_normal: Symbolic, noise: Symbolic
    ) -> Symbolic:
        """Y from its parts: W (..., 1), |U| (..., q) and ``N(0, scale)`` (..., p)."""
        shift = params["skew"] * half_normal if self.skewed else 0
        return params["loc"] + mixing**0.5 * (shift + noise)

    def draw(self, params: Params, rng: np.random.Generator) -> Array:
        """One row (..., p) from each component of a batch."""
        *batch, p = params["loc"].shape
        mixing = self.mixing(**self.shape_values(params)).draw(rng) if self.mixing else np.ones(batch)
        half_normal = np.abs(rng.normal(size=(*batch, min(self.most_shifts, p))))
        noise = np.matvec(cholesky(params["scale"]), rng.normal(size=(*batch, p)))
        return self.compose(params, mixing[..., None], half_normal, noise)

    def shape_values(self, params: dict[str, Symbolic]) -> dict[str, Symbolic]:
        return {shape.name: params[shape.name] for shape in self.shapes}

    def size_arrays(self, params: Params) -> list[Array]:
        """`sizes`, with one value for each component."""
        sizes = self.sizes(np, **self.shape_values(params))
        return [np.broadcast_to(size, params["weight"].shape) for size in sizes]

    def skew_matrix(self, params: Params) -> Array:
        """Delta, of shape (..., p, q)."""
        if not self.skewed:
            return np.empty((*params["loc"].shape, 0))
        return params["skew"][..., None]

    def centre(self, params: Params) -> Array:
        if not self.skewed:
            return params["loc"]
        return params["loc"] + self.size_arrays(params)[0][..., None] * params["skew"]

    def spread(self, params: Params) -> Array:
        _, variance, size = (value[..., None, None] for value in self.size_arrays(params))
        delta = self.skew_matrix(params)
        return size * params["scale"] + variance * (delta @ delta.mT)
