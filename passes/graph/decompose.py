"""Rewrites the ops that are named only for the sake of backends' patterns."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from clmlc.dialects import graph, primitives
from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.dialects.primitives.base import resized
from clmlc.dialects.tensors import dtype_of, shape_of
from clmlc.passes.graph.fold_affine import batch_norm_affine
from clmlc.passes.graph.rewriting import Rewrite, apply_rules

_SEPARATE_FACTOR = 4


def batch_norm(op: graph.BatchNormOp, rewrite: Rewrite) -> SSAValue:
    shape, wide = shape_of(op.input), arithmetic_dtype(dtype_of(op.input))
    per_channel = (shape[1],) + (1,) * (len(shape) - 2)
    x = rewrite.cast(op.input, wide)
    affine = batch_norm_affine(op)
    if affine is not None and np.isfinite(affine.shift).all():
        with np.errstate(over="ignore"):
            arrays = [
                each.astype(wide).reshape(per_channel) for each in (affine.scale, affine.shift)
            ]
        factor, bias = map(rewrite.constant, arrays)
    else:
        scale, bias, mean, variance = (
            rewrite.apply(primitives.Reshape(per_channel), rewrite.cast(parameter, wide))
            for parameter in op.operands[1:]
        )
        guarded = rewrite.function("add", variance, rewrite.constant(np.array(op.epsilon, wide)))
        factor = rewrite.function("div", scale, rewrite.function("sqrt", guarded))
        x = rewrite.function("sub", x, mean)
    result = rewrite.function("add", rewrite.function("mul", x, factor), bias)
    return rewrite.cast(result, dtype_of(op.result))


def depth_to_space(op: graph.DepthToSpaceOp, rewrite: Rewrite) -> SSAValue:
    batch, _, height, width = shape_of(op.input)
    shape = shape_of(op.result)
    split = primitives.Reshape((batch, op.block, op.block, shape[1], height, width))
    moved = rewrite.apply(primitives.Transpose((0, 3, 4, 1, 5, 2)), rewrite.apply(split, op.input))
    return rewrite.apply(primitives.Reshape(shape), moved)


def resize_bilinear(op: graph.ResizeBilinearOp, rewrite: Rewrite) -> SSAValue:
    """Gathers the corners straight from the input, so that nothing is stored in between.

    But where each row serves many, rows are widened first, and then blended as whole vectors.
    """
    sizes, shape = shape_of(op.input), shape_of(op.result)
    resize, wide = primitives.ResizeBilinear(shape, op.mode), arithmetic_dtype(dtype_of(op.input))

    def taps(axis: int) -> list[SSAValue]:
        below, above, share = resize.taps(axis, sizes[axis])
        arrays = below, above, (1 - share).astype(wide), share.astype(wide)
        along = resized((1, 1, 1, 1), axis, shape[axis])
        return [rewrite.constant(array.reshape(along)) for array in arrays]

    def blend(x: SSAValue, tables: dict[int, list[SSAValue]], *indices: SSAValue) -> SSAValue:
        if len(indices) == len(tables):
            result = tuple(shape[a] if a in tables else n for a, n in enumerate(shape_of(x)))
            gather = primitives.Gather(result, tuple(-1 if a in tables else a for a in range(4)))
            return rewrite.cast(rewrite.apply(gather, x, *indices), wide)
        below, above, first_share, second_share = [*tables.values()][len(indices)]
        first = rewrite.function("mul", blend(x, tables, *indices, below), first_share)
        second = rewrite.function("mul", blend(x, tables, *indices, above), second_share)
        return rewrite.function("add", first, second)

    axes, value = [axis for axis in (2, 3) if sizes[axis] != shape[axis]], op.input
    is_separate = len(axes) == 2 and shape[2] >= _SEPARATE_FACTOR * sizes[2]
    for together in ([3], [2]) if is_separate else (axes,):
        value = blend(value, {axis: taps(axis) for axis in together})
    return rewrite.cast(value, dtype_of(op.result))


@dataclass(frozen=True)
class Decompose(ModulePass):
    """Rewrites batch_norm, depth_to_space and resize_bilinear into the other graph ops."""

    name = "graph-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = [
            (graph.BatchNormOp, batch_norm),
            (graph.DepthToSpaceOp, depth_to_space),
            (graph.ResizeBilinearOp, resize_bilinear),
        ]
        apply_rules(op, rules)
