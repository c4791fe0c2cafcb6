"""Cache blocking along the reduction of a deep matrix product or convolution."""

from dataclasses import dataclass

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.body import Body, Stage, Store
from clmlc.dialects.compute.formula import Reduce
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.compute.schedule import Schedule
from clmlc.passes.compute import machine
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, Node
from clmlc.passes.compute.patterns import extent, loop_loads, new_axis, vector_axis
from clmlc.passes.compute.repeats import rewrite_sums
from clmlc.target import Target

_MIN_ROWS = 16
"""With fewer, a panel is hardly reused, so there is no point in keeping it."""
_MAX_PARTS_SIZE = 1 << 28
"""In elements. Grouping may leave the parts whole, and speed is not worth more memory than this."""


@dataclass(frozen=True)
class SplitSums(DataflowPass):
    """On a CPU, sums in parts where one panel of weights would not stay in the cache.

    The parts are a tensor like any other, which grouping then keeps in scratch memory.
    """

    name = "compute-split-sums"

    def transform(self, flow: Dataflow) -> None:
        if flow.target.kind == "cpu":
            rewrite_sums(flow, _split_if_deep)


def _split_if_deep(node: Node, target: Target) -> list[Node]:
    stage = node.free_stage
    count = _part_count(stage, target) if stage else 1
    return [_split(node, stage, count)] if stage and count > 1 else []


def _part_count(stage: Stage, target: Target) -> int:
    vector = vector_axis(stage)
    if vector is None or vector not in stage.axes or len(stage.reductions) != 1:
        return 1
    panels = [load for load, _ in loop_loads(stage) if vector in load.axes]
    rows = extent(axis for axis in stage.axes if all(axis not in load.axes for load in panels))
    over = stage.reductions[0].over
    most = _MAX_PARTS_SIZE // extent(stage.axes)
    needed = min(ceil_div(extent(over), machine.deepest_panel(target)), most // 2)
    if rows < _MIN_ROWS or len(panels) != 1 or needed <= 1:
        return 1
    # Parts are equal, and start on a block of the input's layout.
    counts = range(needed, 2 * needed + 1)
    return next((n for n in counts if over[0].extent % (n * target.vector_lanes) == 0), 1)


def _split(node: Node, stage: Stage, count: int) -> Node:
    """Makes `node` add the parts up, and returns the kernel that computes them."""
    (total,) = stage.reductions
    outer, *inner = total.over
    part, piece = new_axis("part", count, stage), Axis(outer.name, outer.extent // count)
    term = formula.substitute(total.body, {outer: Index.of(part) * piece.extent + piece})
    axes = (part, *stage.axes)
    index = tuple(map(Index.of, axes))
    parts = FlowTensor.fresh([axis.extent for axis in axes], total.dtype)
    store = Store(parts, index, formula.reduce(total.kind, [piece, *inner], term))
    first = Stage((*stage.axes, part), (store,), Schedule(stage.schedule.vector))
    producer = Node(Body((first,)), [parts], node.metadata)
    producer.link()
    joined = formula.reduce(total.kind, [part], parts.load(index))
    node.update(Body((stage.rewritten(lambda x: joined if isinstance(x, Reduce) else x),)))
    return producer
