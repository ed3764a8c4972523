"""PyTensor's operations, as steps of a tape. Whatever does not depend on the position is worked out now."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import special

from bayesmix._utils.arrays import Array
from bayesmix.families import FAMILIES
from bayesmix.inference.tape.recorder import Cells, Datum, Recorder, Tape, Value
from bayesmix.kernels import tape
from bayesmix.kernels.linalg.maps import Map
from bayesmix.schema.graph import Graph, Node
from bayesmix.schema.variables import Layout

ZERO = np.zeros(())
ONE = np.ones(())
# Each has its step, and its function for constants.
PRIMITIVES: dict[str, tuple[int, Callable[..., Any]]] = {
    "Add": (tape.ADD, np.add),
    "Sub": (tape.SUBTRACT, np.subtract),
    "Mul": (tape.MULTIPLY, np.multiply),
    "TrueDiv": (tape.DIVIDE, np.divide),
    "Pow": (tape.POWER, np.float_power),
    "Maximum": (tape.MAXIMUM, np.maximum),
    "LT": (tape.LESS, np.less),
    "EQ": (tape.EQUAL, np.equal),
    "If": (tape.IF, lambda chosen, value: np.where(chosen, value, 0)),
    "Unless": (tape.UNLESS, lambda chosen, value: np.where(chosen, 0, value)),
    "Log": (tape.LOG, np.log),
    "Log1p": (tape.LOG1P, np.log1p),
    "Exp": (tape.EXP, np.exp),
    "Sigmoid": (tape.SIGMOID, special.expit),
    "Softplus": (tape.SOFTPLUS, partial(np.logaddexp, 0)),
    "GammaLn": (tape.LOG_GAMMA, special.gammaln),
    "Sinh": (tape.SINH, np.sinh),
    "ArcSinh": (tape.ARCSINH, np.arcsinh),
    "Erfc": (tape.ERFC, special.erfc),
}
# These are written with the others, which `f(name, *values)` applies.
DERIVED: dict[str, Callable[..., Value]] = {
    "Cast": lambda f, x: x,
    "Neg": lambda f, x: f("Sub", ZERO, x),
    "Sqr": lambda f, x: f("Mul", x, x),
    "Sqrt": lambda f, x: f("Pow", x, ONE / 2),
    "Abs": lambda f, x: f("Maximum", x, f("Neg", x)),
    "Minimum": lambda f, a, b: f("Neg", f("Maximum", f("Neg", a), f("Neg", b))),
    "Clip": lambda f, x, low, high: f("Minimum", f("Maximum", x, low), high),
    "Sign": lambda f, x: f("Sub", f("GT", x, ZERO), f("LT", x, ZERO)),
    "GT": lambda f, a, b: f("LT", b, a),
    "LE": lambda f, a, b: f("Unless", f("LT", b, a), ONE),
    "GE": lambda f, a, b: f("LE", b, a),
    "IsInf": lambda f, x: f("EQ", f("Abs", x), np.inf * ONE),
    "AND": lambda f, *values: f("Mul", *values),
    "OR": lambda f, *values: f("Maximum", *values),
    "Switch": lambda f, chosen, a, b: f("Add", f("If", chosen, a), f("Unless", chosen, b)),
}
NEUTRAL = {"Add": 0, "Mul": 1, "AND": 1, "OR": 0, "Maximum": -np.inf}
# These take constants only, such as sizes.
OF_CONSTANTS: dict[str, Callable[..., Any]] = {"ARange": np.arange, "Eye": np.eye, "Floor": np.floor}
IDENTITIES = "Assert", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar"


def _constant(*values: Value) -> bool:
    return not any(isinstance(value, Cells | Datum) for value in values)


def _is(value: Any, number: float | None) -> bool:
    return number is not None and _constant(value) and bool((value == number).all())


def _entrywise(recorder: Recorder, name: str, *values: Value) -> Value:
    again = partial(_entrywise, recorder)
    if name in DERIVED:
        return DERIVED[name](again, *values)
    kind, function = PRIMITIVES[name]
    if len(values) > 2:  # the constants first, so that they become one
        return reduce(partial(again, name), sorted(values, key=_constant, reverse=True))
    if _constant(*values):
        return np.asarray(function(*(np.asarray(value, dtype=float) for value in values)), dtype=float)
    if name == "Pow" and _is(values[1], 2):
        return again("Mul", values[0], values[0])
    if name in ("If", "Unless") and _constant(values[0]):
        chosen = np.not_equal(values[0], 0) == (name == "If")
        return recorder.moved(lambda value, zero: np.where(chosen, value, zero), values[1], ZERO)
    if name in NEUTRAL:
        for own, other in (values, values[::-1]):
            if _is(other, NEUTRAL[name]):
                shape = np.broadcast_shapes(own.shape, other.shape)
                return recorder.moved(partial(np.broadcast_to, shape=shape), own)
    return recorder.step(kind, *values)


def _reduced(recorder: Recorder, value: Value, name: str, axis: Sequence[int] | None) -> Value:
    """Combine the two halves of the entries, again and again."""
    axes = list(range(len(value.shape)) if axis is None else axis)
    kept = [length for at, length in enumerate(value.shape) if at not in axes]
    count = int(np.prod([value.shape[at] for at in axes]))
    if not count:
        return np.full(kept, NEUTRAL[name])
    value = recorder.moved(lambda x: np.moveaxis(x, axes, range(len(axes))).reshape(count, *kept), value)
    while half := count // 2:
        first, second, odd = (
            recorder.moved(itemgetter(slice(start, min(start + half, count))), value)
            for start in (0, half, 2 * half)
        )
        value = recorder.moved(
            lambda *parts: np.concatenate(parts), _entrywise(recorder, name, first, second), odd
        )
        count -= half
    return recorder.moved(itemgetter(0), value)


def _accumulated(recorder: Recorder, value: Value, axis: int, mode: str) -> Value:
    slices = [
        recorder.moved(partial(np.take, indices=[at], axis=axis), value) for at in range(value.shape[axis])
    ]
    totals = accumulate(slices, partial(_entrywise, recorder, mode.capitalize()))
    return recorder.moved(lambda *parts: np.concatenate(parts, axis), *totals) if slices else value


def _shuffled(values: Array, new_order: Sequence[int | str]) -> Array:
    kept = [axis for axis in new_order if isinstance(axis, int)]
    dropped = [axis for axis in range(values.ndim) if axis not in kept]
    shape = [values.shape[axis] if isinstance(axis, int) else 1 for axis in new_order]
    return values.transpose(kept + dropped).reshape(shape)


def _index(entry: Any, given: Sequence[Any]) -> Any:
    """Fill in an entry of PyTensor's `idx_list`, whose integers stand for inputs."""
    if isinstance(entry, slice):
        return slice(*(_index(part, given) for part in (entry.start, entry.stop, entry.step)))
    return entry if entry is None else given[entry]


