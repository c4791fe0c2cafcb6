"""Moves a 1x1 convolution to the side of a resampling that has fewer pixels."""

from dataclasses import dataclass, replace
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from clmlc.dialects import graph, primitives
from clmlc.dialects.numerics import Inexact, allows
from clmlc.dialects.primitives.base import resized
from clmlc.dialects.sizes import least, typical
from clmlc.dialects.tensors import shape_of
from clmlc.passes.graph.rewriting import Rewrite, apply_rules, producer

_Moving = primitives.Broadcast | primitives.Gather | primitives.Reshape | primitives.ResizeBilinear

_MIN_CHANNELS = 16
"""With fewer, the convolution costs no more than resampling the other side's channels would."""


def _mixes_only_channels(op: graph.ConvOp) -> bool:
    conv, weights = op.primitive, shape_of(op.operands[1])
    assert isinstance(conv, primitives.Conv)
    is_pointwise = set(weights[2:] + conv.strides) == {1} and {*conv.pads_low, *conv.pads_high} == {
        0
    }
    return is_pointwise and conv.groups == 1 and min(map(typical, weights[:2])) >= _MIN_CHANNELS


def _has_far_fewer_pixels(small: SSAValue, large: SSAValue) -> bool:
    few, many = (prod(shape_of(value)[2:]) for value in (small, large))
    return least(few) > 0 and 2 * typical(few) <= typical(many)


def average_first(op: graph.PoolOp, rewrite: Rewrite) -> SSAValue | None:
    """Padding would count as zeros after the bias, and not before it."""
    conv, pool = producer(op.operands[0], graph.ConvOp), op.primitive
    assert isinstance(pool, primitives.Pool)
    if conv is None or pool.kind != "average" or {*pool.pads_low, *pool.pads_high} != {0}:
        return None
    pays = conv.result.has_one_use() and _has_far_fewer_pixels(op.result, conv.result)
    may_round = allows(op, Inexact.COMMUTING) and allows(conv, Inexact.COMMUTING)
    if not (pays and may_round and _mixes_only_channels(conv)):
        return None
    x, *parameters = conv.operands
    rewrite.absorb(conv)
    pooled = rewrite.apply(replace(pool, shape=resized(pool.shape, 1, shape_of(x)[1])), x)
    return rewrite.apply(conv.primitive, pooled, *parameters)


def enlarge_last(op: graph.ConvOp, rewrite: Rewrite) -> SSAValue | None:
    large, *parameters = op.operands
    if not _mixes_only_channels(op):
        return None
    steps = _steps_from_fewer_pixels(large, may_blend=allows(op, Inexact.COMMUTING))
    if not steps:
        return None
    rewrite.absorb(*steps)
    value = rewrite.apply(op.primitive, steps[0].operands[0], *parameters)
    for step in steps:
        moving = cast(_Moving, step.primitive)
        moving = replace(moving, shape=resized(moving.shape, 1, shape_of(op.result)[1]))
        value = rewrite.apply(moving, value, *step.operands[1:])
    return value


def _steps_from_fewer_pixels(large: SSAValue, may_blend: bool) -> list[graph.GraphOp]:
    """The ops that make `large` from a smaller picture, if they treat all channels alike."""
    steps: list[graph.GraphOp] = []
    value = large
    while len(shape_of(value)) != len(shape_of(large)) or not _has_far_fewer_pixels(value, large):
        step = producer(value, graph.GraphOp)
        if step is None or not _keeps_channels(step, may_blend):
            return []
        steps.insert(0, step)
        value = step.operands[0]
    return steps


def _keeps_channels(op: graph.GraphOp, may_blend: bool) -> bool:
    if not isinstance(moving := op.primitive, _Moving):
        return False
    data, *indices = map(shape_of, op.operands)
    rank = len(moving.shape)
    match moving:
        case _ if data[:2] != moving.shape[:2]:
            return False
        case primitives.ResizeBilinear():
            return may_blend and allows(op, Inexact.COMMUTING)
        case primitives.Gather(axes=axes):
            is_alike = all(((1,) * rank + index)[1 - rank] == 1 for index in indices)
            return is_alike and axes[:2] == (0, 1) and 1 not in axes[2:]
        case primitives.Broadcast():
            return len(data) == rank
        case primitives.Reshape():
            return True


@dataclass(frozen=True)
class CommuteResampling(ModulePass):
    """Does a 1x1 convolution after an average pool, and before a nearest or bilinear enlargement.

    One mixes channels and the other pixels, so their order changes only the rounding.
    """

    name = "graph-commute-resampling"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [(graph.PoolOp, average_first), (graph.ConvOp, enlarge_last)])
