"""The sampler's coordinates for axes and for loadings.

No coordinates serve everywhere for either, so each component's are taken in an orthogonal `basis`. The priors
are the same in every basis, and so is the posterior; the sampler takes one that puts its start in the middle.
"""

from dataclasses import dataclass

import numpy as np

from bayesmix._utils.arrays import Array, Params, Symbolic, diagonal, with_positive_diagonal
from bayesmix._utils.matching import best_orders
from bayesmix.kernels.linalg.matrices import GIVENS, TRAPEZOID, givens_sines
from bayesmix.schema.algebra import Algebra, batched
from bayesmix.schema.variables import Variable


def below_diagonal(p: int, d: int) -> tuple[Array, Array]:
    """Return the columns and the rows of those entries of a matrix (p, d), column by column."""
    columns, rows = np.triu_indices(d, 1, p)
    return columns, rows


@dataclass(frozen=True)
class Orientation:
    """Orthonormal `axes` (p, d) as a product of plane rotations.

    `turn` holds their sines s, as (1 + s)/2. The prior is uniform, and makes them independent beta variables.
    """

    tied: bool
    only_span: bool = False  # whether rotations among the axes change nothing
    unordered: tuple[
        str, ...
    ] = ()  # if any order of the axes gives the same model, the variables that follow it
    part = "axes"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable.each("turn", ("below",), "unit", self.tied),)

    def constants(self, p: int, ranks: Array) -> Params:
        """Return the constants for components that each keep this many of the axes."""
        j, i = below_diagonal(p, ranks.max())
        d = ranks[:, None]
        used = (j < d) & ((i >= d) | (not self.only_span))
        beta = np.where(used, i - d + j + 1 if self.only_span else i - j, 4) / 2
        return {"kept": 1.0 * (np.arange(ranks.max()) < d), "used": 1.0 * used, "turn_law": beta}

    def basis(self, axes: Array) -> Array:
        return np.linalg.qr(axes, mode="complete").Q

    def decode(self, values: dict[str, Symbolic], algebra: Algebra) -> Symbolic:
        (local,) = algebra.apply(GIVENS, None, values["used"] * (2 * values["turn"] - 1), values["kept"])
        return algebra.matmul(values["basis"], local)

    def encode(self, values: Params) -> Params:
        local = values["basis"].mT @ values["axes"]
        moved = {}
        if self.unordered:  # the copy that is nearest to the basis
            order = best_orders(np.nan_to_num(local**2).sum(axis=1))[:, None]
            local = np.take_along_axis(local, order[:, None], -1)
            moved = {name: np.take_along_axis(values[name], order, -1) for name in self.unordered}
        if self.only_span:
            for k, d in enumerate(values["kept"].sum(axis=1).astype(int)):
                local[:, k, :, :d] @= np.linalg.qr(local[:, k, d - 1 :: -1, :d].mT).Q[..., ::-1]
        rotation = np.clip((1 + batched(givens_sines, local)[0]) / 2, 1e-15, 1 - 1e-15)
        return moved | {"turn": np.where(values["used"] > 0, rotation, values.get("turn", 0.5))}


@dataclass(frozen=True)
class Trapezoid:
    """A `root` (p, d), up to a rotation of its columns, as a matrix that is 0 above its diagonal.

    With gamma laws for the squared diagonal, `pivot`, the prior of ``root root'`` is that of independent
    normal entries (Leung and Drton, 2016), whatever the order of the features.
    """

    tied: bool
    part = "root"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (
            Variable.each("pivot", ("factor",), "positive", self.tied),
            Variable.each("loading", ("below",), "real", self.tied),
        )

    def basis(self, root: Array) -> Array:
        return np.linalg.svd(root).U

    def decode(self, values: dict[str, Symbolic], algebra: Algebra) -> Symbolic:
        (local,) = algebra.apply(TRAPEZOID, None, values["loading"], values["pivot"] ** 0.5)
        return algebra.matmul(values["basis"], local)

    def encode(self, values: Params) -> Params:
        local = np.linalg.qr(values["root"].mT @ values["basis"], mode="r").mT
        pivot = diagonal(local)
        columns, rows = below_diagonal(*local.shape[-2:])
        signed = with_positive_diagonal(local)
        return {"pivot": pivot**2 + 1e-300, "loading": signed[..., rows, columns]}


type Chart = Orientation | Trapezoid
