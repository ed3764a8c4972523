"""A family's stochastic representation as a PyTensor graph."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesmix.arrays import Symbolic
from bayesmix.families.base import Family
from bayesmix.families.mixing import Mixing
from bayesmix.graph import gig

CORE_DIMS = {"loc": "p", "scale": "p,p", "skew": "p"}


def distribution_of(law: Mixing) -> Any:
    name = type(law).__name__
    return getattr(gig, name, None) or getattr(pm, name)


def draw_rows(
    family: Family, params: dict[str, Symbolic], factor: Symbolic, shape: tuple[Any, ...], rng: Any
) -> tuple[Any, Symbolic]:
    """Rows (*shape, p) from one component's parameters each; `factor` is the Cholesky factor of `scale`."""
    p, mixing = factor.shape[-1], pt.ones(())
    if family.mixing:
        law = family.mixing(**family.shape_values(params))
        rng, mixing = distribution_of(law).dist(**law._asdict(), size=shape, rng=rng, return_next_rng=True)
    rng, normal = pt.random.normal(size=(*shape, 2, p), rng=rng, return_next_rng=True)
    noise = (factor * normal[..., 0, None, :]).sum(axis=-1)
    half_normal = abs(normal[..., 1, :] if family.most_shifts > 1 else normal[..., 1, 0, None])
    return rng, family.compose(params, mixing[..., None], half_normal, noise)
