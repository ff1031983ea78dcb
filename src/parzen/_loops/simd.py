"""An explicit vector of float64 for Numba loops.

LLVM maps it to whatever registers the processor has, so speed does not hang on the auto-vectoriser. Vectors support
``+``, ``-``, ``*`` and ``/`` with each other and with numbers. Loads and stores take a flat index and check nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
LOWEST_EXPONENT = -1020.0

_DOUBLE = ir.DoubleType()
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_MACHINE_VECTOR = ir.VectorType(_DOUBLE, LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="parzen.Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _MACHINE_VECTOR)


_VECTOR = VectorType()
intrinsic: Any = extending.intrinsic  # Its own annotations keep the first argument, which callers do not pass.
Vector = Any  # For annotations in compiled code.


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def _broadcast(builder: Any, number: Any, lanes: int = LANES) -> Any:
    vector = builder.insert_element(ir.VectorType(_DOUBLE, lanes)(ir.Undefined), number, _INT32(0))
    return _shuffle(builder, vector, vector, [0] * lanes)


def _constant(number: float) -> Any:
    return _MACHINE_VECTOR([float(number)] * LANES)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for ``emit(builder, *vectors)``, with numbers broadcast."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value if kind == _VECTOR else _broadcast(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_operator(instruction: str, *symbols: Any) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return _VECTOR if _VECTOR in (left, right) else None

    generate = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for symbol in symbols:
        type_callable(symbol)(lambda _: result_type)
        for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(symbol, *kinds)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _address(context: Any, builder: Any, kind: Any, memory: Any, index: Any, lanes: int = LANES) -> Any:
    base = context.make_array(kind)(context, builder, memory).data if isinstance(kind, types.Array) else memory
    return builder.bitcast(builder.gep(base, [index]), ir.VectorType(_DOUBLE, lanes).as_pointer())


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduce(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for half in (4, 2, 1):
            low, high = (_shuffle(builder, vector, vector, list(range(at, at + half))) for at in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, _INT32(0))

    return _lanewise(emit)


def _exp2(degree: int) -> Callable[..., Any]:
    series = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    coefficients = series.convert(kind=np.polynomial.Polynomial).coef

    def emit(builder: Any, x: Any) -> Any:
        x = _larger(builder, x, _constant(LOWEST_EXPONENT))
        rounder = _constant(1.5 * 2**52 + 1023)  # Adding it leaves the biased exponent in the low bits.
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        value = _constant(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            product = builder.fmul(value, fraction, flags=["contract"])
            value = builder.fadd(product, _constant(coefficient), flags=["contract"])
        integers = ir.VectorType(_INT64, LANES)
        power = builder.shl(builder.bitcast(rounded, integers), integers([52] * LANES))
        return builder.fmul(value, builder.bitcast(power, _MACHINE_VECTOR), flags=["contract"])

    return _lanewise(emit)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return _VECTOR(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., 7."""
    return _VECTOR(), lambda *_: _MACHINE_VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def load(_: Any, memory: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, memory, *arguments), align=8)

    return _VECTOR(memory, types.intp), generate


@intrinsic
def store(_: Any, memory: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, memory, *arguments[:2]), align=8)

    return types.void(memory, types.intp, vector), generate


@intrinsic
def store_whole(_: Any, memory: Any, index: Any, vector: Any) -> Any:
    """Into 64-bit integers, rounding towards zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole = builder.fptosi(arguments[2], ir.VectorType(_INT64, LANES))
        address = _address(context, builder, memory, *arguments[:2])
        builder.store(whole, builder.bitcast(address, whole.type.as_pointer()), align=8)

    return types.void(memory, types.intp, vector), generate


@intrinsic(prefer_literal=True)
def prefetch(_: Any, memory: Any, index: Any, count: Any) -> Any:
    """Ask for ``count`` (a constant) entries, which may lie past the end. It doubles the speed of a pass."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _address(context, builder, memory, arguments[0], arguments[1])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(count.literal_value // LANES):
            address = builder.bitcast(builder.gep(first, [_INT64(line)]), cgutils.voidptr_t)
            builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return (types.void(memory, types.intp, count), generate) if isinstance(count, types.IntegerLiteral) else None


