"""Sharing a component's rows between two, one row at a time, by the normal law's posterior predictive.

References
----------
Dahl and Newcomb (2022), Sequentially allocated merge-split samplers for conjugate Bayesian nonparametric
models, Journal of Statistical Computation and Simulation 92.
Jain and Neal (2004), A split-merge Markov chain Monte Carlo procedure for the Dirichlet process mixture
model, JCGS 13.
"""

import math
from typing import Any, NamedTuple

from bayesmix._backend.lanes import Pointer, after
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.predictive import add_row, log_chance, side_size, start_side
from bayesmix.kernels.jump.proposals import ORDER, SIDES, SO_FAR, Room, pick, row_list
from bayesmix.kernels.jump.state import Members, Model, State

SCANS = 6  # further visits to the rows
MAX_SCANNED = 400  # rows; more settle on their sides in one visit


class Start(NamedTuple):
    anchors: tuple[int, int]  # each side's first row
    volume: float  # of both sides
    careful: bool  # whether the rows are visited again


@inline
def _shuffle(rng: Any, members: Members, order: Pointer) -> None:
    for i in range(members.size):
        other = pick(rng, i + 1)
        order[i] = order[other]
        order[other] = members.rows[i]


@helper
def allocate(
    rng: Any, model: Model, state: State, room: Room, members: Members, start: Start, draw: bool
) -> float:
    """Return the log probability that the rows go to their sides, 0 or 1, which are first drawn if `draw`.

    Rows of a known class go to the first. The rows are added in a random order, and may then be visited
    again. Only the last visit counts.
    """
    anchors, volume, careful = start
    p = model.shape.p
    rows = model.rows
    order = row_list(model, room, ORDER)
    sides = row_list(model, room, SIDES)
    so_far = row_list(model, room, SO_FAR)
    size = side_size(p)
    for s in range(2):
        start_side(model, state, after(room.work, s * size), anchors[s], volume)
        sides[anchors[s]] = s
    _shuffle(rng, members, order)
    scans = SCANS if careful and members.size <= MAX_SCANNED else 0
    total = 0.0
    for scan in range(scans + 1):
        for i in range(members.size):
            row = order[i]
            if row == anchors[0] or row == anchors[1]:
                continue
            weight = rows.weight[row]
            old = so_far[row] if scan else -1
            log_odds = log_chance(model, state, after(room.work, size), row, old == 1)
            log_odds -= log_chance(model, state, room.work, row, old == 0)
            new = 0
            if rows.known[row] < 0:
                odds = math.exp(-abs(log_odds))  # of the less likely side
                likelier = int(log_odds > 0)
                new = likelier if rng.random() * (1 + odds) < 1 else 1 - likelier
                if scan == scans:
                    new = new if draw else sides[row]
                    total -= math.log(1 + odds) + (0.0 if new == likelier else abs(log_odds))
            so_far[row] = new
            if scan == scans:
                sides[row] = new
            if new != old:
                add_row(model, state, after(room.work, new * size), weight)
            if new != old and scan:
                add_row(model, state, after(room.work, old * size), -weight)
    return total
