"""ONNX Runtime's ops on weights that are quantised in blocks and packed into bytes."""

from functools import reduce

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects import primitives
from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.narrow import decoded
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.indices import checked_indices, take
from clmlc.lowering.onnx.operators.quantization import (
    MICROSOFT,
    dequantized,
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


def _packed(codes: Tensor, bits: int) -> Tensor:
    shifts = codes.builder.constant(range(0, 8, bits), np.uint8)
    shifted = codes.reshape(*codes.shape[:-1], -1, shifts.size) << shifts
    return reduce(Tensor.__or__, (shifted.at(-1, place) for place in range(shifts.size)))


def _order_by_group(groups: Tensor, block: int) -> Tensor | None:
    """An order of the depth that makes each group one block, if that is known to exist."""
    if groups.array is None:
        return None
    order = np.argsort(groups.array, kind="stable")
    is_regular = np.array_equal(groups.array[order], np.arange(order.size) // block)
    return groups.builder.constant(order, np.int32) if is_regular else None


@OPERATORS.define(
    "MatMulNBits",
    domain=MICROSOFT,
    note="2, 4 or 8 bits",
    attributes=("K", "N", "bits", "block_size", "accuracy_level"),
    only={"weight_prepacked": 0},
)
def matmul_n_bits(
    node: Node,
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    depth, columns = node.integer("K"), node.integer("N")
    bits, block = node.integer("bits", 4), node.integer("block_size")
    if bits not in (2, 4, 8):
        raise Unsupported(f"it has {bits} bits, and only 2, 4 and 8 are supported")
    require(a.shape[-1:] == (depth,), f"the input {list(a.shape)} does not end in K = {depth}")
    require(block > 0, "block_size must be positive")
    shape, blocks = (*a.shape[:-1], columns), ceil_div(depth, block)
    if packed.size == 0:  # An optional projection that is left out.
        return (a.like(0) if bias is None else bias).broadcast(shape)
    rows, scales = a.unsqueeze(0) if a.rank == 1 else a, scales.reshape(columns, blocks)
    packed, middle = packed.reshape(columns, blocks * block * bits // 8), 2 ** (bits - 1)
    if zero_points is None:
        zeros = node.builder.full(scales.shape, middle, np.uint8)
    elif zero_points.is_float:
        zeros = zero_points.reshape(columns, blocks)
    else:
        zeros = _unpacked(zero_points.reshape(columns, -1), bits).slice(1, 0, blocks)
    # A level is the least precision that the input may be given, and 4 is that of bytes.
    in_bytes = node.integer("accuracy_level", 0) == 4 and packed.array is not None
    product = primitives.QuantizedMatmul(bits, block, in_bytes and not zeros.is_float)
    if groups is None:
        result = _blockwise_product(product, rows, packed, scales, zeros)
    else:
        require(groups.rank == 1 and groups.size >= depth, f"g_idx needs {depth} elements")
        groups, codes = groups.slice(0, 0, depth), _unpacked(packed, bits).slice(1, 0, depth)
        if (order := _order_by_group(groups, block)) is not None:
            packed = _packed(take(codes, order, 1).pad_axis(1, 0, blocks * block - depth), bits)
            result = _blockwise_product(product, take(rows, order, -1), packed, scales, zeros)
        else:
            node.builder.check((groups < 0) | (groups >= blocks), "g_idx is out of range")
            scales, zeros = (take(each, groups, 1).cast(np.float32) for each in (scales, zeros))
            weights = (codes.cast(np.float32) - zeros) * scales
            result = rows @ weights.cast(a.dtype).transpose(1, 0)
    return (result if bias is None else result + bias).reshape(*shape)


def _blockwise_product(
    product: primitives.QuantizedMatmul, rows: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor
) -> Tensor:
    bits, block = product.bits, product.block
    builder, (columns, blocks), middle = rows.builder, scales.shape, 2 ** (bits - 1)
    rows = rows.pad_axis(-1, 0, blocks * block - rows.shape[-1])
    codes = packed.reshape(columns, blocks, block * bits // 8)
    whole = builder.full(scales.shape, middle, np.uint8) if zeros.is_float else zeros
    result = builder.apply(product, rows, codes, scales, whole)
    if not zeros.is_float:
        return result
    # What a real zero point adds to the weights is the same throughout a block.
    sums = rows.reshape(*rows.shape[:-1], blocks, block).sum([-1]).squeeze(-1)
    return result + sums @ ((middle - zeros) * scales).transpose(1, 0)


@OPERATORS.define(
    "GatherBlockQuantized",
    domain=MICROSOFT,
    note="rows of a matrix",
    attributes=("bits", "block_size", "gather_axis", "quantize_axis"),
)
def gather_block_quantized(
    node: Node, table: Tensor, indices: Tensor, scales: Tensor, zero_points: Tensor | None = None
) -> Tensor:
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
