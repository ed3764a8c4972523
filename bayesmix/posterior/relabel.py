"""One labelling of the components for all draws.

References
----------
Stephens (2000), Dealing with label switching in mixture models, JRSS B 62, 795-809.
"""

from functools import lru_cache

import numpy as np

from bayesmix._utils.arrays import Array, strided
from bayesmix._utils.matching import best_orders
from bayesmix.posterior.density import LogDensity

# Labels are plain from a few dozen rows of each component, found among enough rows to show a rare one.
ROWS_EACH = 64
MAX_SEARCHED = 20_000
MIN_MEMBERSHIP = 1e-6  # so that one row cannot outvote the rest
INERTIA = 1e-9  # the gain that a change of label needs, so that empty components are left in peace
MAX_PASSES = 10  # two are usual; the limit only ends a cycle between equally good labellings
DRAWS_AT_ONCE = 256
MAX_KEPT = 20_000_000  # memberships, from one pass to the next
ALIGNING_DRAWS = 50  # enough for a mean membership, since all of a mode's draws have one labelling


def _reference_rows(target: LogDensity, pivot: Array) -> tuple[Array, Array]:
    """Choose rows from every component of the pivot, small ones too, and give their memberships (K, rows)."""
    searched = np.arange(0, target.n_rows, max(target.n_rows // MAX_SEARCHED, 1))
    (membership,) = target.memberships(pivot[None], searched)
    groups = (np.flatnonzero(membership.argmax(axis=0) == k) for k in range(len(membership)))
    chosen = np.sort(np.concatenate([strided(group, ROWS_EACH) for group in groups]))
    return searched[chosen], membership[:, chosen]


def relabel(target: LogDensity, positions: Array, pivot: Array) -> Array:
    """Permute the components of each position (S, size) to agree with the others'.

    The pivot, one position, only gives the first guess.
    """
    symmetry = target.symmetry
    order = np.tile(np.arange(symmetry.n_components), (len(positions), 1))
    if symmetry.trivial:
        return target.permuted(positions, order)
    rows, consensus = _reference_rows(target, pivot)
    inertia = INERTIA * np.eye(symmetry.n_components)

    @lru_cache(maxsize=MAX_KEPT // (DRAWS_AT_ONCE * consensus.size))
    def memberships(start: int) -> Array:
        return target.memberships(positions[start : start + DRAWS_AT_ONCE], rows)

    for _ in range(MAX_PASSES):
        previous = order.copy()
        log_consensus = np.log(consensus + MIN_MEMBERSHIP)
        log_consensus -= log_consensus.mean(axis=0)
        consensus = np.zeros_like(consensus)
        for start in range(0, len(positions), DRAWS_AT_ONCE):
            chosen = slice(start, start + DRAWS_AT_ONCE)
            membership = memberships(start)
            order[chosen] = best_orders(log_consensus @ membership.mT + inertia, symmetry.kinds)
            consensus += membership[np.arange(len(membership))[:, None], order[chosen]].sum(axis=0) / len(
                order
            )
        if (order == previous).all():
            break
    return target.permuted(positions, order)


def aligned(target: LogDensity, chains: Array, pivot: Array) -> Array:
    """Put the draws of another mode under the one permutation that best matches the pivot's clusters."""
    positions = chains.reshape(-1, target.size)
    rows, theirs = _reference_rows(target, pivot)
    ours = target.memberships(strided(positions, ALIGNING_DRAWS), rows).mean(axis=0)
    order = best_orders((theirs @ ours.T)[None], target.symmetry.kinds)
    return target.permuted(positions, order.repeat(len(positions), axis=0)).reshape(chains.shape)
