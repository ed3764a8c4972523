"""EM's update and the gradient, both read off one sweep's sums."""

import numpy as np

from bayesmix.arrays import Array, Params
from bayesmix.kernels.dense import inverse, solve
from bayesmix.kernels.sweep import Sums
from bayesmix.priors.bijections import BIJECTIONS
from bayesmix.problem import Problem


def _shift_of_feature(sums: Sums) -> Array:
    """For each entry of `skew`, the column of (loc, Delta) that it stands in."""
    p, columns = sums.by_location.shape[-2:]
    return np.minimum(1 + np.arange(p), columns - 1)


def gradient(problem: Problem, values: Params, sums: Sums) -> Params:
    by_value = {
        "weight": sums.counts / values["weight"],
        "loc": sums.by_location[..., 0],
        "skew": sums.by_location[..., np.arange(problem.table.p), _shift_of_feature(sums)],
    }
    by_shape = {shape.name: sums.by_shape[..., slot] for slot, shape in enumerate(problem.family.shapes)}
    return by_value | by_shape | problem.structure.pullback(values, sums.by_scale)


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


def m_step(problem: Problem, values: Params, scale: Array, sums: Sums) -> Params:
    """Maximise EM's bound in the weights, locations and scales; take one scoring step in the shapes."""
    count = sums.counts
    step = _location_step(scale, sums)
    crossed = step @ (scale @ sums.by_location).mT
    change = 2 * scale @ sums.by_scale @ scale - crossed - crossed.mT + step @ sums.latent @ step.mT
    new = problem.structure.update(scale + change / count[..., None, None], count)
    new["weight"] = count / count.sum(axis=1, keepdims=True)
    new["loc"] = values["loc"] + step[..., 0]
    if problem.family.skewed:
        new["skew"] = values["skew"] + step[..., 1:].sum(axis=-1)
    for slot, shape in enumerate(problem.family.shapes):
        free, bound, pullback = BIJECTIONS[shape.prior.support]
        score = pullback(values[shape.name], sums.by_shape[..., slot]) / count
        moved = bound(free(values[shape.name]) + np.clip(score / shape.information, -1, 1))
        new[shape.name] = np.clip(moved, *shape.bounds)
    return new
