"""Vectors of numbers as a Numba type, with arithmetic in every lane at once.

Numba vectorises a loop only when it can prove that safe, and never one with a search in it. These
values are LLVM vectors, which LLVM splits into whatever registers the processor has. Operators
work as in NumPy, and a scalar operand takes the lanes' precision. Nothing checks bounds.
`exp` and `log` take float32 lanes, and are good to a few units in the last place.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import inlined

TILE_SIDE = 4
CACHE_LINE = 64
WIDTH = TILE_SIDE**2
"""Lanes in a vector."""

BLOCK = 64
"""Lanes in a long vector, whose comparison fills one integer with bits."""

Lanes: TypeAlias = Any
"""In signatures, a vector. It exists only inside compiled code."""

_INDEX = ir.IntType(32)

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127

LN2 = math.log(2)
SQRT2 = math.sqrt(2)

ROUNDING = 2.0**-22
"""Four times the largest relative error of one float32 operation."""


class LanesType(types.Type):
    """The Numba type of `width` floats, or of `width` truth values."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Lanes({dtype}, {width})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _first_lanes(kinds: Sequence[Any]) -> Any:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _shuffle(builder: Any, vector: Any, picks: Sequence[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INDEX, len(picks)), list(picks))
    return builder.shuffle_vector(vector, vector, order)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    if kind == lanes:
        return value
    scalar = context.cast(builder, value, kind, lanes.dtype)
    vector = builder.insert_element(context.get_value_type(lanes)(None), scalar, _INDEX(0))
    return _shuffle(builder, vector, [0] * lanes.width)


