"""Chooses each stage's vector axis, and the layouts that make its accesses contiguous."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from clmlc._common.rounding import ceil_div
from clmlc._common.storage import TEXEL_LANES, Block
from clmlc.dialects.compute.body import Body, Stage
from clmlc.dialects.compute.formula import Expr, Load, Where, arithmetic_cost, walk
from clmlc.dialects.compute.index import Axis, Index, open_conditions
from clmlc.dialects.device import block_of, with_placement
from clmlc.dialects.sizes import (
    Size,
    most,
    typical,
)
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, Node, as_tensor
from clmlc.passes.compute.patterns import (
    dimension_along,
    extent,
    map_axes,
    vector_axis,
    vector_dimension_wanted,
)
from clmlc.passes.compute.repeats import Repeats
from clmlc.target import Target

_OFF_HINT_PENALTY = 1.5
"""The axis that an op's lowering names also gives the best register tiles."""
_MUCH_LARGER = 4
_ALIASING_BYTES = 1024
"""Rows a multiple of this apart compete for the same few sets of a cache."""


@dataclass(frozen=True)
class AssignLayouts(DataflowPass):
    """Picks the axis that fills each stage's vectors, and blocks its result along that axis.

    Layouts flow forwards, so a network enters a blocked layout once and stays in it.
    """

    name = "compute-assign-layouts"

    def transform(self, flow: Dataflow) -> None:
        repeats = Repeats()
        for node in flow.nodes:
            if node.is_free:
                repeats.once(_assign, near=list(node.results[0].users))(node, flow.target)


def _assign(node: Node, target: Target) -> None:
    stage, result = node.body.stages[0], node.results[0]
    is_open = not result.pinned and block_of(result.type) is None
    if is_open and (wanted := _dimension_wanted(result)) is not None:
        result.type = with_placement(result.type, block=block_for(result, wanted, target))
        is_open = False
    axis, lanes = _choose(stage, result, is_open, target)
    schedule = replace(stage.schedule, vector=axis.name if axis else "", lanes=lanes)
    if is_open and axis is not None:
        dimension = _Lanes(axis, lanes).dimension(stage.stores[0].index)
        if dimension is not None:
            result.type = with_placement(result.type, block=block_for(result, dimension, target))
    node.body = Body((replace(stage, schedule=schedule),))


def _dimension_wanted(tensor: FlowTensor) -> int | None:
    """A map that makes a far larger output had better find its rows as it writes them."""
    if (wanted := vector_dimension_wanted(tensor)) is not None or len(tensor.users) != 1:
        return wanted
    (user,) = tensor.users
    axes, result = map_axes(user), user.results[0]
    is_larger = typical(result.size) >= _MUCH_LARGER * typical(tensor.size)
    if not (axes and axes[-1] and is_larger and result.pinned and result.layout.block is None):
        return None
    loads = (load for load in user.body.stages[0].loads if load.tensor is tensor)
    first, *others = {dimension_along(load.subscripts, axes[-1]) for load in loads}
    return None if others else first


def block_for(tensor: FlowTensor, dimension: int, target: Target) -> Block | None:
    """The layout in which vectors along `dimension` are contiguous and aligned."""
    lanes, size = target.vector_lanes, tensor.shape[dimension]
    while lanes >= 2 * most(size):
        lanes //= 2
    if type(size) is Size or any(most(later) > 1 for later in tensor.shape[dimension + 1 :]):
        return Block(dimension, lanes)
    pitch = ceil_div(size, lanes) * lanes
    has_rows = most(tensor.size) > size
    if target.kind == "cpu" and has_rows and pitch * tensor.dtype.itemsize % _ALIASING_BYTES == 0:
        pitch += lanes
    return None if pitch == size else Block(dimension, pitch)


