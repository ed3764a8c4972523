"""Other clusterings that explain the data about as well as the one that a fit reports."""

from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params, strided, take
from bayesmix._utils.matching import best_orders
from bayesmix.model.problem import Problem

AS_GOOD = 3.0  # in log density: odds of 20, below which Kass and Raftery do not call evidence strong
OTHER_CLUSTERING = 0.03  # the share of the rows that must change their cluster; fewer are its fringe
MAX_COMPARED = 64
MAX_ROWS = 20_000


class Rival(NamedTuple):
    """Another local maximum, beside a fit that is a single point."""

    behind: float  # in log-likelihood, or for MAP in log posterior density
    moved: int  # rows that it gives to another cluster

    def __str__(self) -> str:
        return (
            f"RIVAL: another fit is about as good, {self.behind:.2f} lower in log density, and moves "
            f"{self.moved} rows to other clusters. method='nuts' weighs the two."
        )


def moved_shares(problem: Problem, candidates: Params) -> Array:
    """Return the share of the rows that each fit of a batch clusters otherwise than the first does."""
    rows = strided(problem.table.fitted, MAX_ROWS)
    membership = problem.likelihood.by_row(rows, candidates)[1]
    member = membership.argmax(axis=1)[:, None] == np.arange(membership.shape[1])[:, None]
    overlap = (member[0] * rows.frequency) @ member.mT
    kept = np.take_along_axis(overlap, best_orders(overlap)[..., None], axis=2).sum(axis=(1, 2))
    return 1 - kept / rows.frequency.sum()


def find_rival(problem: Problem, candidates: Params, behind: Array) -> Rival | None:
    """Find the best fit that has other clusters than the first, if it is about as good."""
    near = np.flatnonzero(behind[1:] < AS_GOOD)[:MAX_COMPARED] + 1
    if not near.size:
        return None
    share = moved_shares(problem, take(candidates, [0, *near]))[1:]
    if share.max() < OTHER_CLUSTERING:
        return None
    # Variants of the first that differ in a few rows must not hide a fit that differs in many.
    best = np.where(share >= max(OTHER_CLUSTERING, share.max() / 2), behind[near], np.inf).argmin()
    return Rival(max(float(behind[near[best]]), 0.0), round(share[best] * problem.table.size))
