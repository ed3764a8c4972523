"""Any family's hierarchy, with W and U as random variables and the labels summed out."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesmix._utils.arrays import Symbolic
from bayesmix.families.base import Family
from bayesmix.families.normal import NORMAL
from bayesmix.pymc.component import log_density
from bayesmix.pymc.draws import distribution_of


def _log_joint(
    value: Symbolic, weight: Symbolic, mean: Symbolic, mixing: Symbolic, scale: Symbolic
) -> Symbolic:
    """Components are ``N(mean, mixing * scale)``. Dividing by sqrt(W) leaves one matrix for each."""
    standardised = (value[..., None, :] - mean) / pt.sqrt(mixing)[..., None]
    normal = log_density(NORMAL, standardised, {"loc": 0, "scale": scale})
    return pt.log(weight) + normal - value.shape[-1] / 2 * pt.log(mixing)


def _log_density(value: Symbolic, *parameters: Symbolic) -> Symbolic:
    return pt.logsumexp(_log_joint(value, *parameters), axis=-1)


def _draws(weight: Symbolic, mean: Symbolic, mixing: Symbolic, scale: Symbolic, size: Any) -> Symbolic:
    return pm.Mixture.dist(weight, pm.MvNormal.dist(mean, mixing[..., None, None] * scale), size=size)


def declare_hierarchy(family: Family, params: dict[str, Symbolic], data: Symbolic) -> None:
    """Add the latent variables and the observed ``y`` to the model in context."""
    dims = family.latent_dims
    half_normal = None
    mixing = pt.ones((data.shape[0], params["weight"].shape[0]))
    if family.mixing:
        law = family.mixing(**family.shape_values(params))
        mixing = distribution_of(law)("W", **law._asdict(), dims=dims["W"])
    if "U" in dims:
        half_normal = pt.shape_padright(pm.HalfNormal("U", 1, dims=dims["U"]), 2 - len(dims["U"]))[:, None]
    mean = family.compose(params, mixing[..., None], half_normal, 0)
    observed = pm.CustomDist(
        "y",
        *(params["weight"], mean, mixing, params["scale"]),
        logp=_log_density,
        dist=_draws,
        signature="(k),(k,p),(k),(k,p,p)->(p)",
        observed=data,
        dims=("observation", "feature"),
    )
    observed.tag.log_joint = _log_joint  # for `from_pymc`
