"""Quantised tensors, and the integer convolutions and products on them."""

from functools import partial

import ml_dtypes
import numpy as np

from clmlc.dialects import primitives
from clmlc.dialects.dtypes import DType
from clmlc.dialects.primitives.base import require, resized
from clmlc.dialects.primitives.quantised import BYTES
from clmlc.dialects.sizes.relations import must_equal, must_match
from clmlc.lowering.onnx.narrow import convert, decoded, is_narrow_integer
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.convolution import kernel_shape
from clmlc.lowering.onnx.operators.linear import product
from clmlc.lowering.onnx.operators.windows import geometry_of
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()

MICROSOFT = "com.microsoft"


def spread(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point for the whole tensor, an axis or blocks, made to broadcast to `x`."""
    if parameter.size == 1:
        return parameter.scalar()
    axis = x.axis(axis)
    if block:
        result = parameter.repeat(axis, min(block, x.shape[axis])).slice(axis, 0, x.shape[axis])
        fits = must_match(result.shape, x.shape)
    else:
        result = parameter.along(axis, x.rank)
        fits = must_equal(parameter.size, x.shape[axis])
    require(fits, f"parameters {list(parameter.shape)} do not fit axis {axis} of {list(x.shape)}")
    return result


def centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    """x - zero_point, exactly: in int32, or in float32 for narrow floats."""
    x = decoded(x)
    wide = np.float32 if x.is_float else np.int32
    if zero_point is None or decoded(zero_point).is_always(0):
        return x.cast(wide)
    return x.cast(wide) - decoded(zero_point).cast(wide)


def _zero_point(given: Tensor | None, codes: Tensor) -> Tensor:
    return codes.like(0) if given is None else decoded(given)


def dequantized(x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    codes, scale = decoded(x), decoded(scale).cast(np.float32)
    zero = _zero_point(zero_point, codes)
    if codes.dtype not in (*BYTES, np.int32) or zero.dtype != codes.dtype:
        return centred(x, zero_point).cast(np.float32) * scale
    return x.builder.apply(primitives.Dequantize(scale.dtype), codes, scale, zero)


def quantized(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType, saturate: bool = True
) -> Tensor:
    if dtype not in BYTES or x.dtype != np.float32:
        return _coded(x / scale, zero_point, dtype, saturate)
    zero = x.builder.constant(0, dtype) if zero_point is None else zero_point
    return x.builder.apply(primitives.Quantize(), x, scale, zero)


def requantized(sums: Tensor, factor: Tensor, zero_point: Tensor) -> Tensor:
    """The codes of `sums` times `factor`, which is their scale over that of the codes."""
    return quantized(dequantized(sums, factor), factor.like(1), zero_point, zero_point.dtype)


def _coded(steps: Tensor, zero_point: Tensor | None, dtype: DType, saturate: bool) -> Tensor:
    """Rounds, shifts and saturates a number of quantisation steps."""
    is_integer = dtype.kind in "iu" or is_narrow_integer(dtype)
    steps = steps.apply("round") if is_integer else steps
    if zero_point is not None and not decoded(zero_point).is_always(0):
        steps += decoded(zero_point).cast(steps.dtype)
    if is_integer:
        limits = ml_dtypes.iinfo(dtype)
        steps = steps.clip(limits.min, limits.max)
    return convert(steps, dtype, saturate)


@OPERATORS.define("QuantizeLinear")
@OPERATORS.define("QuantizeLinear", domain=MICROSOFT, attributes=("axis",))
def quantize_linear(
    node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None
) -> Tensor:
    layout = x, node.integer("axis", 1), node.integer("block_size", 0)
    dtype = node.dtype(
        "output_dtype", np.dtype(np.uint8) if zero_point is None else zero_point.dtype
    )
    precision = node.dtype("precision", np.dtype(np.float32))
    dividend, divisor = (
        each.cast(precision).widen() for each in (x, spread(decoded(scale), *layout))
    )
    zero_point = None if zero_point is None else spread(zero_point, *layout)
    if precision != dividend.dtype:
        dividend, divisor = (dividend / divisor).cast(precision).widen(), divisor.like(1)
    return quantized(dividend, divisor, zero_point, dtype, node.flag("saturate", True))


@OPERATORS.define("DequantizeLinear")
@OPERATORS.define("DequantizeLinear", domain=MICROSOFT, attributes=("axis",))
def dequantize_linear(
    node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None
) -> Tensor:
    axis, block = node.integer("axis", 1), node.integer("block_size", 0)
    parameters = [scale] if zero_point is None else [scale, zero_point]
    if _are_whole_blocks(x, parameters, axis, block):
        # With an axis of their own, the blocks need no parameter repeated.
        axis = x.axis(axis)
        codes = x.reshape(*scale.shape[: axis + 1], block, *scale.shape[axis + 1 :])
        values = dequantized(codes, *(each.unsqueeze(axis + 1) for each in parameters))
    else:
        values = dequantized(x, *(spread(each, x, axis, block) for each in parameters))
    return values.reshape(*x.shape).cast(node.dtype("output_dtype", decoded(scale).dtype))


def _are_whole_blocks(x: Tensor, parameters: list[Tensor], axis: int, block: int) -> bool:
    if block <= 1 or x.array is None or x.rank == 0:
        return False
    blocks, rest = divmod(x.shape[x.axis(axis)], block)
    return not rest and all(p.shape == resized(x.shape, x.axis(axis), blocks) for p in parameters)


@OPERATORS.define("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # One reduction finds both ends. Rows go first, so that it can follow their producer in a group.
    signed = x.reshape(*x.shape or (1,)).unsqueeze(-2) * node.builder.constant([[-1], [1]], x.dtype)
    by_row = signed.reduce("max", [-1])
    ends = by_row.reduce("max", range(by_row.rank - 2)).reshape(2).maximum(0)
    below, span = ends.at(0, 0), ends.at(0, 0) + ends.at(0, 1)
    scale = span.eq(0).select(1, span / 255)
    codes = np.dtype(np.uint8)
    zero_point = _coded(below / scale, None, codes, saturate=True)
    return quantized(x, scale, zero_point, codes), scale, zero_point


def through_bytes(node: Node, x: Tensor) -> Tensor:
    """What is left of `x` once it is quantised to its own range."""
    return dequantized(*dynamic_quantize_linear(node, x))


@OPERATORS.define("ConvInteger")
def conv_integer(
    node: Node,
    x: Tensor,
    weights: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
) -> Tensor:
    return _integer_conv(node, x, weights, x_zero, weight_zero)


def _integer_conv(
    node: Node,
    x: Tensor,
    weights: Tensor,
    x_zero: Tensor | None,
    weight_zero: Tensor | None,
    *bias: Tensor,
) -> Tensor:
    geometry = geometry_of(node, x, kernel_shape(node, weights))
    primitive = primitives.IntegerConv(*geometry.settings, node.integer("group", 1))
    by_filter = spread(_zero_point(weight_zero, weights), weights, 0)
    zero_points = _zero_point(x_zero, x).scalar(), by_filter
    return node.builder.apply(primitive, x, weights, *zero_points, *bias)


@OPERATORS.define("QLinearConv")
def qlinear_conv(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weights: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    offsets = [] if bias is None else [bias.reshape(bias.size).broadcast(weights.shape[:1])]
    sums = _integer_conv(node, x, weights, x_zero, weight_zero, *offsets)
    factor = x_scale.scalar() * spread(weight_scale, sums, 1) / y_scale.scalar()
    return requantized(sums, factor, y_zero.scalar())


def by_row(parameter: Tensor) -> Tensor:
    """A parameter of a product's left operand: a vector has one entry for each row."""
    if parameter.size == 1:
        return parameter.scalar()
    return parameter.unsqueeze(1) if parameter.rank == 1 else parameter


def by_column(parameter: Tensor) -> Tensor:
    return parameter.scalar() if parameter.size == 1 else parameter


@OPERATORS.define("MatMulInteger")
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    zero_points = by_row(_zero_point(a_zero, a)), by_column(_zero_point(b_zero, b))
    multiply = partial(node.builder.apply, primitives.IntegerMatmul())
    return product(a, b, lambda left, right: multiply(left, right, *zero_points))


@OPERATORS.define("QLinearMatMul")
def qlinear_matmul(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    if a.dtype in BYTES and b.dtype in BYTES:
        sums = matmul_integer(node, a, b, a_zero, b_zero)
    else:
        left, right = centred(a, by_row(a_zero)), centred(b, by_column(b_zero))
        sums = product(left.cast(np.float32), right.cast(np.float32))
    factor = by_row(a_scale).widen() * by_column(b_scale).widen() / by_row(y_scale).widen()
    return requantized(sums, factor, by_row(y_zero))
