"""Quantised tensors, and the integer convolutions and products on them."""

import ml_dtypes
import numpy as np

from clmlc.dialects.dtypes import DType
from clmlc.dialects.primitives.base import require
from clmlc.dialects.sizes.relations import must_equal, must_match
from clmlc.lowering.onnx.narrow import convert, decoded, is_narrow_integer
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.convolution import conv
from clmlc.lowering.onnx.operators.linear import product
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


def dequantized(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return centred(x, zero_point).cast(np.float32) * decoded(scale).cast(np.float32)


def quantized(
    steps: Tensor, zero_point: Tensor | None, dtype: DType, saturate: bool = True
) -> Tensor:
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
    steps = (dividend / divisor).cast(precision).widen()
    zero_point = None if zero_point is None else spread(zero_point, *layout)
    return quantized(steps, zero_point, dtype, node.flag("saturate", True))


@OPERATORS.define("DequantizeLinear")
@OPERATORS.define("DequantizeLinear", domain=MICROSOFT, attributes=("axis",))
def dequantize_linear(
    node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None
) -> Tensor:
    layout = x, node.integer("axis", 1), node.integer("block_size", 0)
    zero_point = None if zero_point is None else spread(zero_point, *layout)
    values = dequantized(x, spread(scale, *layout), zero_point)
    return values.cast(node.dtype("output_dtype", decoded(scale).dtype))


@OPERATORS.define("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.reduce("min").minimum(0).scalar(), x.reduce("max").maximum(0).scalar()
    scale = high.eq(low).select(1, (high - low) / 255)
    codes = np.dtype(np.uint8)
    zero_point = quantized(-low / scale, None, codes)
    return quantized(x / scale, zero_point, codes), scale, zero_point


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
    x_zero = None if x_zero is None else x_zero.scalar()
    weight_zero = None if weight_zero is None else spread(weight_zero, weights, 0)
    return conv(node, centred(x, x_zero), centred(weights, weight_zero))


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
    sums = conv_integer(node, x, weights, x_zero, weight_zero)
    if bias is not None:
        sums += spread(bias, sums, 1)
    factor = x_scale.scalar() * spread(weight_scale, sums, 1) / y_scale.scalar()
    return quantized(sums.cast(np.float32) * factor, y_zero.scalar(), y_zero.dtype)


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
    return product(
        centred(a, None if a_zero is None else by_row(a_zero)),
        centred(b, None if b_zero is None else by_column(b_zero)),
    )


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
    left, right = centred(a, by_row(a_zero)), centred(b, by_column(b_zero))
    if left.is_float or right.is_float:
        left, right = left.cast(np.float32), right.cast(np.float32)
    factor = by_row(a_scale).widen() * by_column(b_scale).widen() / by_row(y_scale).widen()
    return quantized(product(left, right).cast(np.float32) * factor, by_row(y_zero), y_zero.dtype)
