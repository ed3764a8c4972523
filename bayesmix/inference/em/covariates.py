"""EM's steps in the gate's slopes and in the samples' shifts, which have no closed form.

With g a component's score and h its information, an intercept moves by g/h. The slopes move by the terms'
precision times their scores, less what the intercept takes, over h. A sample's shift then takes the rest of
its own score: ``(g_m - h_m f_m)/(h_m + ridge)``, where f_m is what those two steps add in that sample.
"""

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.kernels.sweep.arguments import INFORMATION, PRECISION, SCORE, Sums
from bayesmix.model.effects import Predictor
from bayesmix.model.problem import Problem
from bayesmix.schema.scales import scale_of

MAX_STEP = 2.0  # in log odds, past which the curvature that gave the step no longer holds
LEAST_INFORMATION = 1e-9  # which is all that is left once covariates separate the components


def with_ridge(problem: Problem, params: Params, sums: Sums) -> Sums:
    """Subtract the penalty on the shifts. Without it they could trade with `weight` and `loc`."""
    for predictor in problem.space.predictors:
        if predictor.shift:
            shift = params[predictor.shift]
            pull = predictor.ridge * shift
            sums.log_likelihood[:] -= (pull * shift).reshape(len(shift), -1).sum(axis=1) / 2
            sums.by_sample[..., slice(1, PRECISION) if predictor.target == "loc" else SCORE] -= pull
    return sums


def _moved_samples(
    predictor: Predictor, score: Array, information: Array, ridge: Array, slope_step: Array, mean_step: Array
) -> Array:
    """Return each shift's step (S, K, M, p), for what the steps in the intercept and the slopes leave.

    `score` is (S, K, M, p), and `information` (S, K, M, 1). The other two steps are about the latter's mean.
    """
    between = predictor.terms.between
    centre = (information * between).sum(axis=2, keepdims=True) / information.sum(axis=2, keepdims=True)
    return (score - information * (mean_step + (between - centre) @ slope_step)) / (information + ridge)


def gate_step(predictor: Predictor, params: Params, sums: Sums) -> Params:
    """Take a damped Newton step for each component, with the terms' own covariance as that of its rows."""
    terms = predictor.terms
    count = params["weight"].shape[1]
    # Every component steps at once, so each counts on the others to come part of the way.
    stiffness = count / max(count - 1, 1)
    by_sample = stiffness * sums.by_sample[..., INFORMATION] + LEAST_INFORMATION
    information = by_sample.sum(axis=2, keepdims=True)
    shift = params.get("weight_shift", np.zeros(()))
    score = (sums.by_sample[..., SCORE] + predictor.ridge * shift).sum(axis=2, keepdims=True)
    centre = stiffness * sums.by_term[:, :, INFORMATION] / information
    step = (sums.by_term[:, :, SCORE] - centre * score) @ terms.precision / information
    step /= np.maximum(np.linalg.norm(step * terms.unit, axis=2, keepdims=True) / MAX_STEP, 1)
    mean_step = np.clip(score / information, -MAX_STEP, MAX_STEP)
    log_weight = np.log(params["weight"]) + mean_step[..., 0] - np.vecdot(centre, step)
    new = {"weight_slope": params["weight_slope"] + step} if predictor.slope else {}
    if predictor.shift:
        own = sums.by_sample[..., SCORE, None], by_sample[..., None], predictor.ridge
        moved = _moved_samples(predictor, *own, step[..., None], mean_step[..., None])
        intercept, slope, rest = predictor.split(shift[..., None] + np.clip(moved, -MAX_STEP, MAX_STEP))
        log_weight += intercept[..., 0]
        new = {name: value + slope[..., 0] for name, value in new.items()} | {"weight_shift": rest[..., 0]}
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    new = {name: predictor.about_mean(value) for name, value in new.items()}
    return new | {"weight": weight / weight.sum(axis=1, keepdims=True)}


def shift_step(predictor: Predictor, params: Params, new: Params, sums: Sums, ties_loc: bool) -> Params:
    """Move each sample's locations, once `new` has moved those of all samples."""
    scale = scale_of(params)
    information = sums.by_sample[..., PRECISION, None] + LEAST_INFORMATION
    score = scale.times(sums.by_sample[..., 1:PRECISION].mT).mT
    ridge = (scale.diagonal @ predictor.ridge)[
        ..., None, None
    ]  # a bound on the penalty's, in `scale`'s units
    mean_step = scale.times(sums.grad_location[..., :1]).mT / sums.latent[..., :1, :1]
    slope_step = new["loc_slope"] - params["loc_slope"] if predictor.slope else mean_step[:, :, :0]
    moved = _moved_samples(
        predictor, score, information, ridge, slope_step, 0 * mean_step if ties_loc else mean_step
    )
    intercept, slope, rest = predictor.split(params["loc_shift"] + moved, ties_loc)
    found = {"loc": new["loc"] + intercept, "loc_shift": rest}
    return found | ({"loc_slope": new["loc_slope"] + slope} if predictor.slope else {})