def _rearranged(recorder: Recorder, name: str, settings: dict[str, Any], values: Sequence[Any]) -> Value:
    match name:
        case "DimShuffle":
            return recorder.moved(partial(_shuffled, new_order=settings["new_order"]), values[0])
        case "Subtensor":
            index = tuple(_index(entry, values[1:]) for entry in settings["idx_list"])
            return recorder.moved(itemgetter(index), values[0])
        case "Alloc":
            return recorder.moved(partial(np.broadcast_to, shape=tuple(map(int, values[1:]))), values[0])
        case "Reshape":
            return recorder.moved(lambda x: x.reshape(values[1]), values[0])
        case "Join":
            return recorder.moved(lambda *parts: np.concatenate(parts, settings["axis"]), *values)
        case "MakeVector":
            return recorder.moved(lambda *parts: np.array(parts), *values)
    raise NotImplementedError(name)


def _results(recorder: Recorder, node: Node, values: Sequence[Value]) -> Sequence[Value]:
    name, settings, _ = node
    if name in PRIMITIVES or name in DERIVED:
        return [_entrywise(recorder, name, *values)]
    if name in OF_CONSTANTS and _constant(*values):
        return [OF_CONSTANTS[name](*values)]
    if name in IDENTITIES:
        return values[:1]
    match name:
        case "Constant":
            return [settings["value"]]
        case "Shape" | "Shape_i":
            return [np.array(values[0].shape, dtype=int)[settings.get("i", ...)]]
        case "Reduce" if settings["by"] in NEUTRAL:
            return [_reduced(recorder, values[0], settings["by"], settings["axis"])]
        case "CumOp":
            return [_accumulated(recorder, values[0], settings["axis"], settings["mode"])]
        case "Mapped" if not isinstance(settings["setting"], tuple):
            flags = [] if settings["setting"] is None else [settings["setting"]]
            return recorder.mapped(Map(settings["routine"], settings["backward"]), flags, values)
        case "TotalLogDensity":
            family, censored, low_rank, further = settings["setting"]
            addresses = FAMILIES[family].kernel(censored, low_rank, further)
            return [recorder.summed(settings["routine"], addresses, values)]
    return [_rearranged(recorder, name, settings, values)]


@np.errstate(all="ignore")
def record(graph: Graph, layout: Layout, data: Sequence[Array], constants: Sequence[Array]) -> Tape:
    """Return the tape of a graph whose inputs are the layout's variables, the data and the constants.

    Other data may be played, of any size if only the sweep reads them.

    Raises
    ------
    NotImplementedError
        If the graph has an operation that a tape has not.
    """
    recorder = Recorder(layout.size)
    values: list[Value] = [
        Cells(np.arange(layout.size)[slot].reshape(shape)) for slot, shape in layout.slots.values()
    ]
    values += [Datum(slot, each.shape) for slot, each in enumerate(data)]
    values += constants
    for node in graph.nodes:
        results = _results(recorder, node, [values[each] for each in node.inputs])
        values += [np.asarray(each, node.settings["dtype"]) if _constant(each) else each for each in results]
    return recorder.finished(values[graph.output])
