"""A vector of float32 lanes for Numba, as wide as the processor's registers.

LLVM's auto-vectoriser turns `row[index[i]]` into gather instructions, which are some ten times slower
than the in-register permutes that resampling needs, so the kernels spell their vectors out.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

import ctsdk

_SETTINGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
kernel: Any = ctsdk.jit(**_SETTINGS)
# For kernels that allocate nothing and that only kernels call. Counting references to arrays that threads share would
# stall them, and an entry from Python takes long to compile.
inner_kernel: Any = ctsdk.jit(**_SETTINGS, _nrt=False, no_cpython_wrapper=True)
intrinsic: Any = extending.intrinsic  # untyped, as callers leave out an intrinsic's first argument

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx2" in _FEATURES else 4

_I32 = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)


class VectorType(types.Type):
    pass


vector = VectorType(f"float32x{LANES}")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Any, name: str, *arguments: Any, returns: Any = _FLOATS) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A vector as it is, and a number in every lane."""
    if kind == vector:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _I32(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _lanewise(emit: Callable[..., Any]) -> Any:
    """A function of two vectors or numbers, from the instructions that `emit` writes."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *(_vector(context, builder, *pair) for pair in zip((a, b), values, strict=True)))

        return vector(a, b), generate

    return function


def _define(symbol: Any, emit: Callable[..., Any]) -> None:
    function = _lanewise(emit)
    overload(symbol, strict=False)(lambda a, b: (lambda a, b: function(a, b)) if vector in (a, b) else None)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))

# Like NumPy's, `maximum(floor, x)` keeps a NaN in x.
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
distance = _lanewise(lambda builder, a, b: _call(builder, f"llvm.fabs.v{LANES}f32", builder.fsub(a, b)))
below = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _FLOATS))  # 1 or 0


@intrinsic
def ramp(_: Any) -> Any:
    """0, 1, 2, ..."""
    return vector(), lambda *_: _FLOATS([float(lane) for lane in range(LANES)])


@intrinsic
def zeros(_: Any) -> Any:
    return vector(), lambda *_: _FLOATS(None)


@intrinsic
def floor(_: Any, a: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _call(builder, f"llvm.floor.v{LANES}f32", *values)


@intrinsic
def any_set(_: Any, a: Any) -> Any:
    """Whether a lane is not zero."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", values[0], _FLOATS(None)), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        lanes = _vector(context, builder, value, values[2])
        builder.store(lanes, _pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Fetch a line into the second cache, which can await more than the first. Any offset is harmless."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_pointer(context, builder, array, *values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", address, _I32(0), _I32(2), _I32(1), returns=ir.VoidType())

    return types.void(array, types.intp), generate


def _permuted(builder: Any, lanes: Any, index: Any) -> Any:
    if LANES > 4:
        return _call(builder, "llvm.x86.avx2.permps" if LANES == 8 else "llvm.x86.avx512.permvar.sf.512", lanes, index)
    index, picked = builder.and_(index, _INTS([LANES - 1] * LANES)), _FLOATS(None)
    for lane in map(_I32, range(LANES)):
        picked = builder.insert_element(
            picked, builder.extract_element(lanes, builder.extract_element(index, lane)), lane
        )
    return picked


# The lanes `index` of a vector. An index outside it gives any of its lanes.
permute = _lanewise(lambda builder, lanes, index: _permuted(builder, lanes, builder.fptosi(index, _INTS)))


@intrinsic
def pick(_: Any, low: Any, high: Any, index: Any) -> Any:
    """Like `permute`, of `low` followed by `high`."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        low, high, index = values[0], values[1], builder.fptosi(values[2], _INTS)
        if LANES == 16:
            return _call(builder, "llvm.x86.avx512.vpermi2var.ps.512", low, index, high)
        halves = (_permuted(builder, half, index) for half in (low, high))
        return builder.select(builder.icmp_signed("<", index, _INTS([LANES] * LANES)), *halves)

    return vector(vector, vector, vector), generate


@intrinsic
def transpose(_: Any, source: Any, at: Any, pitch: Any, target: Any, target_at: Any, target_pitch: Any) -> Any:
    """Copy a square of LANES rows, transposed."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def rows(kind: Any, array: Any, start: Any, step: Any) -> list[Any]:
            offsets = (builder.add(start, builder.mul(step, step.type(row))) for row in range(LANES))
            return [_pointer(context, builder, kind, array, offset) for offset in offsets]

        tile, half = [builder.load(row, align=4) for row in rows(source, *values[:3])], LANES // 2
        zips = [_INTS([start + lane // 2 + lane % 2 * LANES for lane in range(LANES)]) for start in (0, half)]
        for _ in range(LANES.bit_length() - 1):  # log2(LANES) perfect shuffles are a transposition
            tile = [builder.shuffle_vector(tile[i], tile[i + half], order) for i in range(half) for order in zips]
        for row, value in zip(rows(target, *values[3:]), tile, strict=True):
            builder.store(value, row, align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), generate
