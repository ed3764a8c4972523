"""One labelling of the components for all draws, by Stephens' method."""

import numpy as np

from bayesmix._utils.arrays import Array, Params, take
from bayesmix._utils.matching import best_orders
from bayesmix.data.rows import Rows
from bayesmix.inference.target import Target
from bayesmix.model import likelihood
from bayesmix.model.problem import Problem

ROWS_EACH = 64  # rows of each component that draws are compared on
FLOOR = 1e-6  # on a membership, so that one row cannot outvote the rest


def _reference_rows(problem: Problem, pivot: Params) -> tuple[Rows, Array]:
    """Rows from every component of the pivot, small ones too, and their memberships (K, rows)."""
    values = problem.table.fitted
    values = values[:: max(len(values) // 20_000, 1)]
    membership = likelihood.by_row(problem.family, values, pivot)[1][0, : problem.n_components]
    groups = (np.flatnonzero(membership.argmax(axis=0) == k) for k in range(problem.n_components))
    rows = np.sort(np.concatenate([group[:: len(group) // ROWS_EACH + 1] for group in groups]))
    return values[rows], membership[:, rows]


def relabel(target: Target, positions: Array, pivot: Array) -> Array:
    """Permute each draw's components to agree with the others'. The pivot only gives the first guess."""
    problem = target.problem
    order = np.tile(np.arange(problem.n_components), (len(positions), 1))
    if np.bincount(problem.kinds).max() == 1:
        return target.permuted(positions, order)
    rows, consensus = _reference_rows(problem, target.params(pivot[None]))
    params = target.params(positions)
    for _ in range(10):
        previous = order.copy()
        log_consensus = np.log(consensus + FLOOR)
        # Only a change of label that gains something is made, so empty components are left in peace.
        inertia = 1e-9 * np.eye(problem.n_components)
        consensus = np.zeros_like(consensus)
        for start in range(0, len(positions), 256):
            chosen = slice(start, start + 256)
            membership = likelihood.by_row(problem.family, rows, take(params, chosen))[1][
                :, : problem.n_components
            ]
            order[chosen] = best_orders(
                (log_consensus - log_consensus.mean(axis=0)) @ membership.mT + inertia,
                problem.kinds,
            )
            consensus += membership[np.arange(len(membership))[:, None], order[chosen]].sum(axis=0) / len(
                order
            )
        if (order == previous).all():
            break
    return target.permuted(positions, order)


def aligned(target: Target, chains: Array, pivot: Array) -> Array:
    """Draws of another mode, all under the one permutation that best matches the pivot's clusters."""
    positions = chains.reshape(-1, target.size)
    rows, theirs = _reference_rows(target.problem, target.params(pivot[None]))
    ours = likelihood.averaged(
        target.problem.family, rows, target.params(positions[:: len(positions) // 50 + 1])
    )[1]
    order = best_orders((theirs @ ours[:, : len(theirs)])[None], target.problem.kinds).repeat(
        len(positions), axis=0
    )
    return target.permuted(positions, order).reshape(chains.shape)
