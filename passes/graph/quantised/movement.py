"""Dequantisers go after the ops that only move or choose elements. No result changes."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from clmlc.dialects import graph, primitives
from clmlc.dialects.primitives import Primitive, Shape
from clmlc.dialects.primitives.base import broadcasts_to
from clmlc.dialects.primitives.quantised import BYTES
from clmlc.dialects.tensors import dtype_of, shape_of
from clmlc.passes.graph.rewriting import Rewrite, Rule, producer, scalar_of

_SAFE_SCALES = 2.0**-120, 2.0**119
"""Every code times such a scale is a normal number."""


def dequantiser_of(value: SSAValue) -> graph.DequantizeOp | None:
    """The op that makes `value` from bytes, in single precision."""
    op = producer(value, graph.DequantizeOp)
    is_usual = op is not None and dtype_of(op.codes) in BYTES and dtype_of(value) == np.float32
    return op if is_usual else None


def applied(rewrite: Rewrite, primitive: Primitive, parameter: SSAValue) -> SSAValue:
    """A constant parameter stays a constant, for the next rule to see."""
    if (array := graph.constant_array(parameter)) is not None:
        return rewrite.constant(primitive.evaluate(array))
    return rewrite.apply(primitive, parameter)


def reshaped(rewrite: Rewrite, parameter: SSAValue, shape: Shape) -> SSAValue:
    is_kept = shape_of(parameter) == shape
    return parameter if is_kept else applied(rewrite, primitives.Reshape(shape), parameter)


def aligned_shape(parameter: SSAValue, codes: SSAValue) -> Shape:
    return (1,) * (len(shape_of(codes)) - len(shape_of(parameter))) + shape_of(parameter)


def _is_per_tensor(op: graph.DequantizeOp) -> bool:
    return not shape_of(op.scale) and not shape_of(op.zero_point)


def _has_safe_scale(op: graph.DequantizeOp) -> bool:
    return _SAFE_SCALES[0] <= (scalar_of(op.scale) or 0) <= _SAFE_SCALES[1]


def _on_codes(
    op: graph.GraphOp,
    source: graph.DequantizeOp,
    rewrite: Rewrite,
    move: Callable[[SSAValue], SSAValue] = lambda parameter: parameter,
) -> SSAValue:
    codes = rewrite.apply(op.primitive, source.codes, *op.operands[1:])
    parameters = (move(x) if shape_of(x) else x for x in (source.scale, source.zero_point))
    rewrite.absorb(source)
    return rewrite.apply(source.primitive, codes, *parameters)


def move_codes(op: graph.GraphOp, rewrite: Rewrite) -> SSAValue | None:
    source = dequantiser_of(op.operands[0])
    return _on_codes(op, source, rewrite) if source and _is_per_tensor(source) else None


def transpose_codes(op: graph.TransposeOp, rewrite: Rewrite) -> SSAValue | None:
    def move(parameter: SSAValue) -> SSAValue:
        whole = reshaped(rewrite, parameter, aligned_shape(parameter, op.input))
        return applied(rewrite, op.primitive, whole)

    source = dequantiser_of(op.input)
    return _on_codes(op, source, rewrite, move) if source else None


def gather_codes(op: graph.GatherOp, rewrite: Rewrite) -> SSAValue | None:
    """So that only the rows of a table that are looked up are dequantised."""
    source = dequantiser_of(op.data)
    if source is None:
        return None

    def gathered_shape(parameter: SSAValue) -> Shape:
        sizes = zip(op.axes, aligned_shape(parameter, op.data), strict=True)
        constant = {axis for axis, size in sizes if size == 1}
        return tuple(1 if d in constant else size for d, size in enumerate(shape_of(op.result)))

    def move(parameter: SSAValue) -> SSAValue:
        whole = reshaped(rewrite, parameter, aligned_shape(parameter, op.data))
        gather = primitives.Gather(gathered_shape(parameter), op.axes)
        return rewrite.apply(gather, whole, *op.indices)

    shapes = [gathered_shape(x) for x in (source.scale, source.zero_point) if shape_of(x)]
    followed = [axis for axis in op.axes if axis >= 0]
    fits = all(broadcasts_to(shape_of(index), shape) for index in op.indices for shape in shapes)
    is_plain = len(set(followed)) == len(followed)
    return _on_codes(op, source, rewrite, move) if fits and is_plain else None


def pad_codes(op: graph.PadOp, rewrite: Rewrite) -> SSAValue | None:
    source = dequantiser_of(op.input)
    if source is None or not _is_per_tensor(source) or not _has_safe_scale(source):
        return None
    if op.mode == "constant" and scalar_of(op.value) != 0:
        return None
    rewrite.absorb(source)
    codes = rewrite.apply(op.primitive, source.codes, source.zero_point)
    return rewrite.apply(source.primitive, codes, source.scale, source.zero_point)


def pool_codes(op: graph.PoolOp, rewrite: Rewrite) -> SSAValue | None:
    """Not where a window may hold nothing but padding, whose maximum is no code."""
    source, pool = dequantiser_of(op.input), op.primitive
    assert isinstance(pool, primitives.Pool)
    if source is None or pool.kind != "max" or not _is_per_tensor(source):
        return None
    sides = zip(pool.pads_low + pool.pads_high, pool.window * 2, pool.dilations * 2, strict=True)
    reaches_input = all(pad == 0 or (pad < taps and gap == 1) for pad, taps, gap in sides)
    return _on_codes(op, source, rewrite) if reaches_input and _has_safe_scale(source) else None


def drop_round_trip(op: graph.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    source = dequantiser_of(op.input)
    if source is None or not _has_safe_scale(source) or scalar_of(op.zero_point) is None:
        return None
    pairs = (op.scale, source.scale), (op.zero_point, source.zero_point)
    return source.codes if all(scalar_of(a) == scalar_of(b) for a, b in pairs) else None


RULES: tuple[Rule, ...] = (
    (graph.DepthToSpaceOp, move_codes),
    (graph.GatherOp, gather_codes),
    (graph.PadOp, pad_codes),
    (graph.PoolOp, pool_codes),
    (graph.QuantizeOp, drop_round_trip),
    (graph.ReshapeOp, move_codes),
    (graph.SliceOp, move_codes),
    (graph.TransposeOp, transpose_codes),
)
