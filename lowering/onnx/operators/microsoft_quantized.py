"""The quantised ops that ONNX Runtime's quantiser writes in its own domain."""

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects import primitives
from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.narrow import decoded
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.indices import checked_indices, take
from clmlc.lowering.onnx.operators.movement import as_matrix
from clmlc.lowering.onnx.operators.named_activations import activate
from clmlc.lowering.onnx.operators.pooling import average_pool, global_average_pool
from clmlc.lowering.onnx.operators.quantization import (
    MICROSOFT,
    by_column,
    by_row,
    dequantized,
    dynamic_quantize_linear,
    matmul_integer,
    quantized,
    spread,
)
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """The codes in each byte along the last axis, the lowest bits first."""
    shifts = packed.builder.constant(range(0, 8, bits), np.uint8)
    codes = (packed.unsqueeze(-1) >> shifts) & (2**bits - 1)
    return codes.reshape(*packed.shape[:-1], packed.shape[-1] * shifts.size)


@OPERATORS.define("MatMulNBits", domain=MICROSOFT, note="2, 4 or 8 bits; no `g_idx`")
def matmul_n_bits(
    node: Node,
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    node.allow_only("K", "N", "bits", "block_size", "accuracy_level")
    depth, columns = node.integer("K"), node.integer("N")
    bits, block = node.integer("bits", 4), node.integer("block_size")
    if groups is not None or bits not in (2, 4, 8):
        raise Unsupported("only 2, 4 and 8 bits without g_idx are supported")
    require(a.shape[-1:] == (depth,), f"the input {list(a.shape)} does not end in K = {depth}")
    require(block > 0, "block_size must be positive")
    blocks = ceil_div(depth, block)
    rows = (a.unsqueeze(0) if a.rank == 1 else a).pad_axis(-1, 0, blocks * block - depth)
    scales = scales.reshape(columns, blocks)
    if zero_points is None or zero_points.is_float:
        whole = node.builder.full(scales.shape, 2 ** (bits - 1), np.uint8)
    else:
        whole = _unpacked(zero_points.reshape(columns, -1), bits).slice(1, 0, blocks)
    codes = packed.reshape(columns, blocks, block * bits // 8)
    result = node.builder.apply(primitives.QuantizedMatmul(bits, block), rows, codes, scales, whole)
    if zero_points is not None and zero_points.is_float:
        # What a real zero point adds to the weights is the same throughout a block.
        offsets = (2 ** (bits - 1) - zero_points.reshape(columns, blocks)) * scales
        sums = rows.reshape(*rows.shape[:-1], blocks, block).sum([-1]).squeeze(-1)
        result += sums @ offsets.transpose(1, 0)
    return (result if bias is None else result + bias).reshape(*a.shape[:-1], columns)


@OPERATORS.define("GatherBlockQuantized", domain=MICROSOFT, note="rows of a matrix")
def gather_block_quantized(
    node: Node, table: Tensor, indices: Tensor, scales: Tensor, zero_points: Tensor | None = None
) -> Tensor:
    node.allow_only("bits", "block_size", "gather_axis", "quantize_axis")
    axes = table.axis(node.integer("gather_axis", 0)), table.axis(node.integer("quantize_axis", 1))
    if table.rank != 2 or axes != (0, 1):
        raise Unsupported("only rows of a matrix that is quantised along its columns are supported")
    bits, block = node.integer("bits", 4), node.integer("block_size", 128)
    require(bits in (2, 4, 8), f"bits must be 2, 4 or 8, not {bits}")
    rows = checked_indices(indices, table.shape[0])
    is_packed = table.dtype == np.uint8

    def codes_of(stored: Tensor) -> Tensor:
        return (
            _unpacked(take(stored, rows, 0), bits) if is_packed else decoded(take(stored, rows, 0))
        )

    codes = codes_of(table)
    if zero_points is None:
        zeros = codes.like(2 ** (bits - 1) if is_packed else 0)
    else:
        zeros = spread(codes_of(zero_points).slice(-1, 0, scales.shape[1]), codes, -1, block)
    return dequantized(codes, spread(take(scales, rows, 0), codes, -1, block), zeros).cast(
        scales.dtype
    )


@OPERATORS.define("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    node: Node,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = matmul_integer(node, a, b, a_zero, b_zero).cast(np.float32)
    result = sums * (by_column(a_scale).widen() * by_column(b_scale).widen())
    return (result if bias is None else result + bias.widen()).cast(a_scale.dtype)


@OPERATORS.define("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    codes, scale, zero_point = dynamic_quantize_linear(node, a)
    return matmul_integer_to_float(node, codes, b, scale, b_scale, zero_point, b_zero, bias)


@OPERATORS.define("QGemm", domain=MICROSOFT)
def qgemm(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
) -> Tensor:
    node.allow_only("alpha", "transA", "transB")
    a = a.transpose(1, 0) if node.flag("transA") else a
    b = b.transpose(1, 0) if node.flag("transB") else b
    sums = matmul_integer(node, a, b, a_zero, b_zero)
    sums = (sums if bias is None else sums + bias).cast(np.float32)
    factor = by_row(a_scale) * node.real("alpha", 1.0) * by_column(b_scale)
    require((y_scale is None) == (y_zero is None), "y_scale and y_zero_point go together")
    if y_scale is None or y_zero is None:
        return sums * factor
    return quantized(sums * (factor / y_scale.scalar()), y_zero.scalar(), y_zero.dtype)


def _real(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return dequantized(x, scale.scalar(), None if zero_point is None else zero_point.scalar())


def _coded(y: Tensor, scale: Tensor, zero_point: Tensor | None, model: Tensor) -> Tensor:
    zero_point = None if zero_point is None else zero_point.scalar()
    return quantized(y / scale.scalar(), zero_point, model.dtype)


@OPERATORS.define("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def qlinear_binary(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
) -> Tensor:
    left, right = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)
    return _coded(
        left + right if node.op_type == "QLinearAdd" else left * right, y_scale, y_zero, a
    )


@OPERATORS.define(
    "QLinearSigmoid",
    "QLinearLeakyRelu",
    "QLinearSoftmax",
    "QLinearAveragePool",
    "QLinearGlobalAveragePool",
    domain=MICROSOFT,
)
def qlinear_unary(
    node: Node,
    codes: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
) -> Tensor:
    x = _real(codes, x_scale, x_zero)
    is_channels_last = node.flag("channels_last")
    x = x.move_axis(-1, 1) if is_channels_last else x
    match node.op_type:
        case "QLinearSigmoid":
            y = x.apply("sigmoid")
        case "QLinearLeakyRelu":
            y = activate(x, "LeakyRelu", node.real("alpha", 0.01))
        case "QLinearAveragePool":
            y = average_pool(node, x)
        case "QLinearGlobalAveragePool":
            y = global_average_pool(node, x)
        case _ if node.integer("opset") >= 13:
            y = x.softmax(node.integer("axis", -1))
        case _:
            y = as_matrix(x, node.integer("axis", -1)).softmax(1).reshape(*x.shape)
    return _coded(y.move_axis(1, -1) if is_channels_last else y, y_scale, y_zero, codes)


@OPERATORS.define("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(node: Node, y_scale: Tensor, y_zero: Tensor, *inputs: Tensor) -> Tensor:
    triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    parts = [_coded(_real(*triple), y_scale, y_zero, y_zero) for triple in triples]
    return node.builder.concat(parts, node.integer("axis"))
