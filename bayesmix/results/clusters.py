"""Which components make up each cluster of a two-level mixture.

The likelihood is that of one flat mixture, and cannot tell. Known classes have their own components; the
others are joined where they overlap most.
"""

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.model.problem import Problem


def owners(problem: Problem, draws: Params) -> Array:
    """Return the cluster of each component, and then that of each group outside them."""
    span = problem.gate.n_subcomponents
    first = problem.n_known
    owner = problem.gate.clusters(problem.n_components)
    if span == 1:
        return owner
    rows = problem.table.fitted[:: len(problem.table.fitted) // 20_000 + 1]
    free = problem.likelihood.averaged(rows, draws)[1][:, first : problem.n_components]
    frequency = rows.frequency
    together = free.T * frequency @ free
    count = frequency @ free + 1e-300
    parts = np.eye(free.shape[1])
    while len(parts) > free.shape[1] // span:
        # The share of the smaller one's rows that the other could have had.
        overlap = parts @ together @ parts.T / np.minimum.outer(parts @ count, parts @ count)
        i, j = sorted(np.unravel_index(np.argmax(np.where(np.eye(len(parts)), -1, overlap)), overlap.shape))
        parts[i] += parts[j]
        parts = np.delete(parts, j, axis=0)
    owner[first : problem.n_components] = first // span + np.arange(len(parts)) @ parts
    return owner


def merged(membership: Array, owner: Array, axis: int = -1) -> Array:
    """Return the clusters' memberships, from the components'."""
    if owner[-1] == len(owner) - 1:
        return membership
    return np.moveaxis(np.moveaxis(membership, axis, -1) @ np.eye(owner.max() + 1)[owner], -1, axis)
