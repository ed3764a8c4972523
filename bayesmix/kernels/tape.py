"""A log density and its gradient from a *tape*: a list of steps over numbered cells, each of one float.

One compiled routine plays every model's tape, so a new model compiles nothing. A cell is an operation on two
earlier cells. The way forward leaves its value and both its partial derivatives, and the way back applies the
chain rule. Constants have negative numbers, and the position's coordinates are the first cells from 0.

References
----------
Griewank and Walther (2008), Evaluating Derivatives, chapter 6.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from bayesmix._backend.lanes import Pointer, after, floats_in, get, keep_alive
from bayesmix._backend.numba import caller, release
from bayesmix.kernels.compiler import helper, inline, routine
from bayesmix.kernels.linalg.loops import copy
from bayesmix.kernels.log_density import DENSITY, floats_at, integers_at
from bayesmix.kernels.special.elementary import digamma

# A step has four integers: its kind, the start and the stop of the cells that it covers, and one more.
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MAXIMUM, LESS, EQUAL, IF, UNLESS = range(10)
LOG, LOG1P, EXP, SIGMOID, SOFTPLUS, LOG_GAMMA, SINH, ARCSINH, ERFC = range(10, 19)
LOAD = 19  # copies the datum in a slot of the table
CALL = 20  # a routine, whose arguments are described from this place in `calls`
SEED = 21  # starts the way back
PULL = 22  # applies the chain rule to cells, the last first
SCALE = 23  # adds to the cells' adjoints that of a sum, which is just before its gradient, times that
# An argument or a result has six integers: where it is, its first cell or its slot, its rank and its lengths.
WORD, VALUES, ADJOINTS, TABLE, NOWHERE = range(5)
DESCRIPTION = 6
# In Numba's convention every argument is a run of machine words, and so is the result. The callee ignores any
# that it does not take, so one signature calls all routines. An array has these, its lengths and its strides.
OWNER, PARENT, COUNT, ITEM_SIZE, START, LENGTHS = range(6)
MAX_WORDS = 200
call_with_words = caller(types.UniTuple(types.intp, MAX_WORDS)(types.UniTuple(types.intp, MAX_WORDS)))


class Header(NamedTuple):
    """The first two rows of the table, after which come the data's."""

    size: int  # of the position
    n_constants: int
    n_cells: int
    n_steps: int
    constants: int  # this and the rest are addresses
    operands: int  # (n_cells, 2)
    steps: int
    calls: int


HEADER_SIZE = len(Header._fields)


class Memory(NamedTuple):
    values: Pointer
    adjoints: Pointer
    partials: Pointer  # (n_cells, 2)
    words: Pointer
    addresses: tuple[np.intp, np.intp]  # of the values and of the adjoints
    table: Pointer


@inline
def _binary(kind: int, a: float, b: float) -> tuple[float, float, float]:
    if kind == ADD:
        return a + b, 1.0, 1.0
    if kind == SUBTRACT:
        return a - b, 1.0, -1.0
    if kind == MULTIPLY:
        return a * b, b, a
    if kind == DIVIDE:
        return a / b, 1 / b, -a / b / b
    if kind == POWER:
        value = a**b
        return value, b * (value / a if a else a ** (b - 1)), value * math.log(a)
    if kind == MAXIMUM:
        return (b, 0.0, 1.0) if b > a else (a, 1.0, 0.0)
    if kind in (LESS, EQUAL):
        return 1.0 if (a < b if kind == LESS else a == b) else 0.0, 0.0, 0.0
    return (b, 0.0, 1.0) if (a != 0) == (kind == IF) else (0.0, 0.0, 0.0)


@inline
def _unary(kind: int, x: float) -> tuple[float, float]:
    if kind == LOG:
        return math.log(x), 1 / x
    if kind == LOG1P:
        return math.log1p(x), 1 / (1 + x)
    if kind == EXP:
        return math.exp(x), math.exp(x)
    if kind == LOG_GAMMA:
        return math.lgamma(x), digamma(x) if x > 0 else math.nan
    if kind == SINH:
        return math.sinh(x), math.cosh(x)
    if kind == ARCSINH:
        return math.asinh(x), 1 / math.sqrt(1 + x * x)
    if kind == ERFC:
        return math.erfc(x), -2 / math.sqrt(math.pi) * math.exp(-x * x)
    odds = math.exp(-abs(x))
    sigmoid = (1.0 if x > 0 else odds) / (1 + odds)
    return (sigmoid, odds / (1 + odds) ** 2) if kind == SIGMOID else (max(x, 0.0) + math.log1p(odds), sigmoid)


