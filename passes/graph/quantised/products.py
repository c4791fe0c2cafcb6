"""Convolutions and matrix products of dequantised tensors become integer ones, scaled once."""

from collections.abc import Collection
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from clmlc.dialects import graph, primitives
from clmlc.dialects.functions import Array
from clmlc.dialects.numerics import Inexact, allows
from clmlc.dialects.sizes import Size, most
from clmlc.dialects.tensors import dtype_of, shape_of
from clmlc.passes.graph.kinds import INTEGER_PRODUCTS
from clmlc.passes.graph.quantised.movement import aligned_shape, dequantiser_of, reshaped
from clmlc.passes.graph.rewriting import Rewrite, Rule, producer, scalar_of

_MAX_SUM = 2**31 - 1
_MAX_TERM = 255 * 255
_WHOLE_WITHIN = 2.0**-21
"""A bias that was stored in units of the sums comes back this close to a whole number of them."""


def _operand(value: SSAValue, varying: Collection[int]) -> graph.DequantizeOp | None:
    """The dequantiser of an operand, if its parameters vary only along the given axes."""
    op = dequantiser_of(value)
    if op is None:
        return None
    shapes = (aligned_shape(parameter, value) for parameter in (op.scale, op.zero_point))
    fits = all(size == 1 or d in varying for shape in shapes for d, size in enumerate(shape))
    return op if fits else None


def _headroom(depth: int, right: graph.DequantizeOp) -> int:
    """How far the largest sum stays below overflow, which float sums do not know."""
    codes, zero = (graph.constant_array(each) for each in (right.codes, right.zero_point))
    if codes is None or zero is None or codes.size == 0:
        return _MAX_SUM - _MAX_TERM * most(depth)
    peak = max(int(codes.max()) - int(zero.min()), int(zero.max()) - int(codes.min()))
    return _MAX_SUM - 255 * peak * most(depth)


def _is_normal(array: Array) -> bool:
    return bool((np.isfinite(array) & (np.abs(array) >= np.finfo(np.float32).tiny)).all())


def _product(rewrite: Rewrite, a: SSAValue, b: SSAValue) -> SSAValue:
    first, second = graph.constant_array(a), graph.constant_array(b)
    if first is None or second is None:
        return rewrite.function("mul", a, b)
    return rewrite.constant(primitives.Elementwise("mul").evaluate(first, second))


def _scaled(rewrite: Rewrite, sums: SSAValue, scale: SSAValue) -> SSAValue:
    zero = rewrite.constant(np.zeros((), np.int32))
    return rewrite.apply(primitives.Dequantize(dtype_of(scale)), sums, scale, zero)


def _in_steps(bias: SSAValue, scale: SSAValue, headroom: int) -> Array | None:
    """The bias as whole multiples of `scale`, which is how quantisers store it."""
    values, step = graph.constant_array(bias), graph.constant_array(scale)
    if values is None or step is None or not _is_normal(step):
        return None
    steps = values.astype(np.float64) / step.reshape(-1)
    whole = np.rint(steps)
    is_whole = (np.abs(whole) <= headroom) & (np.abs(steps - whole) <= _WHOLE_WITHIN * abs(whole))
    return whole.astype(np.int32) if is_whole.all() else None


def integer_conv(op: graph.ConvOp, rewrite: Rewrite) -> SSAValue | None:
    x, weights, conv = _operand(op.input, ()), _operand(op.weights, (0,)), op.primitive
    assert isinstance(conv, primitives.Conv)
    if x is None or weights is None or not allows(op, Inexact.INTEGER_SUMS):
        return None
    filters, *window = shape_of(op.weights)
    if type(filters) is Size or (headroom := _headroom(prod(window), weights)) < 0:
        return None

    def by_channel(parameter: SSAValue) -> SSAValue:
        shape = (prod(shape_of(parameter)), *(1,) * (len(window) - 1))
        return reshaped(rewrite, parameter, shape if shape_of(parameter) else ())

    rewrite.absorb(x, weights)
    scale = _product(rewrite, reshaped(rewrite, x.scale, ()), by_channel(weights.scale))
    zeros = reshaped(rewrite, x.zero_point, ()), weights.zero_point
    steps = None if op.bias is None else _in_steps(op.bias, scale, headroom)
    bias = [] if steps is None else [rewrite.constant(steps)]
    sums = rewrite.apply(primitives.IntegerConv.like(conv), x.codes, weights.codes, *zeros, *bias)
    result = _scaled(rewrite, sums, scale)
    if op.bias is None or bias:
        return result
    return rewrite.function("add", result, by_channel(op.bias))


def integer_matmul(op: graph.MatmulOp, rewrite: Rewrite) -> SSAValue | None:
    left, right = (len(shape_of(each)) for each in op.operands)
    a, b = _operand(op.lhs, range(left - 1)), _operand(op.rhs, {*range(right)} - {right - 2})
    if a is None or b is None or not allows(op, Inexact.INTEGER_SUMS):
        return None
    if _headroom(shape_of(op.lhs)[-1], b) < 0:
        return None
    rewrite.absorb(a, b)
    sums = rewrite.apply(primitives.IntegerMatmul(), a.codes, b.codes, a.zero_point, b.zero_point)
    return _scaled(rewrite, sums, _product(rewrite, a.scale, b.scale))


def requantise_by_one_factor(op: graph.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    source = producer(op.input, graph.DequantizeOp)
    if source is None or not isinstance(source.codes.owner, INTEGER_PRODUCTS):
        return None
    above, below = graph.constant_array(source.scale), graph.constant_array(op.scale)
    if above is None or below is None or scalar_of(op.scale) == 1:
        return None
    factor = primitives.Elementwise("div").evaluate(above, below)
    if not (_is_normal(factor) and op.input.has_one_use() and allows(op, Inexact.INTEGER_SUMS)):
        return None
    rewrite.absorb(source)
    parameters = rewrite.constant(factor), source.zero_point
    steps = rewrite.apply(source.primitive, source.codes, *parameters)
    one = rewrite.constant(np.ones((), np.float32))
    return rewrite.apply(op.primitive, steps, one, op.zero_point)


RULES: tuple[Rule, ...] = (
    (graph.ConvOp, integer_conv),
    (graph.MatmulOp, integer_matmul),
    (graph.QuantizeOp, requantise_by_one_factor),
)
