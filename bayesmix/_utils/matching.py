"""The best one-to-one matching of labels, for a batch."""

import numpy as np

from bayesmix._utils.arrays import Array


def best_orders(agreement: Array, kinds: Array | None = None) -> Array:
    """Return, for each matrix (new label, old label), the old label of each new one.

    Labels keep to their kinds.
    """
    if kinds is not None and kinds.any():
        order = np.empty(agreement.shape[:2], dtype=int)
        for alike in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
            order[:, alike] = alike[best_orders(agreement[:, alike[:, None], alike])]
        return order
    agreement = np.nan_to_num(agreement, nan=-1e100, posinf=1e100, neginf=-1e100)
    order = agreement.argmax(axis=2)
    for draw in np.flatnonzero((np.sort(order, axis=1) != np.arange(order.shape[1])).any(axis=1)):
        from scipy.optimize import linear_sum_assignment  # slow to import, and often not needed

        order[draw] = linear_sum_assignment(agreement[draw], maximize=True)[1]
    return order
