# mypy: allow-untyped-defs
"""Vectors of sixteen lanes for numba, as portable LLVM IR that becomes AVX-512, AVX2 or NEON.

Each function is an intrinsic: it receives numba types, and returns a signature with the code to emit.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import Tuple
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

Vector = Any
Intrinsic = tuple[Any, Callable[..., Any]]


class Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}x{LANES}")


FLOATS, WORDS = Lanes(types.float32), Lanes(types.uint32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == FLOATS else _WORDS)


def _emit(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: build(builder, *values)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


def _vector_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.get_value_type(Lanes(signature.args[0].dtype))
    return builder.bitcast(_element(context, builder, signature, values), vector.as_pointer())


def _in_every_lane(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, ir.IntType(32)(0)), empty, _WORDS(None))


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), values)

    return _emit(call)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Intrinsic:
    """Sixteen values from a position in a C-ordered array, counted as if it were flat."""
    return Lanes(array.dtype)(array, types.intp), lambda c, b, s, v: b.load(_vector_at(c, b, s, v), align=4)


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Intrinsic:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_at(context, builder, signature, values), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def broadcast(_: Any, array: Any, at: Any) -> Intrinsic:
    """The value at a flat position, in every lane."""
    return Lanes(array.dtype)(array, types.intp), lambda c, b, s, v: _in_every_lane(b, b.load(_element(c, b, s, v)))


@intrinsic
def floats(_: Any, value: Any) -> Intrinsic:
    return FLOATS(types.float32), _emit(_in_every_lane)


@intrinsic
def words(_: Any, value: Any) -> Intrinsic:
    return WORDS(types.uint32), _emit(_in_every_lane)


@intrinsic
def lane_numbers(_: Any) -> Intrinsic:
    return WORDS(), _emit(lambda builder: _WORDS(list(range(LANES))))


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Intrinsic:
    return FLOATS(FLOATS, FLOATS, FLOATS), _llvm("fma")


@intrinsic
def sqrt(_: Any, vector: Any) -> Intrinsic:
    return FLOATS(FLOATS), _llvm("sqrt")


@intrinsic
def smaller(_: Any, left: Any, right: Any) -> Intrinsic:
    """The lane-wise minimum; `right` where `left` is NaN."""
    return FLOATS(FLOATS, FLOATS), _emit(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Intrinsic:
    """The lane-wise maximum; `right` where `left` is NaN."""
    return FLOATS(FLOATS, FLOATS), _emit(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def round_down(_: Any, vector: Any) -> Intrinsic:
    return WORDS(FLOATS), _emit(lambda builder, x: builder.fptosi(x, _WORDS))


@intrinsic
def one_hot(_: Any, position: Any) -> Intrinsic:
    """A word with that bit set, or 0 where the position is outside 0..31."""

    def build(builder: Any, at: Any) -> Any:
        inside = builder.icmp_unsigned("<", at, _WORDS([32] * LANES))
        return builder.select(inside, builder.shl(_WORDS([1] * LANES), at), _WORDS(None))

    return WORDS(WORDS), _emit(build)


@intrinsic
def where_equal(_: Any, left: Any, right: Any, equal: Any, otherwise: Any) -> Intrinsic:
    signature = equal(FLOATS, FLOATS, equal, equal)
    return signature, _emit(lambda b, x, y, yes, no: b.select(b.fcmp_ordered("==", x, y), yes, no))


@intrinsic
def pack_less(_: Any, left: Any, right: Any, values: Any) -> Intrinsic:
    """The values of the lanes where left < right, moved to the front, and how many they are."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        mask, bits = builder.fcmp_ordered("<", *operands[:2]), ir.IntType(LANES)
        kind = ir.FunctionType(_WORDS, [_WORDS, mask.type, _WORDS])
        pack = cgutils.get_or_insert_function(builder.module, kind, f"llvm.experimental.vector.compress.v{LANES}i32")
        count = builder.zext(builder.ctpop(builder.bitcast(mask, bits)), context.get_value_type(types.intp))
        packed = builder.call(pack, [operands[2], mask, operands[2]])
        return context.make_tuple(builder, signature.return_type, [packed, count])

    return Tuple([WORDS, types.intp])(FLOATS, FLOATS, WORDS), emit


@intrinsic
def any_less(_: Any, left: Any, right: Any) -> Intrinsic:
    def build(builder: Any, x: Any, y: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, ir.IntType(LANES)(0))

    return types.boolean(FLOATS, FLOATS), _emit(build)


def _define(symbol: Callable[..., Any], on_floats: str, on_words: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Intrinsic:
        instruction = on_floats if left == FLOATS else on_words
        return left(left, right), _emit(lambda builder, x, y: getattr(builder, instruction)(x, y))

    @overload(symbol)
    def _(left, right):  # numba compares this signature, annotations included, with the lambda's.
        if isinstance(left, Lanes) and left == right:
            return lambda left, right: apply(left, right)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")
_define(operator.xor, "", "xor")
_define(operator.rshift, "", "lshr")