@inline
def _forward(memory: Memory, operands: Pointer, kind: int, start: int, stop: int) -> None:
    values = memory.values
    for cell in range(start, stop):
        a = values[operands[2 * cell]]
        right = 0.0
        if kind < LOG:
            value, left, right = _binary(kind, a, values[operands[2 * cell + 1]])
        else:
            value, left = _unary(kind, a)
        values[cell] = value
        memory.partials[2 * cell] = left
        memory.partials[2 * cell + 1] = right


@inline
def _pull(memory: Memory, operands: Pointer, start: int, stop: int) -> None:
    adjoints = memory.adjoints
    for cell in range(stop - 1, start - 1, -1):
        adjoint = adjoints[cell]
        if adjoint != 0:  # a branch that was not taken may have an infinite derivative
            adjoints[operands[2 * cell]] += adjoint * memory.partials[2 * cell]
            adjoints[operands[2 * cell + 1]] += adjoint * memory.partials[2 * cell + 1]


@inline
def _lay_out(memory: Memory, described: Pointer, words: Pointer) -> int:
    """Write an argument's words, and return their number."""
    place, start, rank = get(described, 3)
    if place == WORD:
        words[0] = start
        return 1
    entry = after(memory.table, 4 * start)
    lengths = after(entry, 1) if place == TABLE else after(described, 3)
    words[OWNER] = 0
    words[PARENT] = 0
    words[ITEM_SIZE] = 8
    words[START] = entry[0] if place == TABLE else memory.addresses[place - VALUES] + 8 * start
    count = 1
    for axis in range(rank - 1, -1, -1):
        words[LENGTHS + axis] = lengths[axis]
        words[LENGTHS + rank + axis] = 8 * count
        count *= lengths[axis]
    words[COUNT] = count
    return LENGTHS + 2 * rank


@helper
def _call(memory: Memory, call: Pointer) -> None:
    """`call` has the address and the numbers of arguments and of results, and then describes each."""
    address, n_arguments, n_results = get(call, 3)
    described = after(call, 3)
    at = 0
    for _ in range(n_arguments):
        at += _lay_out(memory, described, after(memory.words, at))
        described = after(described, DESCRIPTION)
    words = call_with_words(address, (get(memory.words, MAX_WORDS),))
    at = 0
    for _ in range(n_results):
        place, start, rank = get(described, 3)
        result = floats_at(words[at + START])
        if place == VALUES:
            copy(after(memory.values, start), result, words[at + COUNT])
        elif place == ADJOINTS:
            for i in range(words[at + COUNT]):
                memory.adjoints[start + i] += result[i]
        release(words[at + OWNER])
        at += LENGTHS + 2 * rank
        described = after(described, DESCRIPTION)


@routine(DENSITY)
def play(table: int, position: Pointer, gradient: Pointer) -> float:
    """Return the log density at a position, and set its gradient."""
    header = Header(*get(integers_at(table), HEADER_SIZE))
    operands = integers_at(header.operands)
    span = header.n_constants + header.n_cells
    floats = np.empty(2 * span + 2 * header.n_cells + MAX_WORDS)
    first = floats.ctypes.data + 8 * header.n_constants
    addresses = np.intp(first), np.intp(first + 8 * span)
    values = floats_at(addresses[0])
    adjoints = floats_at(addresses[1])
    words = integers_at(addresses[1] + 24 * header.n_cells)
    memory = Memory(
        values,
        adjoints,
        after(adjoints, header.n_cells),
        words,
        addresses,
        after(integers_at(table), HEADER_SIZE),
    )
    copy(floats_in(floats), floats_at(header.constants), header.n_constants)
    copy(values, position, header.size)
    for cell in range(-header.n_constants, header.n_cells):
        adjoints[cell] = 0.0
    value = 0.0
    for step in range(header.n_steps):
        kind, start, stop, other = get(after(integers_at(header.steps), 4 * step), 4)
        if kind < LOAD:
            _forward(memory, operands, kind, start, stop)
        elif kind == LOAD:
            copy(after(values, start), floats_at(memory.table[4 * other]), stop - start)
        elif kind == CALL:
            _call(memory, after(integers_at(header.calls), other))
        elif kind == SEED:
            value = values[start]
            adjoints[start] = 1.0
        elif kind == PULL:
            _pull(memory, operands, start, stop)
        else:
            for i in range(stop - start):
                adjoints[start + i] += adjoints[other] * values[other + 1 + i]
    copy(gradient, adjoints, header.size)
    keep_alive(floats)
    return value
