"""Arrays of cells, and the recorder that notes each step on them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import Array
from bayesmix.kernels import tape
from bayesmix.kernels.linalg.maps import Map
from bayesmix.kernels.log_density import input_table

MAX_RANK = tape.DESCRIPTION - 3


class Cells(NamedTuple):
    """An array that depends on the position. To reshape or index its cells' `numbers` takes no step."""

    numbers: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape


class Datum(NamedTuple):
    """An array that is read from a slot of the table when the tape is played."""

    slot: int
    shape: tuple[int, ...]


type Value = Array | Cells | Datum  # a plain array is a constant
type Description = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tape:
    size: int
    constants: Array
    operands: Array
    steps: Array
    calls: Array

    @property
    def address(self) -> int:
        return tape.play.address

    def table(self, data: Sequence[Array]) -> Array:
        """Return what `tape.play` reads, given contiguous data. They and this tape must outlive it."""
        arrays = self.constants, self.operands, self.steps, self.calls
        header = tape.Header(self.size, *map(len, arrays[:3]), *(each.ctypes.data for each in arrays))
        return np.concatenate([header, input_table([], data).ravel()])


def _description(place: int, start: int, shape: Sequence[int] = ()) -> Description:
    return (place, start, len(shape), *shape, 0, 0, 0)[: tape.DESCRIPTION]


def _narrowed(numbers: Array) -> Array:
    """Undo a broadcast from one number, so that a step on it is made once."""
    repeated = numbers.size > 1 and (numbers == numbers.flat[0]).all()
    return np.asarray(numbers.flat[0]) if repeated else numbers


