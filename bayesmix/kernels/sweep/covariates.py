"""The sweep's part where the weights depend on covariates, or the rows come from several samples.

A row's prior probability of component k is proportional to ``weight[k] exp(shift[k] + slope[k] x)``. The
components' total stays as it was, so noise keeps its share. The sweep calls these routines by address, and a
model without covariates does not compile them.
"""

import math
from typing import NamedTuple

from numba import types

from bayesmix._backend.lanes import (
    WIDTH,
    Pointer,
    after,
    fill,
    float_pointer,
    floats_in,
    lanes_pointer,
    total,
)
from bayesmix._backend.numba import caller
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import inline, reads, routine
from bayesmix.kernels.sweep.arguments import INFORMATION, PARAMETERS, PRECISION, SCORE, SUMS, Parameters, Sums
from bayesmix.kernels.sweep.blocks import gather, normalise
from bayesmix.kernels.sweep.component import PATTERN, Pattern, gram_width, regressors, state_at

LOG_SHARE, SHIFT, SLOPES = range(3)  # slots of a component's coefficients


class GateBlock(NamedTuple):
    """The gate's memory for one block of rows."""

    components: int
    terms: int
    x: Pointer  # the constant 1, and the terms
    tilt: Pointer  # what the covariates add to each component's log weight
    prior: Pointer  # each component's probability before the row is seen
    running: Pointer  # (components, 2, 1 + terms): the score and the information, times x
    inside: Pointer  # the weight of the rows, less that of noise
    coefficients: Pointer  # (components, SLOPES + terms) floats


GATE_BLOCK = types.NamedTuple([types.intp] * 2 + [lanes_pointer] * 5 + [float_pointer], GateBlock)
AT_SAMPLE = types.none(GATE_BLOCK, PATTERN, float_pointer, types.intp, types.intp, PARAMETERS, SUMS)
TILT = types.none(GATE_BLOCK, reads(2), types.intp, types.intp)
PULL = types.none(GATE_BLOCK, lanes_pointer, lanes_pointer)
call_at_sample = caller(AT_SAMPLE)
call_tilt = caller(TILT)
call_pull = caller(PULL)


@inline
def gate_size(components: int, terms: int) -> int:
    """Count the lanes of a `GateBlock`."""
    return 3 + terms + 2 * components * (2 + terms) + components * (SLOPES + terms) // WIDTH


@inline
def gate_at(x: Pointer, components: int, terms: int) -> GateBlock:
    tilt = after(x, 1 + terms)
    running = after(tilt, 2 * components)
    inside = after(running, 2 * components * (1 + terms))
    coefficients = floats_in(after(inside, 1))
    return GateBlock(components, terms, x, tilt, after(tilt, components), running, inside, coefficients)


@inline
def _add_totals(sums: Sums, s: int, sample: int, sign: float) -> None:
    """A sample's sums are the totals after its rows, less those before."""
    _, components, p, _ = sums.grad_location.shape
    for k in range(components):
        sums.by_sample[s, k, sample, PRECISION] += sign * sums.latent[s, k, 0, 0]
        for j in range(p):
            sums.by_sample[s, k, sample, 1 + j] += sign * sums.grad_location[s, k, j, 0]


@routine(AT_SAMPLE)
def enter_sample(
    gate: GateBlock,
    pattern: Pattern,
    states: Pointer,
    s: int,
    sample: int,
    parameters: Parameters,
    sums: Sums,
) -> None:
    """Move the gate and the components of set s to a sample, and clear their running sums."""
    shift = parameters.shift
    inside = 0.0
    for k in range(gate.components):
        inside += parameters.weight[s, k]
    for k in range(gate.components):
        own = after(gate.coefficients, k * (SLOPES + gate.terms))
        own[LOG_SHARE] = math.log(parameters.weight[s, k] / inside)
        own[SHIFT] = shift[s, k, sample, 0] if shift.size else 0.0
        for j in range(gate.terms):
            own[SLOPES + j] = parameters.gate_slope[s, k, j]
        state = state_at(pattern, states, k)
        for i in range(pattern.p if shift.size else 0):
            j = int(pattern.feature[i])
            state.coefficients[i * pattern.r] = (
                parameters.coefficients[s, k, j, 0] + shift[s, k, sample, 1 + j]
            )
        for i in range((pattern.p + pattern.extra + regressors(pattern)) * gram_width(pattern)):
            state.gram[i] = 0.0
    for slot in range(2 * gate.components * (1 + gate.terms)):
        gate.running[slot] = fill(0.0)
    gate.inside[0] = fill(0.0)
    gate.x[0] = fill(1.0)
    if len(sums.latent):
        _add_totals(sums, s, sample, -1.0)


@routine(TILT)
def tilt(gate: GateBlock, design: Array, start: int, count: int) -> None:
    """Set `tilt` and `prior` for a block of rows."""
    for j in range(gate.terms):
        gather(gate.x, 1 + j, design, j, start, count)
    for k in range(gate.components):
        own = after(gate.coefficients, k * (SLOPES + gate.terms))
        change = fill(own[SHIFT])
        for j in range(gate.terms):
            change += own[SLOPES + j] * gate.x[1 + j]
        gate.tilt[k] = change
        gate.prior[k] = change + own[LOG_SHARE]
    log_total = normalise(gate.prior, gate.components)
    for k in range(gate.components):
        gate.tilt[k] -= log_total


@routine(PULL)
def pull_gate(gate: GateBlock, membership: Pointer, weight: Pointer) -> None:
    """Add a block of rows to the running sums."""
    inside = fill(0.0)
    for k in range(gate.components):
        inside += membership[k] * weight[0]
    gate.inside[0] += inside
    width = 1 + gate.terms
    for k in range(gate.components):
        expected = inside * gate.prior[k]
        score = membership[k] * weight[0] - expected
        information = expected * (1.0 - gate.prior[k])
        running = after(gate.running, 2 * k * width)
        for j in range(width):
            running[j] += score * gate.x[j]
            running[width + j] += information * gate.x[j]


@routine(AT_SAMPLE)
def leave_sample(
    gate: GateBlock,
    pattern: Pattern,
    states: Pointer,
    s: int,
    sample: int,
    parameters: Parameters,
    sums: Sums,
) -> None:
    """Add the running sums to those of set s."""
    _add_totals(sums, s, sample, 1.0)
    width = 1 + gate.terms
    inside = total(gate.inside[0])
    for k in range(gate.components):
        running = after(gate.running, 2 * k * width)
        share = math.exp(gate.coefficients[k * (SLOPES + gate.terms) + LOG_SHARE])
        sums.grad_log_weight[s, k] += total(running[0]) + share * inside
        sums.by_sample[s, k, sample, SCORE] += total(running[0])
        sums.by_sample[s, k, sample, INFORMATION] += total(running[width])
        for j in range(gate.terms):
            sums.by_term[s, k, SCORE, j] += total(running[1 + j])
            sums.by_term[s, k, INFORMATION, j] += total(running[width + 1 + j])
    for k in range(gate.components, sums.counts.shape[1]):
        sums.grad_log_weight[s, k] = sums.counts[s, k]


ROUTINES = enter_sample, tilt, pull_gate, leave_sample
