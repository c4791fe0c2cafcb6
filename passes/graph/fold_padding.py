"""Moves explicit zero padding into the windowed op that reads it."""

from dataclasses import dataclass, replace
from operator import add

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from clmlc.dialects import graph, primitives
from clmlc.dialects.primitives.window import Sliding
from clmlc.passes.graph.rewriting import Rewrite, apply_rules, producer, scalar_of


def _with_padding_of(op: graph.GraphOp, sliding: Sliding, rewrite: Rewrite) -> SSAValue | None:
    pad = producer(op.operands[0], graph.PadOp)
    if pad is None or pad.mode != "constant" or scalar_of(pad.value) != 0:
        return None
    if any(side != 0 for side in pad.low[:2] + pad.high[:2]):
        return None
    low = tuple(map(add, sliding.pads_low, pad.low[2:]))
    high = tuple(map(add, sliding.pads_high, pad.high[2:]))
    rewrite.absorb(pad)
    return rewrite.apply(
        replace(sliding, pads_low=low, pads_high=high), pad.input, *op.operands[1:]
    )


def pad_into_conv(op: graph.ConvOp, rewrite: Rewrite) -> SSAValue | None:
    conv = op.primitive
    assert isinstance(conv, primitives.Conv)
    return _with_padding_of(op, conv, rewrite)


def pad_into_average(op: graph.PoolOp, rewrite: Rewrite) -> SSAValue | None:
    """Not into a maximum, whose padding never wins, while a zero can."""
    pool = op.primitive
    assert isinstance(pool, primitives.Pool)
    is_padded = any(side != 0 for side in pool.pads_low + pool.pads_high)
    if pool.kind != "average" or (is_padded and not pool.count_pads):
        return None
    return _with_padding_of(op, replace(pool, count_pads=True), rewrite)


@dataclass(frozen=True)
class FoldPadding(ModulePass):
    """Folds zero padding into convolutions and average pooling."""

    name = "graph-fold-padding"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [(graph.ConvOp, pad_into_conv), (graph.PoolOp, pad_into_average)])
