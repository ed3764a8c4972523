"""`Lanes`: a Numba number that holds one value for each of `WIDTH` rows.

Arithmetic on it is vector instructions by construction, on any processor and without fast-math,
while a formula still reads as it would for one row. Floats mix in freely. A comparison gives a mask
for `where` and `any_lane`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 32  # several registers' worth, so that long chains of dependent steps overlap

type Lanes = Any
type Mask = Any
type Pointer = Any

DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _VectorType(types.Type):
    def __init__(self, name: str, vector: Any) -> None:
        super().__init__(name)
        self.vector = vector

    def __reduce__(self) -> str:
        return self.name


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.vector)


lanes = _VectorType("lanes", DOUBLES)
mask = _VectorType("mask", BITS)
lanes_pointer = types.CPointer(lanes)
float_pointer = types.CPointer(types.float64)


def _spread(builder: Any, value: Any) -> Any:
    """Return the value as a vector, if it is not one yet."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(DOUBLES(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _llvm(builder: Any, name: str, returns: Any, *arguments: Any, **flags: Any) -> Any:
    function_type = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), arguments, **flags
    )


def _define(function: Any, cases: list[Any], emit: Callable[..., Any]) -> None:
    """Teach Numba a Python operator or built-in for these signatures."""
    infer_global(function)(type("LanesTemplate", (ConcreteTemplate,), {"cases": cases}))

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in values))

    for case in cases:
        lower_builtin(function, *case.args)(lower)


def _mixed(result: Any) -> list[Any]:
    return [result(lanes, lanes), result(lanes, types.float64), result(types.float64, lanes)]


def _arithmetic(name: str, instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    for function in getattr(operator, name), getattr(operator, f"i{name}"):
        _define(function, _mixed(lanes), emit)


def _comparison(function: Any, symbol: str) -> None:
    _define(function, _mixed(mask), lambda builder, left, right: builder.fcmp_ordered(symbol, left, right))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(_name, _instruction)
for _function, _symbol in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}.items():
    _comparison(_function, _symbol)
_define(operator.neg, [lanes(lanes)], lambda builder, x: builder.fneg(x))
_define(abs, [lanes(lanes)], lambda builder, x: _llvm(builder, f"llvm.fabs.v{WIDTH}f64", DOUBLES, x))
_define(operator.and_, [mask(mask, mask)], lambda builder, left, right: builder.and_(left, right))
_define(operator.or_, [mask(mask, mask)], lambda builder, left, right: builder.or_(left, right))


@lower_cast(types.float64, lanes)
def _float_to_lanes(_: Any, builder: Any, __: Any, ___: Any, value: Any) -> Any:
    return _spread(builder, value)


def _primitive(result: Any, emit: Callable[..., Any]) -> Any:
    """Make a function of lanes and masks, as a few LLVM instructions. Numbers count as lanes."""

    def typer(*kinds: Any) -> Any:
        def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return emit(builder, *(_spread(builder, value) for value in values))

        return result(*(kind if isinstance(kind, _VectorType) else types.float64 for kind in kinds)), lower

    by_arity = [lambda _, a: typer(a), lambda _, a, b: typer(a, b), lambda _, a, b, c: typer(a, b, c)]
    return intrinsic(by_arity[emit.__code__.co_argcount - 2])


def _bits(builder: Any, x: Any, *steps: tuple[str, int]) -> Any:
    x = builder.bitcast(x, INTEGERS)
    for instruction, operand in steps:
        x = getattr(builder, instruction)(x, INTEGERS([operand] * WIDTH))
    return builder.bitcast(x, DOUBLES)


