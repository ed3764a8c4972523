"""Iterations of one chain: the shared parameters, a Hamiltonian step, the labels, and then some jumps."""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from bayesmix._backend.lanes import Pointer, after, floats_in, keep_alive
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import array, inline, routine
from bayesmix.kernels.jump.collapsed import group_size, reassign
from bayesmix.kernels.jump.growth import grow
from bayesmix.kernels.jump.hamiltonian import hamiltonian_step
from bayesmix.kernels.jump.hyperparameters import update_shared
from bayesmix.kernels.jump.jumps import jump
from bayesmix.kernels.jump.laws import LAW_SIZE, log_law, resolve
from bayesmix.kernels.jump.likelihood import of_each_row
from bayesmix.kernels.jump.overlaps import overlap
from bayesmix.kernels.jump.predictive import side_size
from bayesmix.kernels.jump.proposals import ROW_LISTS, Room
from bayesmix.kernels.jump.state import (
    NOISE_LOGIT,
    SCRATCH_MATRICES,
    VISITS,
    Addresses,
    Model,
    Rows,
    Shape,
    Slots,
    State,
    width,
)
from bayesmix.kernels.jump.unseen import update_unseen
from bayesmix.kernels.linalg.loops import copy
from bayesmix.kernels.log_density import integers_at
from bayesmix.kernels.sweep.arguments import ROUTINES, ByRow, Routines

# Columns of a trace, after which come the hyperparameters.
COUNT, OCCUPIED, LOG_LIKELIHOOD, DIVERGING, NOISE, HYPERPARAMETERS = range(6)


class Given(NamedTuple):
    """What a chain reads. The arrays are those of `state.Rows`, and the forms of the laws."""

    shape: Shape
    slots: Slots
    addresses: Addresses
    routines: Routines
    values: Array
    limits: Array
    guide: Array
    weight: Array
    known: Array
    outside: Array
    unseen: Array
    forms: Array
    bounds: Array  # empty, or for `update_unseen`, which then changes `values` and `guide`, one array


class Position(NamedTuple):
    """What a chain changes."""

    n_components: Array  # (1,)
    components: Array  # (most + 1, width)
    numbers: Array
    shared: Array


class Schedule(NamedTuple):
    """How many moves of each kind an iteration proposes."""

    leapfrogs: int
    overlaps: int  # splits or merges without labels
    runs: int  # of collapsed Gibbs steps
    growths: int  # births or deaths of small components, with their rows
    splits: int  # or merges
    careful: int  # among those
    births: int  # or deaths, of empty components
    thinning: int  # iterations for each set of components that is kept


def _integers(kind: Any) -> Any:
    return types.NamedUniTuple(types.intp, len(kind._fields), kind)


_INTEGERS = _integers(Shape), _integers(Slots), _integers(Addresses), ROUTINES
_ARRAYS = *map(array, (2, 2, 2, 1)), array(1, types.intp), array(1), array(1), array(2, types.intp), array(3)
GIVEN = types.NamedTuple([*_INTEGERS, *_ARRAYS], Given)
POSITION = types.NamedTuple([array(1, types.intp), array(2), array(1), array(1)], Position)


@inline
def _integers_in(values: Array) -> Pointer:
    return integers_at(values.ctypes.data)


@inline
def _model(given: Given, excess: Array) -> Model:
    size = 0.0
    weighted = False
    for i, weight in enumerate(given.weight):
        size += weight
        excess[i] = weight - 1
        weighted |= weight != 1
    rows = Rows(
        len(given.values),
        size,
        weighted,
        len(given.limits),
        floats_in(given.values),
        floats_in(given.limits),
        floats_in(given.guide),
        floats_in(given.weight),
        floats_in(excess),
        _integers_in(given.known),
        floats_in(given.outside),
        floats_in(given.unseen),
    )
    return Model(given.shape, given.slots, given.addresses, given.routines, rows, _integers_in(given.forms))


@inline
def _set_centres(model: Model, state: State, out: Pointer) -> None:
    """Set each row's log density under the centres' prior."""
    p = model.shape.p
    for i in range(model.rows.n):
        out[i] = 0.0
        for j in range(p):
            out[i] += log_law(state.laws, j, model.rows.guide[i * p + j])[0]


