"""Parameters that are held at known values, in every component or in some.

A variable that is held in every component leaves the model. Any other keeps its place, and the parameters
ignore its held entries. Those then follow their prior, which changes neither the rest nor the evidence.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import TINY, Array, Params, Symbolic, diagonal, take
from bayesmix._utils.display import quote
from bayesmix._utils.matching import best_orders
from bayesmix.errors import InputError
from bayesmix.families import FAMILIES
from bayesmix.families.base import Family
from bayesmix.schema.parameters import by_component

type Stated = Mapping[str | int, Any]
"""Values by a parameter's name, and dicts of those by a component's number."""

# The prior's variables that a parameter is made from, where they have other names.
SOURCES = {"loc": ("centre",), "scale": ("variance", "vine"), "skew": ("slant",)}
RANGES = {"real": (-np.inf, np.inf), "positive": (0, np.inf), "unit": (0, 1)}
BY_COLUMN = "loc", "scale", "skew"
TIE_BREAK = 1e-6  # in favour of the order that components have
WEIGHT_SLACK = 1e-3  # by which rounded weights may miss a sum of 1
EXAMPLE = "such as {'df': 4} or {0: {'loc': 0, 'scale': 1}}"


def _plain_value(name: Any, given: Any) -> Any:
    names = dict.fromkeys(["weight", *(each for own in FAMILIES.values() for each in own.parameter_names)])
    if name not in names:
        raise InputError(f"There is no parameter {name!r} to hold fixed. Choose from {', '.join(names)}.")
    if (
        isinstance(given, dict) and isinstance(given.get("columns"), list) and "values" in given
    ):  # plain already
        return given
    given = pd.Series(given) if isinstance(given, Mapping) else given
    if isinstance(given, pd.Series | pd.DataFrame) and name in BY_COLUMN:
        if name == "scale" and given.ndim == 2 and set(given.columns) == set(given.index):
            given = given[given.index]
        return {"columns": given.index.tolist(), "values": _plain_value(name, given.to_numpy())}
    try:
        value = np.asarray(given, dtype=float)
    except TypeError, ValueError:
        value = np.array(np.nan)
    if not np.isfinite(value).all():
        raise InputError(f"The fixed {name} must be finite numbers, not {given!r}.")
    return value.tolist()


def plain_fixed(given: Any) -> dict[str | int, Any]:
    """Check the setting `fixed`, as far as that needs no table."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"fixed must be a dict, {EXAMPLE}; not {given!r}.")
    plain: dict[str | int, Any] = {}
    for key, value in (given or {}).items():
        if not isinstance(key, int | np.integer):
            plain[key] = _plain_value(key, value)
        elif key < 0 or not isinstance(value, Mapping):
            raise InputError(f"In fixed, a component's number from 0 takes a dict, {EXAMPLE}.")
        elif "weight" in value:
            raise InputError("The weights are fixed all together, as in fixed={'weight': [0.3, 0.7]}.")
        else:
            plain[int(key)] = {name: _plain_value(name, each) for name, each in value.items()}
    return plain


def fixed_names(stated: Stated) -> set[str]:
    """Name the parameters that are held in any component."""
    return {name for key, value in stated.items() for name in ([key] if isinstance(key, str) else value)}


def fixed_text(stated: Stated) -> str:
    """Say what is held, as in ``df at 4; in component 0, loc at [0, 1]``."""

    def number(value: Any) -> str:
        if isinstance(value, dict):
            return f"{number(value['values'])} for {', '.join(map(str, value['columns']))}"
        return f"[{', '.join(map(number, value))}]" if isinstance(value, list) else f"{value:.6g}"

    def listed(values: Stated) -> str:
        return ", ".join(
            f"{name} at {number(value)}" for name, value in values.items() if isinstance(name, str)
        )

    own = [f"in component {key}, {listed(values)}" for key, values in stated.items() if isinstance(key, int)]
    return "; ".join(filter(None, [listed(stated), *own]))


def least_count(stated: Stated) -> int:
    """Count the components that a model must have for these to be among them."""
    return 1 + max((key for key in stated if isinstance(key, int)), default=-1)


def only_of(stated: Stated, family: Family) -> Stated:
    """Leave out the parameters that a family lacks."""
    own = {"weight", *family.parameter_names}
    return {
        key: value if isinstance(key, str) else only_of(value, family)
        for key, value in stated.items()
        if key in own or isinstance(key, int)
    }


def _in_order(name: str, given: Any, columns: pd.Index) -> Array:
    """Return a value as an array. One that names its columns is put in the table's order."""
    if not isinstance(given, dict):
        return np.array(given)
    if sorted(map(str, given["columns"])) != sorted(map(str, columns)):
        raise InputError(
            f"The fixed {name} names {quote(given['columns'])}, and must name {quote(columns, 30)}."
        )
    order = pd.Index(given["columns"]).astype(str).get_indexer(columns.astype(str))
    values = np.array(given["values"])[order]
    return values[:, order] if name == "scale" and values.shape == (len(order),) * 2 else values


def _weights(given: Array, count: int) -> Array:
    if given.shape != (count,) or given.min() <= 0 or abs(given.sum() - 1) > WEIGHT_SLACK:
        raise InputError(f"The fixed weight must be {count} positive numbers that sum to 1.")
    return given / given.sum()


def _matrix(given: Array, p: int) -> Array:
    matrix = given * np.eye(p) if given.shape in ((), (p,)) else given
    if matrix.shape != (p, p) or not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(
            f"The fixed scale must be one variance, {p} variances, or a symmetric, positive definite "
            f"matrix of {p} by {p}."
        )
    return matrix


