"""Calling a compiled log density: from the sampler's Rust code, and for batches of points.

A density reads its inputs through a table of four integers for each: where it starts, and its three
lengths. A variable starts at an offset into the position, and data start at an address.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numba import carray, types
from numba.extending import intrinsic, overload

from bayesmix._backend.lanes import Pointer, after, float_pointer, floats_in, get
from bayesmix._backend.numba import caller
from bayesmix._backend.nutpie import NOT_FINITE
from bayesmix._utils.arrays import Array
from bayesmix.kernels.compiler import arrays, helper, inline, reads, routine

integer_pointer = types.CPointer(types.intp)
DENSITY = types.float64(types.intp, float_pointer, float_pointer)
"""``density(table's address, position, gradient)``"""
call_density = caller(DENSITY)


def _pointer_at(kind: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return intrinsic(lambda _, address: (kind(types.intp), emit))


floats_at = _pointer_at(float_pointer)
integers_at = _pointer_at(integer_pointer)


def view(position: Pointer | None, table: int, slot: int, ndim: int) -> Array:
    """Give compiled code an input as an array, without a copy. `position` is None for data."""
    raise NotImplementedError


@overload(view, prefer_literal=True)
def _view(position: Any, table: Any, slot: Any, ndim: Any) -> Any:
    is_data = position == types.none
    rank = ndim.literal_value

    def view(position: Any, table: Any, slot: Any, ndim: Any) -> Any:
        entry = after(integers_at(table), 4 * slot)
        start = floats_at(entry[0]) if is_data else after(position, entry[0])
        return carray(start, (entry[1], entry[2], entry[3])[:rank])

    return view


@inline
def write(gradient: Pointer, table: int, slot: int, values: Array) -> None:
    start = integers_at(table)[4 * slot]
    for offset, value in enumerate(np.asarray(values).flat):
        gradient[start + offset] = value


@routine(types.int64(types.intp, float_pointer, float_pointer, float_pointer, integer_pointer))
def whitened_density(size: int, white: Pointer, grad_white: Pointer, value: Pointer, context: Pointer) -> int:
    """Return the density at ``centre + white @ root``, in the form that nutpie calls.

    `context` holds the addresses of the density, its table, `centre`, `root` (0 for the identity),
    the transpose of `root`, and space for two vectors.
    """
    centre = floats_at(context[2])
    root = floats_at(context[3])
    transposed = floats_at(context[4])
    position = floats_at(context[5])
    gradient = after(floats_at(context[5]), size)
    dense = size if context[3] else 0
    for i in range(size):
        position[i] = centre[i] + (0.0 if dense else white[i])
    for j in range(dense):
        for i in range(size):
            position[i] += white[j] * root[j * size + i]
    value[0] = call_density(context[0], (context[1], position, gradient))
    check = value[0]
    for i in range(size):
        grad_white[i] = 0.0 if dense else gradient[i]
        check += gradient[i]
    for j in range(dense):
        for i in range(size):
            grad_white[i] += gradient[j] * transposed[j * size + i]
    return 0 if math.isfinite(check) else NOT_FINITE


@routine(DENSITY)
def plus_quadratic(table: int, position: Pointer, gradient: Pointer) -> float:
    """Return another density plus a quadratic.

    `table` holds that density's address and table, the size, and the addresses of the quadratic's centre, its
    slope there and its symmetric matrix of second derivatives.
    """
    density, own_table, size, centre, slope, curvature = get(integers_at(table), 6)
    value = call_density(density, (own_table, position, gradient))
    gap = np.empty(size)
    pull = np.zeros(size)
    for i in range(size):
        gap[i] = position[i] - floats_at(centre)[i]
    for i in range(size):
        row = after(floats_at(curvature), i * size)
        for j in range(size):
            pull[j] += gap[i] * row[j]
    for i in range(size):
        value += gap[i] * (floats_at(slope)[i] + pull[i] / 2)
        gradient[i] += floats_at(slope)[i] + pull[i]
    return value


@routine(types.int64(types.intp, types.intp, float_pointer, float_pointer, integer_pointer))
def keep_position(size: int, _: int, position: Pointer, out: Pointer, context: Pointer) -> int:
    """Copy what nutpie stores of a draw."""
    for i in range(size):
        out[i] = position[i]
    return 0


@routine(arrays(1, 2)(types.intp, reads(1, types.intp), reads(2)))
def evaluate(density: int, tables: Array, positions: Array) -> tuple[Array, Array]:
    """Return the density and its gradient at each position, given the address of each one's table."""
    count, size = positions.shape
    values = np.empty(count)
    gradients = np.empty((count, size))
    position = np.empty(size)
    for s in range(count):
        for i in range(size):
            position[i] = positions[s, i]
        values[s] = call_density(density, (tables[s], floats_in(position), floats_in(gradients[s])))
    return values, gradients


def input_table(slots: Iterable[tuple[int, tuple[int, ...]]], data: Iterable[Array]) -> Array:
    """Make a density's table from each variable's start and shape, and contiguous data that outlive it."""
    entries = [(start, *shape) for start, shape in slots]
    entries += [(value.ctypes.data, *value.shape) for value in data]
    return np.array([(*entry, 0, 0, 0)[:4] for entry in entries], dtype=np.intp)


def over_pointers(graph: Callable[..., Any], ranks: list[int], n_free: int) -> Callable[..., float]:
    """Wrap a Numba function of arrays in one of the signature `DENSITY`.

    It takes arrays of these ranks, the free variables first, and returns a value and its gradient in each of
    those. The arguments' number varies, so the wrapper is written as text.
    """
    arguments = ", ".join(
        f"view({'position' if slot < n_free else 'None'}, table, {slot}, {rank})"
        for slot, rank in enumerate(ranks)
    )
    lines = [
        "def log_density(table, position, gradient):",
        f"    results = graph({arguments})",
        *(f"    write(gradient, table, {slot}, results[{slot + 1}])" for slot in range(n_free)),
        "    return results[0].item()",
    ]
    scope: dict[str, Any] = {"__name__": __name__, "graph": graph, "view": view, "write": write}
    exec("\n".join(lines), scope)
    return cast(Callable[..., float], scope["log_density"])


def nan_on_error(density: Callable[..., float]) -> Callable[..., float]:
    """Wrap a density that may raise, as a user's may. A sampler would otherwise take its result as valid."""
    inner = helper(density)

    def guarded(table: int, position: Pointer, gradient: Pointer) -> float:
        try:
            return inner(table, position, gradient)
        except Exception:
            return math.nan

    return guarded
