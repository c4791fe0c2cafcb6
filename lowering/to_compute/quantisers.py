"""Conversions between floats and codes."""

import numpy as np

from clmlc.dialects import primitives
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.formula import Const, Expr, apply, const
from clmlc.dialects.dtypes import DType, arithmetic_dtype
from clmlc.lowering.to_compute.nests import Nests, Point, read, read_broadcast
from clmlc.passes.compute.dataflow import FlowTensor

_SINGLE = np.dtype(np.float32)
_ROUNDER = 1.5 * 2**23
"""Adding this rounds a small float, and leaves it in the low bits as an integer."""


def converted(value: Expr, dtype: DType | type[np.generic]) -> Expr:
    """A cast that leaves a literal a literal."""
    return const(value.value, dtype) if isinstance(value, Const) else formula.cast(value, dtype)


def is_number(value: Expr, number: float) -> bool:
    return isinstance(value, Const) and value.value == number


def minus(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Const) and isinstance(b, Const):
        return const(a.value - b.value, a.dtype)
    return a if is_number(b, 0) else apply("sub", a, b)


def parameter(tensor: FlowTensor, at: Point) -> Expr:
    """A scale or a zero point. Those of a tensor's channels are often all equal."""
    array = None if tensor.constant is None else tensor.constant.array
    if array is not None and array.size and array.min() == array.max():
        return const(array.flat[0], tensor.dtype)
    return read_broadcast(tensor, at)


def quantize(
    nests: Nests,
    op: primitives.Quantize,
    result: FlowTensor,
    x: FlowTensor,
    scale: FlowTensor,
    zero_point: FlowTensor,
) -> None:
    limits, inverse = np.iinfo(result.dtype), _inverse(nests, scale)

    def element(at: Point) -> Expr:
        steps, zero = read(x, at), parameter(zero_point, at)
        if not is_number(factor := parameter(inverse or scale, at), 1):
            steps = apply("mul" if inverse else "div", steps, factor)
        low, high = (
            minus(const(limit, _SINGLE), converted(zero, _SINGLE))
            for limit in (limits.min, limits.max)
        )
        rounded = apply("add", apply("clip", steps, low, high), const(_ROUNDER, _SINGLE))
        code: Expr = formula.Bitcast(rounded, np.dtype(np.int32), _SINGLE)
        if not is_number(zero, 0):
            code = apply("add", code, converted(zero, np.int32))
        return formula.cast(code, result.dtype)

    nests.define(result, element)


def _inverse(nests: Nests, scale: FlowTensor) -> FlowTensor | None:
    if not nests.may_invert:
        return None
    if scale.constant is None:
        one = const(1, _SINGLE)
        return nests.temporary(scale.shape, _SINGLE, lambda at: apply("div", one, read(scale, at)))
    array = scale.constant.array
    is_safe = ((np.abs(array) >= 2.0**-126) & (np.abs(array) <= 2.0**126)).all()
    return FlowTensor.of_array(np.asarray(1 / array), scale.constant) if is_safe else None


def dequantize(
    nests: Nests,
    op: primitives.Dequantize,
    result: FlowTensor,
    codes: FlowTensor,
    scale: FlowTensor,
    zero_point: FlowTensor,
) -> None:
    def element(at: Point) -> Expr:
        code, zero = (converted(x, np.int32) for x in (read(codes, at), parameter(zero_point, at)))
        value = apply("mul", converted(minus(code, zero), _SINGLE), parameter(scale, at))
        return formula.cast(value, arithmetic_dtype(result.dtype))

    nests.define(result, element)
