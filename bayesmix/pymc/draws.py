"""The randomness that a family's rows are built from, as a PyTensor graph."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesmix._utils.arrays import Symbolic
from bayesmix.families.base import Family
from bayesmix.families.mixing import Mixing
from bayesmix.pymc import gig
from bayesmix.pymc.ops import PYTENSOR

LETTERS = {"component": "k", "feature": "p", "other_feature": "p", "factor": "r", "direction": "q"}


def signature_of(dims: tuple[str, ...]) -> str:
    """Write dims as one argument of a generalised ufunc's signature."""
    return f"({','.join(LETTERS.get(dim, dim) for dim in dims)})"


def distribution_of(law: Mixing) -> Any:
    name = type(law).__name__
    return getattr(gig, name, None) or getattr(pm, name)


def dense_scale(params: dict[str, Symbolic]) -> Symbolic:
    if "scale" in params:
        return params["scale"]
    own = params["uniqueness"]
    loadings = params["loadings"]
    return PYTENSOR.matmul(loadings, loadings.mT) + own[..., None] * pt.eye(own.shape[-1])


class GraphSource:
    """A `families.source.Source` for a batch of this shape. `factor` is the Cholesky factor of `scale`."""

    xp: Any = pt

    def __init__(self, factor: Symbolic, shape: tuple[Any, ...], rng: Any) -> None:
        self.factor = factor
        self.shape = shape
        self.rng = rng
        self.p = factor.shape[-1]

    def normal(self, count: Symbolic) -> Symbolic:
        self.rng, normal = pt.random.normal(size=(*self.shape, count), rng=self.rng, return_next_rng=True)
        return normal

    def draw(self, law: Mixing) -> Symbolic:
        options = {"size": self.shape, "rng": self.rng, "return_next_rng": True}
        self.rng, drawn = distribution_of(law).dist(**law._asdict(), **options)
        return drawn[..., None]

    def noise(self) -> Symbolic:
        return (self.factor * self.normal(self.p)[..., None, :]).sum(axis=-1)

    def solve(self, vector: Symbolic) -> Symbolic:
        return pt.linalg.cho_solve((self.factor, True), vector, b_ndim=1)


def rows_of_components(
    family: Family, params: dict[str, Symbolic], label: Symbolic, shape: tuple[Symbolic, ...], rng: Symbolic
) -> tuple[Symbolic, Symbolic]:
    """Return the next generator, and a row from each label's component. `loc` may differ by row."""
    loc = params["loc"]
    chosen = {name: value[label] for name, value in params.items() if name not in ("weight", "loc")}
    if loc.ndim == 2:
        chosen["loc"] = loc[label]
    else:
        own = pt.eq(label[..., None], pt.arange(loc.shape[-2]))
        chosen["loc"] = (loc * own[..., None]).sum(axis=-2)
    source = GraphSource(pt.linalg.cholesky(dense_scale(params))[label], shape, rng)
    rows = family.rows(chosen, source)
    return source.rng, rows
