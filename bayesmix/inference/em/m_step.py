"""EM's update, which is read off one sweep's sums."""

import numpy as np

from bayesmix._utils.arrays import Array, Params, outer
from bayesmix.inference.em.covariates import gate_step, shift_step
from bayesmix.inference.em.lasso import Lasso
from bayesmix.kernels.linalg.dense import drawn_back, inverse, solve
from bayesmix.kernels.sweep.arguments import Sums
from bayesmix.model.effects import n_regressors
from bayesmix.model.problem import Problem
from bayesmix.schema.bijections import BIJECTIONS
from bayesmix.schema.scales import Dense, Scale, scale_of
from bayesmix.structures.base import Moments

MIN_SECOND_MOMENT = 1.1  # of T, over its squared mean; at 1 the regression on (1, T) would be singular


def _regression(scale: Scale, grad_location: Array, latent: Array, column: Array) -> Array:
    """Return the change in some columns of (B, Delta): a regression of the rows on (x, T), weighted by 1/W.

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


def _without_fixed(
    problem: Problem, grad_location: Array, latent: Array, regressors: int
) -> tuple[Array, Array]:
    """Take the columns of (B, Delta) that are held out of the regression, so that their step is 0."""
    fixed = problem.space.fixed
    if not fixed.values:
        return grad_location, latent
    held = np.zeros(latent.shape[1:3], dtype=bool)
    held[:, 0] = fixed.holds("loc")
    held[:, regressors:] = fixed.holds("skew")[:, None]
    return grad_location * ~held[:, None], np.where(outer(~held, ~held), latent, np.eye(held.shape[1]))


def _location_step(problem: Problem, scale: Scale, sums: Sums, regressors: int) -> Array:
    grad_location = sums.grad_location
    latent = sums.latent
    family = problem.family
    p = problem.table.p
    # For `loc`, each slope and `skew`, these are the columns of (B, Delta) that its entries stand in.
    columns = np.repeat(np.arange(regressors)[:, None], p, axis=1)
    if family.shift:
        columns = np.vstack([columns, regressors + family.shift.columns(p)])
    if family.construct and family.skewed:  # with no true T, its squares may be too small
        crossed = latent[..., -1, :-1]
        least = MIN_SECOND_MOMENT * np.vecdot(crossed, solve(latent[..., :-1, :-1], crossed))
        latent[..., -1, -1] = np.maximum(latent[..., -1, -1], least)
    grad_location, latent = _without_fixed(problem, grad_location, latent, regressors)
    if not (problem.structure.ties_loc and len(columns) > 1):
        return _regression(scale, grad_location, latent, columns)
    # `loc` will not take its whole step, so the others must not count on it.
    others = _regression(scale, grad_location[..., 1:], latent[..., 1:, 1:], columns[1:] - 1)
    of_loc = (scale.times(grad_location[..., :1]) - others @ latent[..., 1:, :1]) / latent[..., :1, :1]
    return np.concatenate([of_loc, others], axis=-1)


def _shape_steps(problem: Problem, params: Params, sums: Sums, count: Array) -> Params:
    family = problem.family
    new = {}
    for slot, shape in enumerate(family.shapes):
        free, bound, pullback = BIJECTIONS[shape.prior.support]
        score = pullback(params[shape.name], sums.grad_shape[..., slot])
        if shape.moves_loc:
            of_loc = np.vecdot(sums.grad_location[..., 0], params["skew"])
            score = score + np.where(problem.space.fixed.holds("loc"), 0, of_loc)
        information = count * shape.information(problem.table.p, **family.shape_values(params))
        if problem.tied_shape:
            score = score.sum(axis=1, keepdims=True)
            information = information.sum(axis=1, keepdims=True)
        moved = bound(free(params[shape.name]) + np.clip(score / information, -1, 1))
        new[shape.name] = np.clip(moved, *shape.bounds)
    return new


def m_step(
    problem: Problem, params: Params, sums: Sums, penalised: Sums, lasso: Lasso | None = None
) -> tuple[Params, Moments]:
    """Maximise EM's bound in the weights and a free `loc` and `skew`; take one scoring step in the shapes.

    The moments are for the structure to fit. The locations follow `penalised`, which is `sums` unless there
    is a penalty on them.
    """
    count = sums.counts[:, : problem.n_components]
    scale = scale_of(params)
    regressors = n_regressors(params)
    step = _location_step(problem, scale, penalised, regressors)
    shift = problem.family.shift
    new = {"skew": params["skew"] + shift.pullback(step[..., regressors:])} if shift else {}
    if lasso:
        centre = problem.family.centre(params | new | {"loc": params["loc"] + step[..., 0]})
        step[..., 0] += lasso.pull(params, centre, sums.latent[..., 0, 0])
    per_row = 1 / count[..., None, None]
    partner = step @ sums.latent / 2 - scale.times(sums.grad_location)
    scatter = scale.scatter(sums.grad_scale * per_row, step * per_row, partner)
    if problem.family.construct and isinstance(scatter, Dense):  # with no true W, it may overshoot
        scatter = Dense(drawn_back(scatter.scale, scale.matrix))
    new |= problem.gate.update(sums.counts) | {"loc": params["loc"] + step[..., 0]}
    new |= problem.space.fixed.applied(_shape_steps(problem, params, sums, count))
    if shift:
        raised = np.asarray(shift.threshold(new) - shift.threshold(params))
        new["loc"] += raised[..., None] * shift.total(new["skew"])
    if regressors > 1:
        new["loc_slope"] = params["loc_slope"] + step[..., 1:regressors].mT
    for predictor in problem.space.predictors:
        if predictor.target == "weight":
            new |= gate_step(predictor, params, sums)
        elif predictor.shift:
            new |= shift_step(predictor, params, new, sums, problem.structure.ties_loc)
    new = problem.space.fixed.applied(new)
    moments = Moments(scatter, count, new["loc"], sums.latent[..., 0, 0] / count)
    return new, moments
