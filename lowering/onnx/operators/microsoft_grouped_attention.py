"""GroupQueryAttention, with which language models attend to their cache and extend it."""

import math

import numpy as np

from clmlc.dialects.primitives.base import require
from clmlc.dialects.sizes import larger
from clmlc.dialects.sizes.relations import must_equal
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.heads import joined_heads, scaled_scores, split_heads
from clmlc.lowering.onnx.operators.indices import take_along
from clmlc.lowering.onnx.operators.microsoft_rotary import rotated
from clmlc.lowering.onnx.operators.normalization import inverse_rms
from clmlc.lowering.onnx.operators.quantization import MICROSOFT
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()
_STATE_LENGTH = (
    "with its cache as state, every sequence must be as long as the state and the new tokens "
    "together; pass an attention mask of that many ones"
)


@OPERATORS.define(
    "GroupQueryAttention",
    domain=MICROSOFT,
    widen=True,
    attributes=(
        "num_heads",
        "kv_num_heads",
        "scale",
        "softcap",
        "causal",
        "local_window_size",
        "smooth_softmax",
        "do_rotary",
        "rotary_interleaved",
        "qk_output",
        "qk_norm_epsilon",
        "q_norm_epsilon",
        "k_norm_epsilon",
    ),
    only={
        "k_quant_type": "NONE",
        "v_quant_type": "NONE",
        "kv_cache_bit_width": 0,
        "sliding_window_cache": 0,
    },
)
def group_query_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    if key_scale is not None or value_scale is not None:
        raise Unsupported("a quantised cache is not supported")
    query, key, value = _projections(node, query, key, value)
    query, key = _normalised(node, query, query_norm, "q"), _normalised(node, key, key_norm, "k")
    batch, heads, length, size = query.shape
    groups, adds_keys = key.shape[1], key.shape[2] != 0
    lengths = last_positions.reshape(batch, 1) + 1
    if query_lengths is None:
        starts = (lengths - length).maximum(0)  # A first prompt may be padded on the right.
    else:
        counts = query_lengths.reshape(batch, 1)
        is_wrong = (counts < 0) | (counts > lengths.minimum(length))
        node.builder.check(is_wrong, "a query's length is out of range")
        starts = lengths - counts
    steps = node.builder.iota((1, length), 1)
    positions = starts + steps
    if node.flag("do_rotary"):
        require(cos and sin, "do_rotary needs the cosine and sine tables")
        assert cos is not None and sin is not None
        angles = positions if query_lengths is None else positions.minimum(lengths - 1)
        if position_ids is not None:
            angles = position_ids
            if query_lengths is None:  # A first prompt counts on from the first id.
                counted = position_ids.at(0, 0).at(0, 0) + steps.cast(position_ids.dtype)
                angles = total_length.scalar().eq(length).select(counted, position_ids)
        turn = angles, cos, sin, node.flag("rotary_interleaved")
        query, key = rotated(query, *turn), rotated(key, *turn) if adds_keys else key
    held = 0 if past_key is None else past_key.shape[2]
    if past_key and past_value and (past_key.held or past_value.held):
        # State is appended to at its end, which rules out padding and a cache with room to spare.
        capacity = held + key.shape[2]
        require(must_equal(total_length.integer(), capacity), _STATE_LENGTH)
        node.builder.check(~lengths.eq(capacity), _STATE_LENGTH)
        if (
            held != 0
        ):  # An empty cache's other sizes may be guesses, where the model leaves them open.
            key = node.builder.concat([past_key, key], 2)
            value = node.builder.concat([past_value, value], 2)
    else:
        capacity = held + larger(total_length.integer() - held, 0)
        is_wrong = (lengths < 1) | (lengths > capacity)
        node.builder.check(is_wrong, "a sequence length is out of range")
        key, value = (
            _appended(past, new, starts if adds_keys else lengths, capacity)
            for past, new in ((past_key, key), (past_value, value))
        )
    grouped = query.reshape(batch, groups, heads // groups, length, size)
    scores = scaled_scores(node, grouped, key.unsqueeze(2))
    if (cap := node.real("softcap", 0.0)) > 0:
        scores = (scores / cap).apply("tanh") * cap
    if bias is not None:
        bias = bias.pad_axis(-1, 0, larger(capacity - bias.shape[-1], 0)).slice(-1, 0, capacity)
        scores += bias.broadcast((batch, heads, length, capacity)).reshape(*scores.shape)
    latest = larger(capacity - length, 0) if query_lengths is None else None
    weights, is_seen = _weights(node, scores, positions, lengths, sinks, latest)
    result = joined_heads((weights @ value.unsqueeze(2)).reshape(*query.shape))
    if not node.wants(3):
        return result, key, value
    stage = node.integer("qk_output", 0)
    require(stage in (1, 2), "output_qk needs a qk_output of 1 or 2")
    reported = is_seen.select(scores, 0) if stage == 1 else weights
    reported = reported.reshape(batch, heads, length, capacity)
    return result, key, value, reported.slice(-1, 0, total_length.integer())


def _projections(
    node: Node, query: Tensor, key: Tensor | None, value: Tensor | None
) -> list[Tensor]:
    """Queries, keys and values by head. Without keys and values, `query` holds all three."""
    heads, groups = node.integer("num_heads"), node.integer("kv_num_heads")
    require(groups > 0 and heads % groups == 0, "num_heads must be a multiple of kv_num_heads")
    if key is None or value is None:
        require(key is value, "key and value go together")
        return split_heads(query, heads + 2 * groups).split(1, [heads, groups, groups])
    parts = [split_heads(query, heads), split_heads(key, groups), split_heads(value, groups)]
    require(key.shape[1] in (0, query.shape[1]), "it needs a key for each query, or no new keys")
    return parts


def _normalised(node: Node, x: Tensor, weights: Tensor | None, role: str) -> Tensor:
    if weights is None:
        return x
    epsilon = node.real(f"{role}_norm_epsilon", node.real("qk_norm_epsilon", 1e-6))
    return x * inverse_rms(x, [-1], epsilon) * weights


def _weights(
    node: Node,
    scores: Tensor,
    positions: Tensor,
    lengths: Tensor,
    sinks: Tensor | None,
    latest: int | None,
) -> tuple[Tensor, Tensor]:
    """The softmax of [batch, groups, heads, queries, keys] over the keys seen, and their mask.

    The first query's position is no later than `latest`.
    """
    columns, last = node.builder.positions(scores.shape, -1), lengths.along(0, 5) - 1
    rows = positions.unsqueeze(1, 2, 4)
    is_causal, window = node.flag("causal", True), node.integer("local_window_size", -1)
    require(is_causal or window < 0, "local_window_size needs causal attention")
    newest = rows.minimum(last) if is_causal else last
    is_seen = columns <= newest
    if is_causal and latest is not None and scores.shape[3] != 1:
        # The positions imply this, but they are data, and loops are bounded only by sizes.
        is_seen &= columns <= node.builder.positions(scores.shape, 3) + node.builder.constant(
            latest, np.int32
        )
    if window >= 0:
        is_seen &= rows - columns < min(window, 2**31 - 1)
    if sinks is None and node.integer("smooth_softmax", -1) != 1:
        if window < 0:
            return is_seen.select(scores, -math.inf).softmax(-1), is_seen
        # A row that sees nothing has weights of 0. Its newest key only keeps the softmax finite.
        weights = (is_seen | columns.eq(newest)).select(scores, -math.inf).softmax(-1)
        return is_seen.select(weights, 0), is_seen
    # A sink is one more score, whose weight goes to no value.
    sink = scores.like(0) if sinks is None else sinks.reshape(*scores.shape[1:3], 1, 1)
    scores = is_seen.select(scores, -math.inf)
    peak = scores.reduce("max", [-1]).maximum(sink)
    powers = (scores - peak).apply("exp")
    return powers / (powers.sum([-1]) + (sink - peak).apply("exp")), is_seen


def _appended(past: Tensor | None, new: Tensor, starts: Tensor, capacity: int) -> Tensor:
    """A cache of `capacity` that holds `past` up to `starts`, then `new`, then zeros."""
    shape = (*new.shape[:2], capacity, new.shape[3])
    offset = new.builder.positions(shape, 2) - starts.along(0, 4)
    if new.shape[2] == 0:
        added = new.builder.full(shape, 0, new.dtype)
    else:
        places = offset.clip(0, new.shape[2] - 1).broadcast(shape)
        added = new.broadcast(shape) if new.shape[2] == 1 else take_along(new, places, 2)
        added = (offset < new.shape[2]).select(added, 0)
    if past is None:
        return added
    return (offset < 0).select(past.pad_axis(2, 0, capacity - past.shape[2]), added)
