"""EM's update and the gradient, both read off one sweep's sums."""

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.families.base import Family
from bayesmix.kernels.dense import inverse, solve
from bayesmix.kernels.sweep import Sums
from bayesmix.priors.bijections import BIJECTIONS


def _shift_of_feature(sums: Sums) -> Array:
    """For each entry of `skew`, the column of (loc, Delta) that it stands in."""
    p, columns = sums.by_location.shape[-2:]
    return np.minimum(1 + np.arange(p), columns - 1)


def gradient(family: Family, params: Params, sums: Sums) -> Params:
    count, by_noise = sums.counts[:, : params["weight"].shape[1]], {}
    if "noise" in params:
        by_noise["noise"] = sums.counts[:, -1] / params["noise"] - count.sum(axis=1) / (1 - params["noise"])
    return (
        by_noise
        | {
            "weight": count / params["weight"],
            "loc": sums.by_location[..., 0],
            "scale": sums.by_scale,
            "skew": sums.by_location[..., np.arange(params["loc"].shape[-1]), _shift_of_feature(sums)],
        }
        | {shape.name: sums.by_shape[..., slot] for slot, shape in enumerate(family.shapes)}
    )


def _location_step(scale: Array, sums: Sums) -> Array:
    """The change in (loc, Delta): a regression of the rows on (1, T), weighted by 1/W."""
    p, columns = sums.by_location.shape[-2:]
    if columns <= 2:  # every entry is free, so the features do not interact
        return scale @ sums.by_location @ inverse(sums.latent)
    feature = np.tile(np.arange(p), 2)
    column = np.concatenate([np.zeros(p, dtype=int), _shift_of_feature(sums)])
    information = inverse(scale)[..., feature[:, None], feature] * sums.latent[..., column[:, None], column]
    step = np.zeros_like(sums.by_location)
    step[..., feature, column] = solve(information, sums.by_location[..., feature, column])
    return step


def m_step(family: Family, params: Params, sums: Sums, by_location: Array) -> Params:
    """Maximise EM's bound in the weights, locations and free scales; take one scoring step in the shapes.

    The locations follow `by_location`, which is that of `sums` unless they are penalised.
    """
    count, scale = sums.counts[:, : params["weight"].shape[1]], params["scale"]
    step = _location_step(scale, sums._replace(by_location=by_location))
    crossed = step @ (scale @ sums.by_location).mT
    change = 2 * scale @ sums.by_scale @ scale - crossed - crossed.mT + step @ sums.latent @ step.mT
    new = {"scale": scale + change / count[..., None, None]}
    new["weight"] = count / count.sum(axis=1, keepdims=True)
    if "noise" in params:
        new["noise"] = np.maximum(sums.counts[:, -1] / sums.counts.sum(axis=1), 1e-12)
    new["loc"] = params["loc"] + step[..., 0]
    if family.skewed:
        new["skew"] = params["skew"] + step[..., 1:].sum(axis=-1)
    for slot, shape in enumerate(family.shapes):
        free, bound, pullback = BIJECTIONS[shape.prior.support]
        score = pullback(params[shape.name], sums.by_shape[..., slot]) / count
        moved = bound(
            free(params[shape.name])
            + np.clip(score / shape.information(**family.shape_values(params)), -1, 1)
        )
        new[shape.name] = np.clip(moved, *shape.bounds)
    return new
