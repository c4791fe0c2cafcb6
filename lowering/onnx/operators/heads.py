"""Attention heads: the helpers that the attention ops share."""

import math

from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.tensor import Tensor


def split_heads(x: Tensor, count: int) -> Tensor:
    """[batch, length, count * size] as [batch, count, length, size]."""
    require(x.rank == 3 and count > 0, "it needs inputs of rank 3 and a positive number of heads")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).transpose(0, 2, 1, 3)


def joined_heads(x: Tensor) -> Tensor:
    batch, count, length, size = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, count * size)


def scaled_scores(node: Node, query: Tensor, key: Tensor) -> Tensor:
    scale = node.real("scale", 0.0) or 1 / math.sqrt(query.shape[-1])
    return (query @ key.move_axis(-1, -2)) * scale
