"""Multi-head attention as ONNX Runtime's transformer optimiser and quantiser write it."""

import math
from collections.abc import Sequence

import numpy as np

from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.heads import joined_heads, scaled_scores, split_heads
from clmlc.lowering.onnx.operators.quantization import MICROSOFT, by_column, matmul_integer
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()

_ATTRIBUTES = ("num_heads", "scale", "mask_filter_value", "unidirectional")
_LACKING = {"do_rotary": 0, "past_present_share_buffer": 0}


def _kept_keys(mask: Tensor, scores: Tensor) -> Tensor:
    """A mask is 0 for each key to leave out, or has each row's end and perhaps its start."""
    batch, _, length, total = scores.shape
    columns, mask = mask.builder.positions(scores.shape, 3), mask.cast(np.int32)
    if mask.shape in ((batch,), (2 * batch,), (3 * batch + 2,)):
        is_kept = columns < mask.slice(0, 0, batch).along(0, 4)
        has_starts = mask.shape == (2 * batch,)
        return is_kept & (columns >= mask.slice(0, batch).along(0, 4)) if has_starts else is_kept
    if mask.shape in ((batch, total), (batch, length, total)):
        return (mask.unsqueeze(1, 2) if mask.rank == 2 else mask.unsqueeze(1)) > 0
    if mask.shape in ((batch, 1), (1, 1)):  # The same for every key, so it changes no weight.
        return mask.builder.constant(True)
    raise Unsupported(f"a mask of shape {list(mask.shape)} is not supported")


def _attend(
    node: Node,
    new: Sequence[Tensor],
    past: Sequence[Tensor],
    mask: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From the new queries, keys and values: the result, all keys, all values and the scores."""
    query, key, value = new
    is_causal = node.flag("unidirectional") and query.shape[2] != 1
    if is_causal and key.shape[2] > query.shape[2]:
        raise Unsupported(
            "causal attention with more new keys than queries has no agreed meaning; "
            "give the earlier keys as a past"
        )
    if past:
        key, value = (node.builder.concat(pair, 2) for pair in zip(past, new[1:], strict=True))
    scores = scaled_scores(node, query, key)
    if bias is not None:
        scores += bias.broadcast(scores.shape)
    if mask is not None:
        penalty = node.real("mask_filter_value", -10000.0)
        scores += _kept_keys(mask, scores).select(scores.like(0), penalty)
    reported = scores
    if is_causal:
        rows, columns = (node.builder.positions(scores.shape, axis) for axis in (2, 3))
        is_seen = columns <= (rows + past[0].shape[2] if past else rows)
        reported = is_seen.select(scores, float(np.finfo(np.float32).min))
        scores = is_seen.select(scores, -math.inf)
    return joined_heads(scores.softmax(-1) @ value), key, value, reported


def _self_attention(
    node: Node, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    sizes = node.integers("qkv_hidden_sizes", ()) or [projected.shape[-1] // 3] * 3
    new = [split_heads(part, node.integer("num_heads")) for part in projected.split(-1, sizes)]
    cached = [] if past is None else [past.at(0, 0), past.at(0, 1)]
    result, key, value, _ = _attend(node, new, cached, mask, bias)
    return result, node.builder.stack([key, value], 0) if node.wants(1) else key


@OPERATORS.define(
    "Attention",
    domain=MICROSOFT,
    widen=True,
    attributes=(*_ATTRIBUTES, "qkv_hidden_sizes", "rotary_embedding_dim"),
    only=_LACKING,
)
def attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    projected = x @ weights if bias is None else x @ weights + bias
    return _self_attention(node, projected, mask, past, attention_bias)


@OPERATORS.define("QAttention", domain=MICROSOFT, attributes=_ATTRIBUTES, only=_LACKING)
def quantized_attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
) -> tuple[Tensor, ...]:
    sums = matmul_integer(node, x, weights, x_zero and x_zero.scalar(), weight_zero)
    factor = x_scale.scalar().widen() * by_column(weight_scale).widen()
    projected = sums.cast(np.float32) * factor + bias.widen()
    outputs = _self_attention(node, projected, mask, past and past.widen(), None)
    return tuple(each.cast(bias.dtype) for each in outputs)


@OPERATORS.define(
    "MultiHeadAttention",
    domain=MICROSOFT,
    widen=True,
    note="no packed inputs or shared buffer",
    attributes=_ATTRIBUTES,
)
def multi_head_attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
) -> tuple[Tensor, ...]:
    inputs = [query, key, value]
    if bias is not None:
        sizes = [x.shape[-1] * (x.shape[1] if x.rank == 4 else 1) for x in inputs]
        # Keys and values that are already split into heads come from a cache, and have their bias.
        inputs = [
            x if x.rank == 4 else x + part
            for x, part in zip(inputs, bias.split(0, sizes), strict=True)
        ]
    new = [x if x.rank == 4 else split_heads(x, node.integer("num_heads")) for x in inputs]
    past = [each for each in (past_key, past_value) if each is not None]
    require(len(past) != 1, "past_key and past_value go together")
    return _attend(node, new, past, mask, attention_bias)