def _total(builder: Any, x: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
    return _llvm(builder, name, ir.DoubleType(), ir.DoubleType()(-0.0), x, fastmath=["reassoc"])


def _any(builder: Any, chosen: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(chosen, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


fill = _primitive(lanes, lambda _, x: x)
where = _primitive(lanes, lambda builder, chosen, a, b: builder.select(chosen, a, b))
sqrt = _primitive(lanes, lambda builder, x: _llvm(builder, f"llvm.sqrt.v{WIDTH}f64", DOUBLES, x))
floor = _primitive(lanes, lambda builder, x: _llvm(builder, f"llvm.floor.v{WIDTH}f64", DOUBLES, x))
total = _primitive(types.float64, _total)
any_lane = _primitive(types.boolean, _any)
# A NaN in the first argument passes through both.
maximum = _primitive(lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
minimum = _primitive(lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))

# The parts of a float, for exp and log. An integer below 2^52 added to 2^52 sits in the low bits.
exponent_in_low_bits = _primitive(lanes, lambda b, x: _bits(b, x, ("lshr", 52), ("or_", 0x433 << 52)))
exponent_from_low_bits = _primitive(lanes, lambda b, x: _bits(b, x, ("shl", 52)))
mantissa = _primitive(lanes, lambda b, x: _bits(b, x, ("and_", 2**52 - 1), ("or_", 1023 << 52)))


@intrinsic
def lanes_in(_: Any, buffer: Any) -> Any:
    """Return a pointer to the first aligned `Lanes` of a float array, which needs one `WIDTH` to spare."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = builder.ptrtoint(context.make_array(buffer)(context, builder, values[0]).data, cgutils.intp_t)
        aligned = builder.and_(builder.add(start, start.type(8 * WIDTH - 1)), start.type(-8 * WIDTH))
        return builder.inttoptr(aligned, DOUBLES.as_pointer())

    return lanes_pointer(buffer), emit


@intrinsic
def floats_in(_: Any, source: Any) -> Any:
    """Return a pointer to the floats of a contiguous array, or to those behind a pointer to lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if isinstance(source, types.Array):
            return context.make_array(source)(context, builder, values[0]).data
        return builder.bitcast(values[0], ir.DoubleType().as_pointer())

    return float_pointer(source), emit


@intrinsic
def load(_: Any, source: Any) -> Any:
    """Return the first `WIDTH` floats of a contiguous array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(source)(context, builder, values[0]).data
        return builder.load(builder.bitcast(start, DOUBLES.as_pointer()), align=8)

    return lanes(source), emit


@intrinsic
def add_totals(_: Any, pointer: Any, terms: Any) -> Any:
    """Add the `total` of each of four `Lanes` to four floats, in fewer steps than one at a time."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def pick(left: Any, right: Any, places: Any) -> Any:
            return builder.shuffle_vector(
                left, right, ir.VectorType(cgutils.int32_t, len(places))(list(places))
            )

        parts = cgutils.unpack_tuple(builder, values[1])
        while (count := parts[0].type.count) > 8:
            parts = [
                builder.fadd(pick(x, x, range(count // 2)), pick(x, x, range(count // 2, count)))
                for x in parts
            ]
        for even, odd in (
            ((0, 8, 2, 10, 4, 12, 6, 14), (1, 9, 3, 11, 5, 13, 7, 15)),
            ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        ):
            parts = [builder.fadd(pick(a, b, even), pick(a, b, odd)) for a, b in zip(parts[::2], parts[1::2])]
        four = builder.fadd(pick(parts[0], parts[0], range(4)), pick(parts[0], parts[0], range(4, 8)))
        target = builder.bitcast(values[0], four.type.as_pointer())
        builder.store(builder.fadd(builder.load(target, align=8), four), target, align=8)
        return values[0]

    return pointer(pointer, terms), emit


@intrinsic
def after(_: Any, pointer: Any, count: Any) -> Any:
    """Return the pointer, moved on by `count` items."""
    return pointer(pointer, types.intp), lambda _, builder, __, values: builder.gep(values[0], [values[1]])


@intrinsic
def put(_: Any, pointer: Any, numbers: Any) -> Any:
    """Store a tuple of numbers as floats, for `get`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        for slot, (value, kind) in enumerate(zip(cgutils.unpack_tuple(builder, values[1]), numbers)):
            builder.store(
                context.cast(builder, value, kind, types.float64), cgutils.gep(builder, values[0], slot)
            )
        return context.get_dummy_value()

    return types.none(pointer, numbers), emit


@intrinsic(prefer_literal=True)
def get(_: Any, pointer: Any, count: Any) -> Any:
    """Return the first `count` items behind a pointer, as a tuple; `count` is a literal."""
    result = types.UniTuple(pointer.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        items = [builder.load(cgutils.gep(builder, values[0], slot)) for slot in range(result.count)]
        return context.make_tuple(builder, result, items)

    return result(pointer, count), emit


@intrinsic
def keep_alive(_: Any, buffer: Any) -> Any:
    """Numba frees an array after its last use, and a pointer into it does not count as one."""
    return types.none(buffer), lambda context, *_: context.get_dummy_value()


@intrinsic(prefer_literal=True)
def stack_lanes(_: Any, count: Any) -> Any:
    """Make room for a constant number of `Lanes`, until the function that asks for it returns."""

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(DOUBLES, count.literal_value)

    return lanes_pointer(count), emit