@inline
def _draw_labels(rng: Any, model: Model, state: State, by_row: ByRow, tally: Pointer) -> float:
    """Draw each row's component, count each component's rows, and return the log-likelihood."""
    membership = by_row.membership
    log_likelihood = 0.0
    count = state.count[0]
    for k in range(count):
        tally[k] = 0
    for i in range(model.rows.n):
        level = rng.random()
        label = 0
        for k in range(membership.shape[1] - 1):
            level -= membership[0, k, i]
            label += level >= 0
        state.labels[i] = label if label < count else -1
        tally[label] += 1
        log_likelihood += model.rows.weight[i] * by_row.log_density[0, i]
    return log_likelihood


@routine(
    types.intp(
        typeof(np.random.default_rng(0)), GIVEN, POSITION, _integers(Schedule), *map(array, (1, 1, 2, 2))
    )
)
def advance(
    rng: Any,
    given: Given,
    position: Position,
    schedule: Schedule,
    tuning: Array,
    record: Array,
    trace: Array,
    kept: Array,
) -> int:
    """Make one iteration for each row of `trace`, and return how many components were put in `kept`.

    `tuning` and `record` have the slots of `state.py`.
    """
    shape = given.shape
    n, p = given.values.shape
    excess = np.empty(n)
    model = _model(given, excess)
    of_laws = LAW_SIZE * len(given.forms)
    of_scratch = SCRATCH_MATRICES * p * p
    floats = np.zeros(of_laws + of_scratch + position.components.size + 3 * width(shape) + 2 * side_size(p))
    by_rows = np.empty((2, n))
    groups = np.empty((shape.most + 1) * group_size(p))
    integers = np.zeros((ROW_LISTS + 1) * n + shape.most + 2, dtype=np.intp)
    laws = floats_in(floats)
    proposal = after(laws, of_laws + of_scratch)
    labels = _integers_in(integers)
    state = State(
        _integers_in(position.n_components),
        floats_in(position.components),
        floats_in(position.numbers),
        floats_in(position.shared),
        laws,
        labels,
        proposal,
        after(laws, of_laws),
    )
    white = after(proposal, position.components.size)
    tally = after(labels, (ROW_LISTS + 1) * n)
    fresh = after(white, width(shape))
    room = Room(
        after(labels, n),
        tally,
        white,
        fresh,
        after(fresh, width(shape)),
        floats_in(by_rows),
        after(floats_in(by_rows), n),
        floats_in(groups),
    )
    for row in range(len(given.forms)):
        resolve(laws, model.forms, state.numbers, row)

    n_kept = 0
    for iteration in range(len(trace)):
        update_shared(rng, model, state)
        trace[iteration, DIVERGING] = hamiltonian_step(
            rng, model, state, schedule.leapfrogs, floats_in(tuning), floats_in(record)
        )
        overlap(rng, model, state, room, schedule.overlaps)
        by_row = of_each_row(model, state)
        trace[iteration, LOG_LIKELIHOOD] = _draw_labels(rng, model, state, by_row, tally)
        count = state.count[0]
        trace[iteration, COUNT] = count
        trace[iteration, OCCUPIED] = 0
        for k in range(count):
            trace[iteration, OCCUPIED] += tally[k] > 0
        trace[iteration, NOISE] = state.shared[NOISE_LOGIT]
        for slot in range(shape.hyperparameters):
            trace[iteration, HYPERPARAMETERS + slot] = state.numbers[slot]
        if iteration % schedule.thinning == 0:
            copy(after(floats_in(kept), n_kept * width(shape)), state.components, count * width(shape))
            n_kept += count
        for _ in range(schedule.growths):
            if grow(rng, model, state, room, by_row):
                by_row = of_each_row(model, state)
        if schedule.runs and (len(given.bounds) or not iteration):
            _set_centres(model, state, room.as_centre)
        for _ in range(schedule.runs):
            record[VISITS] += reassign(rng, model, state, room, int(tuning[VISITS])) / schedule.runs
        for split in range(schedule.splits):
            jump(rng, model, state, room, False, split < schedule.careful)
        for _ in range(schedule.births):
            jump(rng, model, state, room, True, False)
        if len(given.bounds):
            update_unseen(rng, model, state, given.bounds)
    keep_alive((excess, by_rows, groups, floats, integers, given, position, tuning, record, kept))
    return n_kept