def _of_component(name: str, given: Array, family: Family, p: int) -> Array:
    """Return one component's value in the parameter's own shape."""
    if name not in family.parameter_names:
        raise InputError(f"{family} has no {name} to hold fixed; it has {', '.join(family.parameter_names)}.")
    if name == "scale":
        return _matrix(given, p)
    shape = (p, family.most_shifts)[: len(family.dims_of(name)) - 1]
    if given.shape not in ((), shape):
        each = f", or have the shape {shape}" if shape else ""
        raise InputError(f"The fixed {name} must be one number{each}. Give a component its own, {EXAMPLE}.")
    supports = {each.name: each.prior.support for each in family.shapes}
    low, high = RANGES[supports.get(name, "real")]
    if not ((low < given) & (given < high)).all():
        raise InputError(f"The fixed {name} must be between {low:g} and {high:g}, not {given:g}.")
    return np.broadcast_to(given, shape)


@dataclass(frozen=True, eq=False)
class Fixed:
    n_components: int
    values: Params  # (K, ...), with 0 for a component that estimates the parameter
    held: Params  # (K,) booleans

    @classmethod
    def of(cls, stated: Stated, family: Family, count: int, columns: pd.Index) -> Self:
        if least_count(stated) > count:
            raise InputError(f"fixed names component {least_count(stated) - 1}, and the last is {count - 1}.")
        shared = {key: value for key, value in stated.items() if isinstance(key, str)}
        values: Params = {}
        held: Params = {}
        if "weight" in shared:
            values["weight"] = _weights(np.array(shared.pop("weight")), count)
            held["weight"] = np.ones(count, dtype=bool)
        for k in range(count):
            own = shared | stated.get(k, {})
            for name, given in sorted(own.items()):
                value = _of_component(name, _in_order(name, given, columns), family, len(columns))
                values.setdefault(name, np.zeros((count, *value.shape)))[k] = value
                held.setdefault(name, np.zeros(count, dtype=bool))[k] = True
            if family.skewed and ("scale" in own) != ("skew" in own):
                raise InputError(f"In {family}, scale and skew make up one spread. Fix both, or neither.")
        return cls(count, values, held)

    def holds(self, name: str) -> Array:
        """Tell which components (K,) have this parameter fixed."""
        return self.held.get(name, np.zeros(self.n_components, dtype=bool))

    @cached_property
    def removed(self) -> list[str]:
        """The parameters that no variable is left for. A structure always has its parts."""
        return [name for name, held in self.held.items() if held.all() and name not in ("scale", "skew")]

    def _sources(self, names: Any) -> Iterator[str]:
        return (source for name in names for source in SOURCES.get(name, (name,)))

    @property
    def idle(self) -> set[str]:
        """The variables of which the parameters ignore every entry."""
        return set(self._sources(name for name, held in self.held.items() if held.all()))

    @property
    def touched(self) -> set[str]:
        """The variables of which they ignore any."""
        return set(self._sources(self.held))

    @property
    def n_ignored(self) -> int:
        """The number of coordinates that the variables have to no effect."""
        total = 0
        for name in self.values.keys() - self.removed:
            one = self.values[name][0]
            total += int(self.held[name].sum()) * (
                (one.size + len(one)) // 2 if name == "scale" else one.size
            )
        return total

    @cached_property
    def kinds(self) -> Array:
        """Numbers (K,) that are equal where components hold the same values."""
        parts = [each.reshape(self.n_components, -1) for each in (*self.values.values(), *self.held.values())]
        return np.unique(np.hstack([np.zeros((self.n_components, 1)), *parts]), axis=0, return_inverse=True)[
            1
        ]

    @cached_property
    def constants(self) -> Params:
        """Each parameter's values, and 1 for each entry that is free."""
        constants = {}
        for name, value in self.values.items():
            constants[f"fixed_{name}"] = value
            constants[f"free_{name}"] = (np.ones(value.shape).T * ~self.held[name]).T.copy()
        return constants

    def applied(
        self, params: dict[str, Symbolic], constants: dict[str, Symbolic] | None = None, xp: Any = np
    ) -> dict[str, Symbolic]:
        """Put the known values into a batch of parameters. A graph has its own `constants`."""
        given = constants or self.constants
        return params | {
            name: xp.where(given[f"free_{name}"] > 0, params[name], given[f"fixed_{name}"])
            for name in self.values
            if name in params
        }

    def masked(self, gradient: Params) -> Params:
        """Set a gradient to 0 in what is held."""
        return gradient | {name: gradient[name] * self.constants[f"free_{name}"] for name in self.values}

    def matched(self, starts: Params, unit: Array, kinds: Array) -> Params:
        """Reorder each start's components among their kinds, so that known values go to the nearest."""
        if not self.kinds.any():
            return starts
        count = len(starts["weight"])
        gauges: dict[str, Callable[[Array], Array]] = {
            "weight": lambda weight: np.log(weight + TINY)[..., None],
            "loc": lambda loc: loc / unit,
            "scale": lambda scale: np.log(diagonal(scale) + TINY) / 2,
        }
        agreement = np.tile(TIE_BREAK * np.eye(self.n_components), (count, 1, 1))
        for name in sorted(gauges.keys() & self.values.keys()):
            gaps = gauges[name](starts[name])[:, None] - gauges[name](self.values[name])[:, None]
            agreement -= np.where(self.held[name][:, None], np.vecdot(gaps, gaps), 0)
        order = best_orders(agreement, kinds)
        return starts | take(by_component(starts), (np.arange(count)[:, None], order))