def _operands(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    lanes = _first_lanes(kinds)
    return [_broadcast(context, builder, *pair, lanes) for pair in zip(values, kinds, strict=True)]


def _define(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Give `function` a meaning for two vectors, or for a vector and a scalar."""

    def result(left: Any, right: Any) -> Any:
        lanes = _first_lanes((left, right))
        return LanesType(types.boolean, lanes.width) if compares and lanes is not None else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    type_callable(function)(lambda context: result)
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" lets a multiplication and an addition fuse, and allows no other rearrangement.
    return lambda builder, *pair: getattr(builder, instruction)(*pair, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, *pair: builder.fcmp_ordered(symbol, *pair)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, *pair: builder.select(builder.fcmp_ordered(symbol, *pair), *pair)


def minimum(left: Lanes, right: Lanes) -> Lanes:
    """Return the smaller in each lane."""
    raise NotImplementedError("Lanes exist only in compiled code.")


def maximum(left: Lanes, right: Lanes) -> Lanes:
    """Return the larger in each lane."""
    raise NotImplementedError("Lanes exist only in compiled code.")


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(minimum, _choice("<"))
_define(maximum, _choice(">"))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` where `mask` holds, and `other` elsewhere. One of them may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        options = _operands(context, builder, signature.args[1:], values[1:])
        return builder.select(values[0], *options)

    return _first_lanes((chosen, other))(mask, chosen, other), emit


def _filler(dtype: Any, width: int) -> Any:
    def fill(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _broadcast(context, builder, values[0], value, signature.return_type)

        return LanesType(dtype, width)(value), emit

    return intrinsic(fill)


full = _filler(types.float32, WIDTH)
full_block = _filler(types.float32, BLOCK)
full_float64 = _filler(types.float64, WIDTH)


def _address(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    """Return the address of ``array[index]``, given first in `kinds` and `values`."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    if isinstance(kinds[1], types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True))
    else:
        parts = [(values[1], kinds[1])]
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    return cgutils.get_item_pointer(context, builder, kinds[0], array, index)


def _read(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _loader(width: int) -> Any:
    def load(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, signature.args, values)
            return _read(builder, address, context.get_value_type(signature.return_type))

        return LanesType(array.dtype, width)(array, index), emit

    return intrinsic(load)


load = _loader(WIDTH)
load_block = _loader(BLOCK)


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write `lanes` from ``array[index]`` on, rounded if the array is of float32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(LanesType(array.dtype, lanes.width))
        value = values[2] if array.dtype == lanes.dtype else builder.fptrunc(values[2], vector)
        address = _address(context, builder, signature.args, values)
        builder.store(value, builder.bitcast(address, vector.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, index, lanes), emit


@intrinsic
def gather(typing: Any, array: Any, index: Any, offsets: Any, start: Any) -> Any:
    """Return the elements that lie ``offsets[start : start + WIDTH]`` after ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        origin = _address(context, builder, signature.args, values)
        first = _address(context, builder, signature.args[2:], values[2:])
        vector = context.get_value_type(signature.return_type)(None)
        for lane in map(_INDEX, range(WIDTH)):
            offset = builder.load(builder.gep(first, [lane]))
            element = builder.load(builder.gep(origin, [offset]))
            vector = builder.insert_element(vector, element, lane)
        return vector

    return LanesType(array.dtype, WIDTH)(array, index, offsets, start), emit


@intrinsic
def outer(typing: Any, by_row: Any, row: Any, by_column: Any, column: Any) -> Any:
    """Return the outer product of `TILE_SIDE` values from each array, row by row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        side = context.get_value_type(LanesType(by_row.dtype, TILE_SIDE))
        rows = _read(builder, _address(context, builder, signature.args, values), side)
        columns = _read(builder, _address(context, builder, signature.args[2:], values[2:]), side)
        return builder.fmul(
            _shuffle(builder, rows, [lane // TILE_SIDE for lane in range(WIDTH)]),
            _shuffle(builder, columns, [lane % TILE_SIDE for lane in range(WIDTH)]),
        )

    return LanesType(by_row.dtype, WIDTH)(by_row, row, by_column, column), emit


def _extreme(symbol: str) -> Any:
    def reduce(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = values[0]
            while (half := vector.type.count // 2) > 0:
                halves = (_shuffle(builder, vector, range(at, at + half)) for at in (0, half))
                vector = _choice(symbol)(builder, *halves)
            return builder.extract_element(vector, _INDEX(0))

        return lanes.dtype(lanes), emit

    return intrinsic(reduce)


least = _extreme("<")
greatest = _extreme(">")


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Return an integer whose bit i is set if lane i of `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Return the position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return word(word), emit


def _elementwise(name: str) -> Any:
    def apply(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = values[0].type
            symbol = f"llvm.{name}.v{lanes.width}f{lanes.dtype.bitwidth}"
            shape = ir.FunctionType(vector, [vector])
            declared = cgutils.get_or_insert_function(builder.module, shape, symbol)
            return builder.call(declared, values)

        return lanes(lanes), emit

    return intrinsic(apply)


sqrt = _elementwise("sqrt")
absolute = _elementwise("fabs")
floor = _elementwise("floor")


@intrinsic
def power_of_two(typing: Any, exponent: Any) -> Any:
    """Return ``2 ** exponent`` for float32 lanes of whole numbers from -126 to 127."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(_INDEX, exponent.width)
        biased = builder.add(builder.fptosi(values[0], integers), integers(_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(biased, integers(_MANTISSA_BITS)), values[0].type)

    return exponent(exponent), emit


@intrinsic
def binary_exponent(typing: Any, lanes: Any) -> Any:
    """Return ``floor(log2(lanes))`` for positive, normal float32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(_INDEX, lanes.width)
        biased = builder.lshr(builder.bitcast(values[0], integers), integers(_MANTISSA_BITS))
        return builder.sitofp(builder.sub(biased, integers(_EXPONENT_BIAS)), values[0].type)

    return lanes(lanes), emit


def _converter(dtype: Any, instruction: str) -> Any:
    def convert(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(values[0], vector)

        return LanesType(dtype, lanes.width)(lanes), emit

    return intrinsic(convert)


widen = _converter(types.float64, "fpext")
narrow = _converter(types.float32, "fptrunc")


@inlined
def clip(value: Lanes, bound: float) -> Lanes:
    """Return `value` limited to between -bound and bound."""
    return minimum(maximum(value, -bound), bound)


@inlined
def exp(value: Lanes) -> Lanes:
    """Return the exponential of values from -87 to 87, by a Taylor series about a power of 2."""
    exponent = floor(value * (1 / LN2) + 0.5)
    rest = value - exponent * LN2
    square = rest * rest
    even = 1.0 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720)))
    odd = 1.0 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040)))
    return (even + rest * odd) * power_of_two(exponent)


@inlined
def log(value: Lanes) -> Lanes:
    """Return the logarithm of positive values, by the series of atanh about a power of 2."""
    exponent = binary_exponent(value * SQRT2)
    nearest = power_of_two(exponent)
    ratio = (value - nearest) / (value + nearest)
    square = ratio * ratio
    series = 2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return exponent * LN2 + ratio * series


def aligned_zeros(*shape: int, dtype: type = np.float32) -> FloatArray:
    """Return zeros that start on a cache line and share none with another array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is no less than `count`."""
    return -(-count // multiple) * multiple
