# mypy: allow-untyped-defs
"""Vectors of sixteen lanes for numba, as portable LLVM IR that becomes AVX-512, AVX2 or NEON.

Each function is an intrinsic: it emits its instructions in place, so there is no function for numba to compile.
Arithmetic also takes tuples of vectors, as NumPy takes arrays, and then gives a tuple: that unrolls a loop.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ...jit import cgutils

Tuple: Any = types.Tuple
UniTuple: Any = types.UniTuple

LANES = 16
EIGHT = tuple(range(8))

Vector: TypeAlias = Any
Vectors: TypeAlias = Any
Intrinsic = tuple[Any, Callable[..., Any]]


class Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}x{LANES}")


FLOATS, WORDS = Lanes(types.float32), Lanes(types.uint32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_MASK_BITS, _BYTES = ir.IntType(LANES), ir.VectorType(ir.IntType(8), 8)
# For each byte, the numbers of its set bits and then zeros.
_SET_BITS = ir.ArrayType(_BYTES, 256)(
    [_BYTES([bit for bit in EIGHT if byte >> bit & 1] + [0] * (8 - byte.bit_count())) for byte in range(256)]
)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == FLOATS else _WORDS)


def _each(result: Any, operands: tuple[Any, ...], build: Callable[..., Any]) -> Intrinsic:
    """`build(builder, *values)`, once for each member of the operands that are tuples. An array comes as a pointer."""
    count = max([len(operand) for operand in operands if isinstance(operand, UniTuple)], default=0)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def member(kind: Any, value: Any, number: int) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            return builder.extract_value(value, number) if isinstance(kind, UniTuple) else value

        built = [build(builder, *map(member, operands, values, [k] * len(values))) for k in range(count or 1)]
        return context.make_tuple(builder, signature.return_type, built) if count else built[0]

    return (UniTuple(result, count) if count else result)(*operands), emit


def _single(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, UniTuple) else kind


def _vector_at(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), (_FLOATS if kind == types.float32 else _WORDS).as_pointer())


def _in_every_lane(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, ir.IntType(32)(0)), empty, _WORDS(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Intrinsic:
    """Sixteen values from a position in a C-ordered array, counted as if it were flat."""
    operands = array, at if isinstance(at, UniTuple) else types.intp
    return _each(Lanes(array.dtype), operands, lambda b, data, i: b.load(_vector_at(b, data, i, array.dtype), align=4))


@intrinsic
def load_bytes(_: Any, array: Any, at: Any) -> Intrinsic:
    """The same from an array of uint8, as floats."""

    def build(builder: Any, data: Any, position: Any) -> Any:
        pointer = builder.bitcast(builder.gep(data, [position]), ir.VectorType(ir.IntType(8), LANES).as_pointer())
        return builder.uitofp(builder.load(pointer, align=1), _FLOATS)

    return _each(FLOATS, (array, types.intp), build)


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Intrinsic:
    def build(builder: Any, data: Any, position: Any, value: Any) -> None:
        builder.store(value, _vector_at(builder, data, position, array.dtype), align=4)

    return _each(types.void, (array, types.intp, vector), build)


@intrinsic
def broadcast(_: Any, array: Any, at: Any, offset: Any) -> Intrinsic:
    """The value at the flat position at + offset, in every lane."""

    def build(builder: Any, data: Any, first: Any, second: Any) -> Any:
        return _in_every_lane(builder, builder.load(builder.gep(builder.gep(data, [first]), [second])))

    return _each(Lanes(array.dtype), (array, types.intp, offset if isinstance(offset, UniTuple) else types.intp), build)


@intrinsic
def value_at(_: Any, array: Any, at: Any) -> Intrinsic:
    """The one value at a flat position."""
    return _each(array.dtype, (array, types.intp), lambda builder, data, i: builder.load(builder.gep(data, [i])))


@intrinsic
def positions(_: Any, array: Any, at: Any, offsets: Any) -> Intrinsic:
    """The uint32 values at the flat positions at + offsets, as a tuple of whole numbers."""

    def build(builder: Any, data: Any, first: Any, second: Any) -> Any:
        return builder.zext(builder.load(builder.gep(builder.gep(data, [first]), [second])), cgutils.intp_t)

    return _each(types.intp, (array, types.intp, offsets), build)


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Intrinsic:
    """Start to bring a flat position into the nearest cache."""

    def build(builder: Any, data: Any, position: Any) -> None:
        address = builder.bitcast(builder.gep(data, [position]), cgutils.voidptr_t)
        _call(builder, "prefetch.p0", ir.VoidType(), address, *map(cgutils.int32_t, (0, 3, 1)))

    return _each(types.void, (array, types.intp), build)


@intrinsic
def floats(_: Any, value: Any) -> Intrinsic:
    return _each(FLOATS, (types.float32,), _in_every_lane)


@intrinsic
def words(_: Any, value: Any) -> Intrinsic:
    return _each(WORDS, (types.uint32,), _in_every_lane)


@intrinsic
def lane_numbers(_: Any) -> Intrinsic:
    return _each(WORDS, (), lambda builder: _WORDS(list(range(LANES))))


@intrinsic
def minus(_: Any, left: Any, right: Any) -> Intrinsic:
    """left − right, where both are tuples, for which the operator is not defined."""
    return _each(FLOATS, (left, right), lambda builder, x, y: builder.fsub(x, y))


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Intrinsic:
    return _each(FLOATS, (left, right, addend), lambda b, *values: _call(b, f"fma.v{LANES}f32", _FLOATS, *values))


@intrinsic
def sqrt(_: Any, vector: Any) -> Intrinsic:
    return _each(FLOATS, (vector,), lambda b, x: _call(b, f"sqrt.v{LANES}f32", _FLOATS, x))


@intrinsic
def floor(_: Any, vector: Any) -> Intrinsic:
    return _each(FLOATS, (vector,), lambda b, x: _call(b, f"floor.v{LANES}f32", _FLOATS, x))


@intrinsic
def smaller(_: Any, left: Any, right: Any) -> Intrinsic:
    """The lane-wise minimum; `right` where `left` is NaN."""
    return _each(FLOATS, (left, right), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Intrinsic:
    """The lane-wise maximum; `right` where `left` is NaN."""
    return _each(FLOATS, (left, right), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def extent(_: Any, vector: Any) -> Intrinsic:
    """The least and the greatest of the lanes that are not NaN. With none, they are ∞ and −∞."""

    def build(builder: Any, x: Any) -> Any:
        ends = []
        for order, start in (("<", float("inf")), (">", float("-inf"))):
            best, other = _FLOATS([start] * LANES), x
            for span in (8, 4, 2, 1, 0):
                best = builder.select(builder.fcmp_ordered(order, other, best), other, best)
                other = builder.shuffle_vector(best, best, _WORDS([lane ^ span for lane in range(LANES)]))
            ends.append(builder.extract_element(best, ir.IntType(32)(0)))
        return cgutils.pack_array(builder, ends)

    return _each(UniTuple(types.float32, 2), (FLOATS,), build)


@intrinsic
def round_down(_: Any, vector: Any) -> Intrinsic:
    return _each(WORDS, (vector,), lambda builder, x: builder.fptosi(x, _WORDS))


@intrinsic
def one_hot(_: Any, position: Any) -> Intrinsic:
    """A word with that bit set, or 0 where the position is outside 0..31."""

    def build(builder: Any, at: Any) -> Any:
        inside = builder.icmp_unsigned("<", at, _WORDS([32] * LANES))
        return builder.select(inside, builder.shl(_WORDS([1] * LANES), at), _WORDS(None))

    return _each(WORDS, (position,), build)


@intrinsic
def bit_at(_: Any, position: Any) -> Intrinsic:
    """As `one_hot`, and cheaper, for positions that are known to be within 0..31."""
    return _each(WORDS, (position,), lambda builder, at: builder.shl(_WORDS([1] * LANES), at))


@intrinsic
def where_equal(_: Any, left: Any, right: Any, equal: Any, otherwise: Any) -> Intrinsic:
    operands = left, right, equal, otherwise
    return _each(_single(equal), operands, lambda b, x, y, yes, no: b.select(b.fcmp_ordered("==", x, y), yes, no))


@intrinsic
def where_less(_: Any, left: Any, right: Any, less: Any, otherwise: Any) -> Intrinsic:
    operands = left, right, less, otherwise
    return _each(_single(less), operands, lambda b, x, y, yes, no: b.select(b.fcmp_ordered("<", x, y), yes, no))


def _bits_where(order: str, left: Any, right: Any) -> Intrinsic:
    def build(builder: Any, x: Any, y: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(order, x, y), _MASK_BITS), cgutils.intp_t)

    return _each(types.intp, (left, right), build)


@intrinsic
def bits_less(_: Any, left: Any, right: Any) -> Intrinsic:
    """A whole number, with a bit set for each lane where left < right."""
    return _bits_where("<", left, right)


@intrinsic
def bits_equal(_: Any, left: Any, right: Any) -> Intrinsic:
    return _bits_where("==", left, right)


@intrinsic
def set_bits(_: Any, vector: Any) -> Intrinsic:
    """A whole number, with a bit set for each lane of words that is not 0."""

    def build(builder: Any, x: Any) -> Any:
        return builder.zext(builder.bitcast(builder.icmp_unsigned("!=", x, _WORDS(None)), _MASK_BITS), cgutils.intp_t)

    return _each(types.intp, (WORDS,), build)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Intrinsic:
    """The number of the lowest bit that is set. One must be."""
    return _each(types.intp, (types.intp,), lambda builder, x: builder.cttz(x, cgutils.true_bit))


@intrinsic
def list_bits(_: Any, array: Any, at: Any, bits: Any, first: Any) -> Intrinsic:
    """Write first + k for each bit k of a byte, from a position in an array of uint32. Returns the next position.

    It writes eight values, however few bits are set. A table does this four times as fast as AVX2 can compress lanes.
    """

    def build(builder: Any, data: Any, position: Any, byte: Any, start: Any) -> Any:
        eight = ir.VectorType(ir.IntType(32), 8)
        table = builder.module.globals.get("set_bits") or cgutils.global_constant(builder, "set_bits", _SET_BITS)
        numbers = builder.zext(builder.load(builder.gep(table, [cgutils.int32_t(0), byte])), eight)
        starts = builder.shuffle_vector(_in_every_lane(builder, start), _WORDS(None), eight(None))
        target = builder.bitcast(builder.gep(data, [position]), eight.as_pointer())
        builder.store(builder.add(numbers, starts), target, align=4)
        return builder.add(position, builder.ctpop(byte))

    return _each(types.intp, (array, types.intp, types.intp, types.uint32), build)


@intrinsic
def any_less(_: Any, left: Any, right: Any) -> Intrinsic:
    def build(builder: Any, x: Any, y: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(builder.fcmp_ordered("<", x, y), _MASK_BITS), _MASK_BITS(0))

    return _each(types.boolean, (left, right), build)


def _define(symbol: Callable[..., Any], on_floats: str, on_words: str) -> None:
    """An operator, of whose operands at most one is a tuple."""

    def define(left: Any, right: Any) -> Intrinsic:
        instruction = on_floats if _single(left) == FLOATS else on_words
        return _each(_single(left), (left, right), lambda builder, x, y: getattr(builder, instruction)(x, y))

    def result(left, right):
        if (isinstance(left, Lanes) or isinstance(right, Lanes)) and _single(left) == _single(right):
            return define(left, right)[0].return_type

    type_callable(symbol)(lambda context: result)
    for kinds in ((Lanes, Lanes), (Lanes, UniTuple), (UniTuple, Lanes)):
        lower_builtin(symbol, *kinds)(lambda c, b, signature, v: define(*signature.args)[1](c, b, signature, v))


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")
_define(operator.xor, "", "xor")
_define(operator.rshift, "", "lshr")
