"""Questions that several passes ask about a stage."""

from collections.abc import Iterable
from math import prod

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import (
    Expr,
    Load,
    Reduce,
    Word,
    arithmetic_cost,
    loads,
    word_axis,
)
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.dtypes import kind_of
from clmlc.dialects.primitives.quantised import BYTES
from clmlc.dialects.sizes import (
    typical,
)
from clmlc.passes.compute.dataflow import FlowTensor, Node

_MAX_WIDENING_COST = 5
_MAX_NONLINEAR_STEPS = 48
"""In one access. Each fused reshape or reflection may double them, so a chain has to be cut."""


def is_intricate(index: Iterable[Index]) -> bool:
    """Whether an access is so costly to address that a copy is better."""
    return sum(part.nonlinear_steps for part in index) > _MAX_NONLINEAR_STEPS


def map_axes(node: Node) -> list[Axis | None] | None:
    """If the kernel is one formula, without a reduction, for every element of its result: the
    axis that runs along each dimension, or None where the dimension has one element."""
    stage = node.outline.stages[0] if node.is_single else None
    if stage is None or stage.reductions or len(stage.stores) != 1 or stage.stores[0].conditions:
        return None
    axes = [part.as_axis for part in stage.stores[0].index]
    for axis, part, size in zip(axes, stage.stores[0].index, node.results[0].shape, strict=True):
        if axis.extent != size if axis else (size != 1 or part != Index.of(0)):
            return None
    return axes if sorted(filter(None, axes)) == sorted(stage.axes) else None


def stored_axis(stage: Stage, result: FlowTensor, dimension: int) -> Axis | None:
    """The axis that runs along this dimension of the result, and along no other."""
    axis = stage.stores[0].index[dimension].as_axis
    if axis is None or axis.extent != result.shape[dimension]:
        return None
    plain = all(
        (part.as_axis == axis) if d == dimension else (axis not in part.axes)
        for store in stage.stores
        for d, part in enumerate(store.index)
    )
    return axis if plain else None


def only_widens(node: Node) -> bool:
    """Whether the kernel makes floats of halves or bytes. That is best left to its readers."""
    value = node.form.body.stages[0].stores[0].value
    if isinstance(value, Load):
        return node.tensors[node.form.names.index(value.tensor)].dtype != node.results[0].dtype
    return reads_codes(node)


def makes_codes(node: Node) -> bool:
    """Whether the kernel rounds wider numbers to bytes, which are then the cheapest to store."""
    is_byte = node.results[0].dtype in BYTES
    return is_byte and any(load.dtype.itemsize > 1 for load in node.outline.stages[0].loads)


def reads_codes(node: Node) -> bool:
    """Whether the kernel widens bytes, with at most a few parameters besides."""
    result, inputs = node.results[0], node.inputs
    large = [tensor for tensor in inputs if typical(tensor.size) >= typical(result.size)]
    is_cheap = arithmetic_cost(node.outline.stages[0].nodes) <= _MAX_WIDENING_COST
    return is_cheap and kind_of(result.dtype) == "f" and [x.dtype in BYTES for x in large] == [True]


def extent(axes: Iterable[Axis]) -> int:
    """The points of these axes, at typical sizes."""
    return prod(typical(axis.extent) for axis in axes)


def new_axis(name: str, size: int, *stages: Stage) -> Axis:
    """An axis that none of these stages has, whatever their author called theirs."""
    taken = {axis.name for stage in stages for axis in stage.axes}
    taken.update(axis.name for stage in stages for node in stage.reductions for axis in node.over)
    while name in taken:
        name += "_"
    return Axis(name, size)


def vector_axis(stage: Stage) -> Axis | None:
    reduced = (axis for node in stage.reductions for axis in node.over)
    return next((a for a in (*stage.axes, *reduced) if a.name == stage.schedule.vector), None)


def loop_loads(stage: Stage) -> list[tuple[Load, Reduce]]:
    """The loads inside reductions."""
    return [(load, node) for node in stage.reductions for load in loads([node.body])]


def word_loads(stage: Stage) -> set[Load]:
    """Neither a reduction nor another word can take the place of one of these. A product of up to
    four terms has words, and is a map."""
    return set(loads(node for node in stage.nodes if isinstance(node, Word)))


def is_contraction(stage: Stage) -> bool:
    """Whether, as in a matrix product, one operand of a reduction is the same for neighbouring
    lanes and another is not, so that a register tile uses each load several times."""
    axis = vector_axis(stage)
    if axis is None or axis not in stage.axes or len(stage.reductions) != 1:
        return False
    return len(_vary_within(stage, axis, stage.schedule.lanes)) == 2


def is_product_by(stage: Stage, rows: FlowTensor) -> bool:
    """Whether the stage is a product whose loop reads `rows`, the same for all its columns."""
    axis, found = vector_axis(stage), [load for load, _ in loop_loads(stage)]
    own = [load for load in found if load.tensor is rows]
    has_columns = axis in stage.axes and any(axis in load.axes for load in found)
    return has_columns and bool(own) and all(axis not in load.axes for load in own)


def shares_broadcasts(stage: Stage, axis: Axis, width: int) -> bool:
    """Whether some operand is the same for each run of `width` points of `axis`."""
    return False in _vary_within(stage, axis, width)


def _vary_within(stage: Stage, axis: Axis, width: int) -> set[bool]:
    lane = Axis("lane", width)
    probe = {axis: Index.of(Axis("block", ceil_div(axis.extent, width))) * width + lane}
    return {
        any(lane in part.substitute(probe).axes for part in load.indices)
        for load, _ in loop_loads(stage)
    }


def scatters_lanes(value: Expr, axis: Axis, lanes: int) -> bool:
    """Whether `value` loads a vector along `axis` from places that no layout has side by side."""
    lane = Axis("lane", lanes)
    probe = {axis: Index.of(Axis("block", ceil_div(axis.extent, lanes))) * lanes + lane}
    parts = (part for load in loads([value]) for part in load.indices if axis in part.axes)
    return any(part.substitute(probe).stride(lane) is None for part in parts)


def row_axes(stage: Stage) -> list[Axis]:
    """The axes of a contraction along which its vector operand is the same: a product's rows."""
    vector = vector_axis(stage)
    in_lanes = [load for load, _ in loop_loads(stage) if vector in load.axes]
    panel = min(in_lanes, key=lambda load: len(load.axes.intersection(stage.axes)))
    return [axis for axis in stage.axes if axis not in panel.axes]


def dimension_along(index: Iterable[Index | object], axis: Axis) -> int | None:
    """The one dimension of an access that steps by one as `axis` does."""
    moving = [
        (dimension, part)
        for dimension, part in enumerate(index)
        if isinstance(part, Index) and axis in part.axes
    ]
    return moving[0][0] if len(moving) == 1 and moving[0][1].stride(axis) == 1 else None


def vector_dimension_wanted(tensor: FlowTensor) -> int | None:
    """The dimension along which some reduction's inner loop loads vectors or words of `tensor`."""
    for user in tensor.users:
        name = user.form.names[user.tensors.index(tensor)]
        for stage in user.form.body.stages:
            axis = vector_axis(stage)
            for load, _ in loop_loads(stage):
                along = word_axis(load) or (axis if axis in stage.axes else None)
                if load.tensor == name and along is not None:
                    dimension = dimension_along(load.subscripts, along)
                    if dimension is not None:
                        return dimension
    return None
