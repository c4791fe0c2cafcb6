"""Local simplifications that change no result by more than a rounding."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from clmlc.dialects import graph, primitives
from clmlc.dialects.dtypes import arithmetic_dtype, kind_of
from clmlc.dialects.primitives.base import broadcast_shapes
from clmlc.dialects.sizes import (
    most,
)
from clmlc.dialects.tensors import dtype_of, shape_of
from clmlc.passes.graph.rewriting import Rewrite, Rule, apply_rules, producer, scalar_of


def drop_if_type_is_kept(op: graph.GraphOp, rewrite: Rewrite) -> SSAValue | None:
    """For the ops that can only be the identity when their result has their operand's type."""
    return op.operands[0] if op.operands[0].type == op.result.type else None


def drop_whole_slice(op: graph.SliceOp, rewrite: Rewrite) -> SSAValue | None:
    return None if any(start != 0 for start in op.starts) else drop_if_type_is_kept(op, rewrite)


def merge_reshapes(op: graph.ReshapeOp, rewrite: Rewrite) -> SSAValue | None:
    inner = producer(op.input, graph.ReshapeOp)
    return None if inner is None else rewrite.apply(op.primitive, inner.input)


def merge_broadcasts(op: graph.BroadcastOp, rewrite: Rewrite) -> SSAValue | None:
    inner = producer(op.input, graph.BroadcastOp)
    return None if inner is None else rewrite.apply(op.primitive, inner.input)


def merge_transposes(op: graph.TransposeOp, rewrite: Rewrite) -> SSAValue | None:
    inner = producer(op.input, graph.TransposeOp)
    if inner is None:
        return None
    perm = tuple(inner.perm[axis] for axis in op.perm)
    return rewrite.apply(primitives.Transpose(perm), inner.input)


def merge_slices(op: graph.SliceOp, rewrite: Rewrite) -> SSAValue | None:
    inner = producer(op.input, graph.SliceOp)
    if inner is None:
        return None
    shape = shape_of(op.result)
    axes = range(len(shape))
    starts = tuple(inner.starts[a] + op.starts[a] * inner.steps[a] for a in axes)
    steps = tuple(inner.steps[a] * op.steps[a] if most(shape[a]) > 1 else 1 for a in axes)
    return rewrite.apply(primitives.Slice(shape, starts, steps), inner.input)


def transpose_to_reshape(op: graph.TransposeOp, rewrite: Rewrite) -> SSAValue | None:
    """Moving only axes of size 1 leaves the elements in order."""
    shape = shape_of(op.input)
    moved = [axis for axis in op.perm if shape[axis] != 1]
    if moved != sorted(moved):
        return None
    return rewrite.apply(primitives.Reshape(shape_of(op.result)), op.input)


def skip_exact_cast(op: graph.CastOp, rewrite: Rewrite) -> SSAValue | None:
    """A cast that loses nothing need not come before another."""
    inner = producer(op.input, graph.CastOp)
    if inner is None:
        return None
    source, middle = dtype_of(inner.input), dtype_of(op.input)
    widens = kind_of(source) in (kind_of(middle), "b") and middle.itemsize > source.itemsize
    return rewrite.apply(op.primitive, inner.input) if widens else None


def broadcast_implicitly(op: graph.ElementwiseOp, rewrite: Rewrite) -> SSAValue | None:
    for position, operand in enumerate(op.inputs):
        if inner := producer(operand, graph.BroadcastOp):
            operands = [*op.inputs[:position], inner.input, *op.inputs[position + 1 :]]
            if broadcast_shapes(*map(shape_of, operands)) == shape_of(op.result):
                return rewrite.apply(op.primitive, *operands)
    return None


_NEUTRAL_OPERANDS = {
    "add": (0, (1, 0)),
    "sub": (0, (1,)),
    "mul": (1, (1, 0)),
    "div": (1, (1,)),
    "pow": (1, (1,)),
}
"""For each function, its neutral element and the positions at which that is neutral."""


def drop_neutral_operand(op: graph.ElementwiseOp, rewrite: Rewrite) -> SSAValue | None:
    neutral, positions = _NEUTRAL_OPERANDS.get(op.function, (0, ()))
    for position in positions:
        scalar, other = scalar_of(op.inputs[position]), op.inputs[1 - position]
        if scalar is None or scalar != neutral or other.type != op.result.type:
            continue
        # Adding 0.0, like subtracting -0.0, would turn -0.0 into 0.0.
        is_negative = math.copysign(1, scalar) < 0
        if kind_of(dtype_of(other)) != "f" or is_negative == (op.function == "add"):
            return other
    return None


def expand_power(op: graph.ElementwiseOp, rewrite: Rewrite) -> SSAValue | None:
    if op.function != "pow" or shape_of(op.inputs[0]) != shape_of(op.result):
        return None
    x, exponent, dtype = op.inputs[0], scalar_of(op.inputs[1]), dtype_of(op.result)
    if exponent == 2:
        return rewrite.function("mul", x, x)
    if exponent == 3 and dtype == arithmetic_dtype(dtype):
        return rewrite.function("mul", rewrite.function("mul", x, x), x)
    if exponent == -1:
        return rewrite.function("div", rewrite.constant(np.ones((), dtype)), x)
    if exponent == 0.5:
        # Unlike a square root, the power is positive at -0.0 and at minus infinity.
        is_lowest = rewrite.function("eq", x, rewrite.constant(np.array(-np.inf, dtype)))
        root = rewrite.function("select", is_lowest, x, rewrite.function("sqrt", x))
        return rewrite.function("abs", root)
    return None


RULES: tuple[Rule, ...] = (
    (graph.BitcastOp, drop_if_type_is_kept),
    (graph.BroadcastOp, drop_if_type_is_kept),
    (graph.BroadcastOp, merge_broadcasts),
    (graph.CastOp, drop_if_type_is_kept),
    (graph.CastOp, skip_exact_cast),
    (graph.ConcatOp, drop_if_type_is_kept),
    (graph.ElementwiseOp, broadcast_implicitly),
    (graph.ElementwiseOp, drop_neutral_operand),
    (graph.ElementwiseOp, expand_power),
    (graph.PadOp, drop_if_type_is_kept),
    (graph.ReduceOp, drop_if_type_is_kept),
    (graph.ReshapeOp, drop_if_type_is_kept),
    (graph.ReshapeOp, merge_reshapes),
    (graph.SliceOp, drop_whole_slice),
    (graph.SliceOp, merge_slices),
    (graph.TransposeOp, merge_transposes),
    (graph.TransposeOp, transpose_to_reshape),
)


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Merges chains of movement ops, drops identities and expands small powers."""

    name = "graph-canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)