@intrinsic(prefer_literal=True)
def add_powers(_: Any, memory: Any, index: Any, weight: Any, t: Any, count: Any) -> Any:
    """``memory[index : index + count] += weight * (1, t, t², ...)``, for a constant power of two ``count``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = count.literal_value
        address = _address(context, builder, memory, arguments[0], arguments[1], lanes)
        powers, factor = (_broadcast(builder, number, lanes) for number in arguments[2:4])
        for bit in range(lanes.bit_length() - 1):
            has_bit = [lane + lanes * (lane >> bit & 1) for lane in range(lanes)]
            factors = _shuffle(builder, factor.type([1.0] * lanes), factor, has_bit)
            powers = builder.fmul(powers, factors, flags=["contract"])
            factor = builder.fmul(factor, factor)
        builder.store(builder.fadd(builder.load(address, align=8), powers, flags=["contract"]), address, align=8)

    is_constant = isinstance(count, types.IntegerLiteral)
    return (types.void(memory, types.intp, types.float64, types.float64, count), generate) if is_constant else None


@intrinsic
def dot_powers(_: Any, memory: Any, index: Any, t: Any) -> Any:
    """The polynomial in t whose coefficients are ``memory[index : index + 16]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = builder.load(_address(context, builder, memory, arguments[0], arguments[1], 16), align=8)
        factor = arguments[2]
        factors = [factor := builder.fmul(factor, factor) if step else factor for step in range(4)]
        for half in (8, 4, 2, 1):
            low, high = (_shuffle(builder, terms, terms, list(range(at, at + half))) for at in (0, half))
            product = builder.fmul(high, _broadcast(builder, factors.pop(), half), flags=["contract"])
            terms = builder.fadd(low, product, flags=["contract"])
        return builder.extract_element(terms, _INT32(0))

    return types.float64(memory, types.intp, types.float64), generate


@intrinsic(prefer_literal=True)
def scratch(_: Any, size: Any, dtype: Any) -> Any:
    """A pointer to ``size`` (a constant) uninitialised values on the stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size=size.literal_value)
        memory.align = 64
        return memory

    return (types.CPointer(dtype.dtype)(size, dtype), generate) if isinstance(size, types.IntegerLiteral) else None


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _VECTOR(a, b), _lanewise(_larger)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _VECTOR(a, b), _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    return _VECTOR(vector), _lanewise(lambda builder, a: _larger(builder, a, builder.fsub(_constant(-0.0), a)))


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where a < b."""
    generate = _lanewise(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no))
    return _VECTOR(a, b, then, otherwise), generate


@intrinsic
def first_at_least(_: Any, a: Any, b: Any) -> Any:
    """The first lane in which a >= b, or ``LANES``."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES))
        return builder.zext(builder.cttz(lanes, ir.IntType(1)(0)), _INT64)

    return types.int64(a, b), _lanewise(emit)


@intrinsic
def count_bits(_: Any, number: Any) -> Any:
    return types.uint32(types.uint32), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    return types.float64(vector), _reduce(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    return types.float64(vector), _reduce(_larger)


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2^x to rounding, for x < 1024; never below 2^LOWEST_EXPONENT."""
    return _VECTOR(vector), _exp2(11)


@intrinsic
def quick_exp2(_: Any, vector: Any) -> Any:
    """The same to a relative 3e-9."""
    return _VECTOR(vector), _exp2(6)


@intrinsic
def log2_floor(_: Any, number: Any) -> Any:
    """The binary exponent of a positive number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        biased = builder.lshr(builder.bitcast(arguments[0], _INT64), _INT64(52))
        return builder.sitofp(builder.sub(biased, _INT64(1023)), _DOUBLE)

    return types.float64(types.float64), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(_MACHINE_VECTOR, [_MACHINE_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), [a])

    return _VECTOR(vector), _lanewise(emit)
