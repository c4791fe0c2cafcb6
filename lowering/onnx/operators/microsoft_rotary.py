"""Rotary position embedding as ONNX Runtime's transformer exporters write it."""

from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.heads import joined_heads, split_heads
from clmlc.lowering.onnx.operators.indices import checked_indices, take
from clmlc.lowering.onnx.operators.quantization import MICROSOFT
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


def rotated(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool) -> Tensor:
    """Turns the leading pairs of [batch, heads, length, size] by the angles of [batch, length]."""
    rows = checked_indices(positions, cos.shape[0])
    half, side = cos.shape[-1], -1 if is_interleaved else -2
    cos, sin = (take(table, rows, 0).unsqueeze(1, side) for table in (cos, sin))
    turned, rest = x.split(-1, [2 * half, x.shape[-1] - 2 * half])
    # One formula for both elements of a pair, so that it can join the kernel that reads it.
    pairs = turned.reshape(*x.shape[:-1], *((half, 2) if is_interleaved else (2, half)))
    signs = x.builder.constant([-1, 1], x.dtype).along(pairs.axis(side), pairs.rank)
    joined = pairs * cos + pairs.slice(side, step=-1) * (signs * sin)
    return x.builder.concat([joined.reshape(*turned.shape), rest], -1)


@OPERATORS.define(
    "RotaryEmbedding",
    domain=MICROSOFT,
    widen=True,
    attributes=("num_heads", "rotary_embedding_dim", "interleaved"),
    only={"scale": 1.0, "is_packed_batching": 0},
)
def rotary_embedding(node: Node, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    require(cos.rank == 2 and cos.shape == sin.shape, "the tables must be matrices of one shape")
    count, turned, width = (
        node.integer("num_heads", 0),
        node.integer("rotary_embedding_dim", 0),
        cos.shape[1],
    )
    require(count or not turned or x.rank == 4, "rotary_embedding_dim needs num_heads")
    heads = x if x.rank == 4 else split_heads(x, count or x.shape[-1] // (2 * width))
    size = heads.shape[3]
    half = (turned or size) // 2
    require(
        2 * half <= size and width in (half, size // 2),
        f"tables of width {width} do not fit heads of {size} and rotary_embedding_dim {turned}",
    )
    if positions.size == 1:
        positions = positions.scalar() + node.builder.iota((1, heads.shape[2]), 1, positions.dtype)
    # ONNX Runtime reads a table that is wider than the turned part as if its rows were that short.
    rows = cos.shape[0]
    tables = (each.reshape(-1).slice(0, 0, rows * half).reshape(rows, half) for each in (cos, sin))
    result = rotated(heads, positions, *tables, is_interleaved=node.flag("interleaved"))
    return result if x.rank == 4 else joined_heads(result)
