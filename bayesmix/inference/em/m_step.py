"""EM's update, which is read off one sweep's sums."""

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.kernels.linalg.dense import drawn_back, inverse, solve
from bayesmix.kernels.sweep.arguments import Sums
from bayesmix.model.problem import Problem
from bayesmix.schema.bijections import BIJECTIONS
from bayesmix.schema.scales import Dense, Scale, scale_of
from bayesmix.structures.base import Moments

MIN_SECOND_MOMENT = 1.1  # of T, over its squared mean; at 1 the regression on (1, T) would be singular


def _regression(scale: Scale, grad_location: Array, latent: Array, column: Array) -> Array:
    """Return the change in some columns of (loc, Delta): a regression of the rows on (1, T), weighted by 1/W.

    Each row of `column` says which entry of every feature is free.
    """
    p, columns = grad_location.shape[-2:]
    if columns == len(column):  # every entry is free, so the features do not interact
        return scale.times(grad_location) @ inverse(latent)
    feature = np.tile(np.arange(p), len(column))
    column = column.ravel()
    step = np.zeros_like(grad_location)
    information = (
        scale.solve(np.eye(p))[..., feature[:, None], feature] * latent[..., column[:, None], column]
    )
    step[..., feature, column] = solve(information, grad_location[..., feature, column])
    return step


def _location_step(problem: Problem, scale: Scale, sums: Sums) -> Array:
    grad_location = sums.grad_location
    latent = sums.latent
    p = problem.table.p
    # For each entry of `skew`, this is the column of (loc, Delta) that it stands in.
    shift = 1 + problem.family.shift.columns(p) if problem.family.shift else np.zeros(p, dtype=int)
    if problem.family.construct and problem.family.skewed:  # with no true T, its squares may be too small
        least = MIN_SECOND_MOMENT * latent[..., 1, 0] ** 2 / latent[..., 0, 0]
        latent[..., 1, 1] = np.maximum(latent[..., 1, 1], least)
    if not (problem.structure.ties_loc and problem.family.skewed):
        return _regression(
            scale, grad_location, latent, np.array([0 * shift, shift][: 1 + problem.family.skewed])
        )
    # `loc` will not take its whole step, so the skew must not count on it.
    of_skew = _regression(scale, grad_location[..., 1:], latent[..., 1:, 1:], shift[None] - 1)
    of_loc = (scale.times(grad_location[..., :1]) - of_skew @ latent[..., 1:, :1]) / latent[..., :1, :1]
    return np.concatenate([of_loc, of_skew], axis=-1)


def _shape_steps(problem: Problem, params: Params, sums: Sums, count: Array) -> Params:
    family = problem.family
    new = {}
    for slot, shape in enumerate(family.shapes):
        free, bound, pullback = BIJECTIONS[shape.prior.support]
        score = pullback(params[shape.name], sums.grad_shape[..., slot])
        information = count * shape.information(problem.table.p, **family.shape_values(params))
        if problem.tied_shape:
            score = score.sum(axis=1, keepdims=True)
            information = information.sum(axis=1, keepdims=True)
        moved = bound(free(params[shape.name]) + np.clip(score / information, -1, 1))
        new[shape.name] = np.clip(moved, *shape.bounds)
    return new


def m_step(problem: Problem, params: Params, sums: Sums, penalised: Sums) -> tuple[Params, Moments]:
    """Maximise EM's bound in the weights and a free `loc` and `skew`; take one scoring step in the shapes.

    The moments are for the structure to fit. The locations follow `penalised`, which is `sums` unless there
    is a penalty on them.
    """
    count = sums.counts[:, : problem.n_components]
    scale = scale_of(params)
    step = _location_step(problem, scale, penalised)
    per_row = 1 / count[..., None, None]
    partner = step @ sums.latent / 2 - scale.times(sums.grad_location)
    scatter = scale.scatter(sums.grad_scale * per_row, step * per_row, partner)
    if problem.family.construct and isinstance(scatter, Dense):  # with no true W, it may overshoot
        scatter = Dense(drawn_back(scatter.scale, scale.matrix))
    new = problem.gate.update(sums.counts) | {"loc": params["loc"] + step[..., 0]}
    if problem.family.skewed:
        new["skew"] = params["skew"] + step[..., 1:].sum(axis=-1)
    moments = Moments(scatter, count, new["loc"], sums.latent[..., 0, 0] / count)
    return new | _shape_steps(problem, params, sums, count), moments