class _Lanes:
    """Tells how accesses behave when `axis` is cut into vectors."""

    def __init__(self, axis: Axis, count: int) -> None:
        self.count = count
        self._lane = Axis("lane", count)
        vectors = Axis("vector", ceil_div(axis.extent, count))
        self._values = {axis: Index.of(vectors) * count + self._lane}

    def dimension(self, index: Sequence[Index]) -> int | None:
        return dimension_along((part.substitute(self._values) for part in index), self._lane)

    def varies(self, conditions: Sequence[Index]) -> bool:
        undecided = open_conditions(part.substitute(self._values) for part in conditions) or ()
        return any(self._lane in part.axes for part in undecided)

    def access_cost(self, tensor: FlowTensor, subscripts: Sequence[Index | Expr]) -> float:
        """1 for a contiguous or broadcast access; more for one that goes lane by lane."""
        layout = tensor.layout
        if tensor.constant is not None and not layout.is_texture:
            return 1  # It will be packed to suit.
        if any(isinstance(part, Expr) and part.axes & self._values.keys() for part in subscripts):
            return 2 * self.count
        index = [
            p.substitute(self._values) if isinstance(p, Index) else Index.of(0) for p in subscripts
        ]
        return 1 if layout.address(index).stride(self._lane) in (0, 1) else self.count


def _choose(
    stage: Stage, result: FlowTensor, is_open: bool, target: Target
) -> tuple[Axis | None, int]:
    layout = result.layout
    if layout.block is not None and layout.is_texture:
        axis = stage.stores[0].index[layout.block.axis].as_axis
        return (axis, TEXEL_LANES) if axis else (None, 1)
    hint = vector_axis(stage)
    reduced = stage.reductions[0].over if len(stage.reductions) == 1 else ()
    best: tuple[Axis | None, int] = (None, 1)
    least = ideal = _cost(stage, result, is_open, None)
    for axis in sorted(reversed((*stage.axes, *reduced)), key=lambda axis: axis != hint):
        for count in _lane_counts(axis, target):
            cost = _cost(stage, result, is_open, (axis, count))
            cost *= _OFF_HINT_PENALTY if hint and axis != hint else 1
            if cost < least:
                best, least = (axis, count), cost
            if cost <= ideal / count * 1.001:
                break
        if least <= ideal / target.vector_lanes * 1.001:
            break
    return best


def _lane_counts(axis: Axis, target: Target) -> Iterator[int]:
    count = target.vector_lanes
    while count >= 4:
        if count < 2 * typical(axis.extent):
            yield count
        count //= 2


def _cost(
    stage: Stage, result: FlowTensor, is_open: bool, choice: tuple[Axis, int] | None
) -> float:
    """Instructions for the whole stage."""
    axis, count = choice or (Axis("", 1), 1)
    lanes = _Lanes(axis, count)
    vectors = ceil_div(extent([axis]), count) / extent([axis])

    def instructions(nodes: Sequence[Expr]) -> float:
        # The loads of one tensor nearly always share a pattern, so one stands for all.
        found = [node for node in nodes if isinstance(node, Load)]
        uses = Counter(load.tensor for load in found)
        samples = {load.tensor: load for load in found}.values()
        accesses = sum(
            uses[load.tensor] * lanes.access_cost(as_tensor(load.tensor), load.subscripts)
            for load in samples
        )
        masks = sum(
            2 for node in nodes if isinstance(node, Where) and lanes.varies(node.conditions)
        )
        return arithmetic_cost(nodes) + accesses + masks

    index = stage.stores[0].index
    store = (
        1 if is_open and lanes.dimension(index) is not None else lanes.access_cost(result, index)
    )
    outer = instructions(stage.outer_nodes) + store * len(stage.stores)
    inner = sum(extent(r.over) * (instructions(list(walk([r.body]))) + 1) for r in stage.reductions)
    if axis in stage.axes or choice is None:
        return extent(stage.axes) * vectors * (outer + inner)
    return extent(stage.axes) * (outer + 2 * count.bit_length() + vectors * inner)
