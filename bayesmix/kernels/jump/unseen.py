"""Missing and censored cells as part of the state, where to integrate them out would cost far more.

The other moves then see plain rows. A cell is proposed from a logistic law about its conditional mean under
the normal law, and the family's own density decides.

References
----------
Tanner and Wong (1987), The calculation of posterior distributions by data augmentation, JASA 82.
"""

import math
from typing import Any

import numpy as np

from bayesmix._backend.lanes import Pointer, after, floats_in, keep_alive
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import helper, inline
from bayesmix.kernels.jump.laws import log_expit
from bayesmix.kernels.jump.likelihood import of_each_row
from bayesmix.kernels.jump.proposals import pick
from bayesmix.kernels.jump.state import Model, State, component_at, factor_of
from bayesmix.kernels.linalg.loops import copy, invert_lower, multiply
from bayesmix.kernels.sweep.arguments import ByRow

PASSES = 2
CELLS_AT_ONCE = 3  # of a row, on average; each lowers the chance that all are accepted
LOGISTIC_SCALE = 0.6  # in conditional sds, at which the two laws are nearest


@inline
def _log_logistic(z: float) -> float:
    return -abs(z) - 2 * math.log1p(math.exp(-abs(z)))


@inline
def _redraw(rng: Any, cell: Pointer, mean: float, scale: float, side: float, limit: float) -> float:
    """Draw a cell past its limit, and return the log of the old value's chance over the new one's."""
    edge = side * (limit - mean) / scale if math.isfinite(limit) else math.inf
    log_level = log_expit(edge) - rng.standard_exponential()
    z = log_level - math.log(-math.expm1(log_level))
    log_ratio = _log_logistic((cell[0] - mean) / scale) - _log_logistic(z)
    cell[0] = mean + side * scale * z
    return log_ratio


@inline
def _propose(rng: Any, p: int, cells: Pointer, centre: Pointer, precision: Pointer, bounds: Array) -> float:
    """Redraw some of a row's unseen cells in turn, either way round, so that it can be undone."""
    count = 0
    for j in range(p):
        count += bounds[j, 0] != 0
    backwards = count > 1 and rng.random() < 0.5
    log_ratio = 0.0
    for turn in range(p if count else 0):
        j = p - 1 - turn if backwards else turn
        if bounds[j, 0] and rng.random() * count < CELLS_AT_ONCE:
            pull = 0.0
            for m in range(p):
                pull += precision[j * p + m] * (cells[m] - centre[m])
            own = precision[j * p + j]
            scale = LOGISTIC_SCALE / math.sqrt(own)
            log_ratio += _redraw(
                rng, after(cells, j), cells[j] - pull / own, scale, bounds[j, 0], bounds[j, 1]
            )
    return log_ratio


@inline
def _shift(p: int, cells: Pointer, old: Pointer, new: Pointer, bounds: Array) -> float:
    """Carry a row's unseen cells from one centre to another. None may cross its limit."""
    log_ratio = 0.0
    for j in range(p):
        if bounds[j, 0]:
            cells[j] += new[j] - old[j]
            log_ratio = log_ratio if bounds[j, 0] * (bounds[j, 1] - cells[j]) >= 0 else -math.inf
    return log_ratio


@inline
def _with_label(by_row: ByRow, label: int, row: int) -> float:
    return by_row.log_density[0, row] + math.log(by_row.membership[0, label, row])


@helper
def update_unseen(rng: Any, model: Model, state: State, bounds: Array) -> None:
    """Update the rows' unseen cells: first together with their labels, and then given those.

    `bounds` (n, p, 2) has each cell's side, 0 if it was seen, and its limit, infinite if it is missing.
    """
    shape = model.shape
    n, p, _ = bounds.shape
    memory = np.empty(state.count[0] * p * p + n * (p + 2))
    precisions = floats_in(memory)
    before = after(precisions, state.count[0] * p * p)
    level = after(before, n * p)
    log_ratio = after(level, n)
    for k in range(state.count[0]):
        invert_lower(state.scratch, factor_of(shape, component_at(shape, state.components, k)), p)
        multiply(after(precisions, k * p * p), state.scratch, state.scratch, p, p, p)
    by_row = of_each_row(model, state)
    for i in range(n):
        level[i] = _with_label(by_row, state.labels[i], i)
    labels = np.empty(n, dtype=np.intp)
    for turn in range(PASSES + 1):
        copy(before, model.rows.values, n * p)
        for i in range(n):
            k = state.labels[i]
            centre = component_at(shape, state.components, k)
            cells = after(model.rows.values, i * p)
            if turn:
                labels[i] = k
                log_ratio[i] = _propose(rng, p, cells, centre, after(precisions, k * p * p), bounds[i])
            else:  # or drawn cells would hold a row in its component for good
                labels[i] = pick(rng, state.count[0])
                log_ratio[i] = _shift(
                    p, cells, centre, component_at(shape, state.components, labels[i]), bounds[i]
                )
        by_row = of_each_row(model, state)
        for i in range(n):
            if turn and log_ratio[i] == 0:
                continue
            proposed = _with_label(by_row, labels[i], i)
            if -rng.standard_exponential() < log_ratio[i] + proposed - level[i] < math.inf:
                level[i] = proposed
                state.labels[i] = labels[i]
            else:
                copy(after(model.rows.values, i * p), after(before, i * p), p)
    keep_alive(memory)