class Recorder:
    def __init__(self, size: int) -> None:
        self.size = size
        self.n_cells = size
        self.n_constants = 0
        self.constants: list[Array] = []
        self.operands = [np.zeros((size, 2), dtype=np.intp)]
        self.forward: list[Description] = []
        self.backward: list[Description] = []  # the last to be played is first
        self.calls: list[int] = []

    def _fresh(self, shape: tuple[int, ...]) -> Cells:
        count = math.prod(shape)
        self.operands.append(np.full((count, 2), -1, dtype=np.intp))
        self.n_cells += count
        return Cells(np.arange(self.n_cells - count, self.n_cells).reshape(shape))

    def numbers(self, value: Value) -> Array:
        """Return the cells of any value."""
        if isinstance(value, Datum):
            start = self.n_cells
            slot = value.slot
            value = self._fresh(value.shape)
            self.forward.append((tape.LOAD, start, self.n_cells, slot))
        if isinstance(value, Cells):
            return value.numbers
        distinct = _narrowed(np.asarray(value, dtype=float))
        self.constants.append(distinct.ravel())
        self.n_constants += distinct.size
        numbers = np.arange(distinct.size).reshape(distinct.shape) - self.n_constants
        return np.broadcast_to(numbers, value.shape)

    def moved(self, function: Callable[..., Array], *values: Value) -> Value:
        """Apply a function that only rearranges the entries of arrays."""
        if any(isinstance(value, Cells | Datum) for value in values):
            return Cells(np.asarray(function(*map(self.numbers, values))))
        return np.asarray(function(*values))

    def _step(self, kind: int, operands: Sequence[Array]) -> Cells:
        start = self.n_cells
        result = self._fresh(np.broadcast_shapes(*(each.shape for each in operands)))
        for side, each in enumerate(operands):
            self.operands[-1].reshape(*result.shape, 2)[..., side] = each
        self.forward.append((kind, start, self.n_cells, 0))
        if self.backward and self.backward[-1][0] == tape.PULL and self.backward[-1][2] == start:
            start = self.backward.pop()[1]
        self.backward.append((tape.PULL, start, self.n_cells, 0))
        return result

    def step(self, kind: int, *values: Value) -> Cells:
        """Record an operation on each entry of one array or two, which broadcast."""
        result = self._step(kind, [_narrowed(self.numbers(value)) for value in values])
        return Cells(np.broadcast_to(result.numbers, np.broadcast_shapes(*(each.shape for each in values))))

    def _copy(self, value: Value) -> int:
        """Copy a value to the next cells, and return the first of them."""
        operands = self.numbers(value), self.numbers(np.zeros(()))
        start = self.n_cells
        self._step(tape.ADD, operands)
        return start

    def _argument(self, value: Value) -> Description:
        if isinstance(value, Datum):
            return _description(tape.TABLE, value.slot, value.shape)
        numbers = self.numbers(value).ravel()
        in_order = len(numbers) and (np.diff(numbers) == 1).all()
        return _description(tape.VALUES, int(numbers[0]) if in_order else self._copy(value), value.shape)

    def _call(
        self, routine: Routine, words: Sequence[int], arguments: list[Description], results: list[Description]
    ) -> Description:
        """Describe a call, and return its step. The `words` are arguments that come before the arrays."""
        step = tape.CALL, 0, 0, len(self.calls)
        arguments = [*(_description(tape.WORD, word) for word in words), *arguments]
        for described in arguments, results:
            words_each = (
                1 if place == tape.WORD else tape.LENGTHS + 2 * rank for place, _, rank, *_ in described
            )
            if sum(words_each) > tape.MAX_WORDS or max(rank for _, _, rank, *_ in described) > MAX_RANK:
                raise NotImplementedError(routine.name)
        self.calls += [routine.address, len(arguments), len(results)]
        self.calls += [number for each in (*arguments, *results) for number in each]
        return step

    def _result(self, shape: tuple[int, ...]) -> tuple[Cells, Description]:
        description = _description(tape.VALUES, self.n_cells, shape)
        return self._fresh(shape), description

    def mapped(self, function: Map, settings: Sequence[bool], values: Sequence[Value]) -> list[Value]:
        """Record a routine and its pullback. One call now gives the shapes of its results."""
        shapes = [each.shape for each in function.forward(*settings, *(np.ones(v.shape) for v in values))]
        arguments = [self._argument(value) for value in values]
        cells, results = zip(*map(self._result, shapes))
        self.forward.append(self._call(function.forward, settings, arguments, list(results)))
        cotangents = [(tape.ADJOINTS, *each[1:]) for each in results]
        pulled = [
            (tape.NOWHERE if place == tape.TABLE else tape.ADJOINTS, *rest) for place, *rest in arguments
        ]
        self.backward.append(self._call(function.pullback, settings, arguments + cotangents, pulled))
        return list(cells)

    def summed(self, routine: Routine, words: Sequence[int], values: Sequence[Value]) -> Cells:
        """Record a routine that returns a number, and then its gradient in the last arguments.

        The arguments before those may not be cells.
        """
        n_data = len(values) + 1 - len(routine.signature.return_type)
        varying = [value.numbers.ravel() for value in values[n_data:] if isinstance(value, Cells)]
        arguments = [() if isinstance(value, Cells) else self._argument(value) for value in values]
        start = stop = self._copy(Cells(np.concatenate(varying)))
        total, result = self._result(())
        results = [result]
        for slot, value in enumerate(values[n_data:], n_data):
            if isinstance(value, Cells):
                arguments[slot] = _description(tape.VALUES, stop, value.shape)
                stop += value.numbers.size
                results.append(self._result(value.shape)[1])
            else:
                results.append(_description(tape.NOWHERE, 0, value.shape))
        self.forward.append(self._call(routine, words, arguments, results))
        self.backward.append((tape.SCALE, start, stop, int(total.numbers)))
        return total

    def finished(self, output: Value) -> Tape:
        seed = tape.SEED, int(self.numbers(output)), 0, 0
        steps = np.array([*self.forward, seed, *self.backward[::-1]], dtype=np.intp)
        constants = np.concatenate(self.constants[::-1])
        return Tape(
            self.size, constants, np.concatenate(self.operands), steps, np.array(self.calls, dtype=np.intp)
        )
