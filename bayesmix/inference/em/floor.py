"""The least spread that the data's resolution allows: ``h^2/12`` for values rounded to steps of h."""

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.kernels.linalg.dense import whitener
from bayesmix.model.problem import Problem
from bayesmix.schema.scales import Dense, Sketch
from bayesmix.structures.base import Moments


def floored(problem: Problem, params: Params) -> Params:
    """Return the parameters, with `scale` raised just enough in the directions in which `spread` is too
    narrow.
    """
    narrow = problem.degeneracy.narrower_than(params, 1.0)
    if not narrow.any():
        return params
    sd = np.sqrt(np.maximum(problem.table.floor, (1e-9 * problem.table.unit) ** 2))
    units = np.outer(sd, sd)
    spread = problem.family.spread(params).matrix / units
    narrow &= np.isfinite(spread).all(axis=(-2, -1))
    scale = params["scale"].copy()
    scale[narrow] += (
        _deficit(spread[narrow]) * units / problem.family.size_arrays(params)[2][narrow, None, None]
    )
    return params | {"scale": scale}


def widened(problem: Problem, params: Params, moments: Moments, narrow: Array) -> Moments:
    """Return moments for which a constrained structure's narrow components should clear the floor."""
    if isinstance(moments.scatter, Dense):
        return moments._replace(scatter=Dense(floored(problem, params | moments.scatter._asdict())["scale"]))
    least = problem.table.floor / problem.family.size_arrays(params)[2][..., None] * narrow[..., None]
    diagonal, crossed, regression = moments.scatter
    added = least if regression.size else np.maximum(least - diagonal, 0)
    return moments._replace(
        scatter=Sketch(diagonal + added, crossed + added[..., None] * regression, regression)
    )


def _deficit(matrices: Array) -> Array:
    """Return what must be added to make every eigenvalue at least 1. The inverse resolves the small ones."""
    white = np.nan_to_num(whitener(matrices + 0.5 * np.eye(matrices.shape[-1])), posinf=0, neginf=0)
    inverses, directions = np.linalg.eigh(white.mT @ white)
    return directions * (1.5 - 1 / np.maximum(inverses, 1 / 1.5))[..., None, :] @ directions.mT
