"""How the components of a user's model swap places, found by trying."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesmix._utils.arrays import Array, Params
from bayesmix.schema.symmetry import Symmetry

MAX_TRIED = 256  # ways of reading the variables that have no dim "component"


class Exchange(NamedTuple):
    """The variables that move with the components."""

    axes: dict[str, tuple[int, ...]]  # each one's axes that run over the components
    siblings: tuple[tuple[str, ...], ...]  # groups of K variables, one for each component

    def applied(self, values: Params, order: Array) -> Params:
        """Return a batch whose component k is component ``order[s, k]`` of set s."""
        moved = dict(values)
        for name, axes in self.axes.items():
            for axis in axes:
                shape = [order.shape[1] if each == axis else 1 for each in range(values[name].ndim - 1)]
                moved[name] = np.take_along_axis(moved[name], order.reshape(len(order), *shape), 1 + axis)
        for names in self.siblings:
            stacked = np.stack([values[name] for name in names], axis=1)
            moved |= {name: stacked[np.arange(len(order)), order[:, k]] for k, name in enumerate(names)}
        return moved


NO_EXCHANGE = Exchange({}, ())


def _siblings(shapes: dict[str, tuple[int, ...]], count: int) -> list[tuple[str, ...]]:
    """Find groups of `count` variables of one shape whose names differ in a number, or in a last word."""
    groups = defaultdict(list)
    for name, shape in shapes.items():
        groups[re.sub(r"\d+(?=\D*$)" if re.search(r"\d", name) else "_[^_]+$", "#", name), shape].append(name)
    return [tuple(names) for names in groups.values() if len(names) == count]


def _candidates(
    shapes: dict[str, tuple[int, ...]], dims: dict[str, tuple[str, ...]], count: int
) -> Iterator[Exchange]:
    """Yield the ways in which the variables might move, the likeliest first."""
    declared = {
        name: tuple(
            axis for axis, dim in enumerate(dims[name]) if dim == "component" and shape[axis] == count
        )
        for name, shape in shapes.items()
        if "component" in dims.get(name, ())
    }
    others = {name: shape for name, shape in shapes.items() if name not in declared}
    groups = _siblings(others, count)
    for siblings in (groups, []) if groups else ([],):
        options = {}
        for name in sorted(others.keys() - set(itertools.chain(*siblings))):
            axes: list[tuple[int, ...]] = [
                (axis,) for axis, length in enumerate(others[name]) if length == count
            ]
            # A variable that names its dims beside others that name "component" is seldom by component.
            options[name] = [(), *axes] if declared and name in dims else [*axes, ()]
        for chosen in itertools.islice(itertools.product(*options.values()), MAX_TRIED):
            yield Exchange(declared | dict(zip(options, chosen)), tuple(siblings))


def find_exchange(
    shapes: dict[str, tuple[int, ...]],
    dims: dict[str, tuple[str, ...]],
    count: int,
    leaves_unchanged: Callable[[Exchange, Array], bool],
) -> tuple[Exchange, Symmetry]:
    """Find the way of moving variables of these shapes under which most of `count` components can swap.

    `leaves_unchanged` tests an exchange under one order of the components. Swaps that pass generate every
    order of the components that they join, so only pairs are tried.
    """
    best = NO_EXCHANGE, Symmetry.of_kinds(np.arange(count))
    for exchange in _candidates(shapes, dims, count):
        kinds = np.arange(count)
        for k in range(1, count):
            for first in np.unique(kinds[:k]):
                order = np.arange(count)
                order[[first, k]] = k, first
                if leaves_unchanged(exchange, order):
                    kinds[k] = first
                    break
        symmetry = Symmetry.of_kinds(kinds)
        if symmetry.log_copies > best[1].log_copies:
            best = exchange, symmetry
        if not kinds.any():
            break
    return best
