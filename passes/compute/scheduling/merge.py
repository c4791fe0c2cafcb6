"""Joins axes that only ever walk memory together, such as a 1x1 convolution's rows and columns.

One long axis tiles better than two short ones.
"""

from collections.abc import Hashable, Mapping
from itertools import compress, pairwise

from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Expr, Load, Reduce
from clmlc.dialects.compute.index import Axis, Index, open_conditions, within
from clmlc.dialects.compute.layout import Layout
from clmlc.passes.compute.patterns import is_contraction, row_axes


def merge_axes(stage: Stage, layouts: Mapping[Hashable, Layout]) -> Stage:
    while merged := _merge_one(stage, layouts):
        stage = merged
    return stage


def merge_rows(stage: Stage) -> Stage:
    """Makes a contraction's rows one axis, at the price of a division for each row of a tile.

    A GPU's work-groups are wide, and would overhang a small image along each of its axes.
    """
    while is_contraction(stage) and len(rows := row_axes(stage)) > 1:
        stage = _merged(stage, *rows[-2:])
    return stage


def _merge_one(stage: Stage, layouts: Mapping[Hashable, Layout]) -> Stage | None:
    runs = [stage.axes, *(node.over for node in stage.reductions if len(stage.reductions) == 1)]
    for outer, inner in (pair for run in runs for pair in pairwise(run)):
        if _walk_together(stage, layouts, outer, inner):
            return _merged(stage, outer, inner)
    return None


def _walk_together(
    stage: Stage, layouts: Mapping[Hashable, Layout], outer: Axis, inner: Axis
) -> bool:
    if outer.name == stage.schedule.vector:
        return False
    if inner.name == stage.schedule.vector and inner.extent % stage.schedule.lanes != 0:
        return False
    accesses = [(store.tensor, store.index) for store in stage.stores]
    indices = [condition for store in stage.stores for condition in store.conditions]
    for node in stage.nodes:
        if not isinstance(node, Load):
            indices += node.indices
        elif not node.axes.isdisjoint((outer, inner)):
            if node.operands:
                return False
            accesses.append((node.tensor, node.indices))
    for tensor, index in accesses:
        layout = layouts[tensor]
        moving = [not part.axes.isdisjoint((outer, inner)) for part in index]
        if (
            open_conditions(within([*compress(index, moving)], [*compress(layout.shape, moving)]))
            != ()
        ):
            return False
        indices += layout.texel(index) if layout.is_texture else [layout.address(index)]
    return all(
        (step := index.stride(inner)) is not None and index.stride(outer) == step * inner.extent
        for index in indices
    )


def _merged(stage: Stage, outer: Axis, inner: Axis) -> Stage:
    joint = Axis(inner.name, outer.extent * inner.extent)
    values = {outer: Index.of(joint) // inner.extent, inner: Index.of(joint) % inner.extent}

    def joined(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(joint if axis == inner else axis for axis in axes if axis != outer)

    def visit(node: Expr) -> Expr:
        return Reduce(node.kind, joined(node.over), node.body) if isinstance(node, Reduce) else node

    return stage.rewritten(visit, values, joined(stage.axes))
