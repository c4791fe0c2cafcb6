"""Packing for those operands of a product that are not constants."""

from dataclasses import dataclass
from typing import TypeVar

from clmlc._common.storage import Block
from clmlc.dialects.compute.body import Body, Stage, Store
from clmlc.dialects.compute.formula import Load, word_axis
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.device import with_placement
from clmlc.dialects.sizes import (
    typical,
)
from clmlc.passes.compute import machine
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, Node, as_tensor
from clmlc.passes.compute.patterns import (
    dimension_along,
    extent,
    loop_loads,
    vector_axis,
)
from clmlc.passes.compute.repeats import rewrite_sums
from clmlc.target import Target

T = TypeVar("T")

_MIN_ROWS = 48
"""With fewer, the copy costs more than it saves."""
_MIN_PANELS = 4
"""The same, for a copy of the rows."""


@dataclass(frozen=True)
class PackOperands(DataflowPass):
    """On a CPU, stores a large right operand in panels as wide as a register tile.

    Read in place, each step of the product would be a whole row away from the one before, which
    no cache prefetches and few can hold. The rows of a strided 1x1 convolution are copied too,
    since those that it skips would fill half of each cache line.

    A constant operand is left to `compute-pack-constants`.
    """

    name = "compute-pack-operands"

    def transform(self, flow: Dataflow) -> None:
        if flow.target.kind == "cpu":
            rewrite_sums(flow, _pack)
            rewrite_sums(flow, _gather_rows)


def _pack(node: Node, target: Target) -> list[Node]:
    """Makes `node` read panels, and returns the kernel that writes them."""
    stage = node.body.stages[0]
    load = _far_apart_operand(stage, target)
    if load is None:
        return []
    source = as_tensor(load.tensor)
    packed = FlowTensor.fresh(_transposed(source.shape), source.dtype)
    panels = Block(len(source.shape) - 2, machine.panel_lanes(target))
    packed.type = with_placement(packed.type, block=panels)
    axes = [Axis(f"d{dimension}", size) for dimension, size in enumerate(source.shape)]
    index = tuple(map(Index.of, axes))
    store = Store(packed, _transposed(index), source.load(index))
    copy = Stage(tuple(axis for axis in axes if axis.extent != 1), (store,))
    copier = Node(Body((copy,)), [packed], node.metadata)
    copier.link()
    from_panels = packed.load(_transposed(load.subscripts))
    node.update(Body((stage.rewritten(lambda each: from_panels if each is load else each),)))
    return [copier]


def _gather_rows(node: Node, target: Target) -> list[Node]:
    """Makes `node` read a copy without the rows that it skips, and returns the copier."""
    stage = node.body.stages[0]
    load = _strided_rows(stage, target)
    if load is None:
        return []
    along = [next(iter(part.axes), None) for part in load.indices]
    index = tuple(Index.of(axis or 0) for axis in along)
    dense = FlowTensor.fresh([axis.extent if axis else 1 for axis in along], load.type)
    copy = Stage(tuple(filter(None, along)), (Store(dense, index, load),))
    copier = Node(Body((copy,)), [dense], node.metadata)
    copier.link()
    node.update(Body((stage.rewritten(lambda each: dense.load(index) if each is load else each),)))
    return [copier]


def _strided_rows(stage: Stage, target: Target) -> Load | None:
    vector = vector_axis(stage)
    if vector is None or vector not in stage.axes:
        return None
    rows = [load for load, _ in loop_loads(stage) if vector not in load.axes]
    panels = extent([vector]) // machine.panel_lanes(target)
    match rows:
        case [Load(operands=()) as load] if panels >= _MIN_PANELS and not word_axis(load):
            steps = [part.stride(axis) for part in load.indices for axis in part.axes]
            is_box = all(len(part.axes) <= 1 for part in load.indices)
            is_box &= len(steps) == len(load.axes) and None not in steps
            return load if is_box and set(steps) - {1, -1} else None
        case _:
            return None


def _transposed(parts: tuple[T, ...]) -> tuple[T, ...]:
    return (*parts[:-2], parts[-1], parts[-2])


def _far_apart_operand(stage: Stage, target: Target) -> Load | None:
    vector = vector_axis(stage)
    in_lanes = [(load, node) for load, node in loop_loads(stage) if vector in load.axes]
    if vector is None or len(in_lanes) != 1:
        return None
    load, total = in_lanes[0]
    tensor = as_tensor(load.tensor)
    rows = extent(axis for axis in stage.axes if axis not in load.axes)
    spread = extent(total.over) * typical(tensor.shape[-1]) * tensor.dtype.itemsize
    along_rows = dimension_along(load.subscripts, vector) == len(tensor.shape) - 1 > 0
    open_layout = tensor.constant is None and tensor.layout.block is None
    wanted = rows >= _MIN_ROWS and spread > machine.cache_budget(target) // 2
    possible = along_rows and open_layout and vector.extent == tensor.shape[-1]
    return load if wanted and possible else None
