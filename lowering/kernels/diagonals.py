"""Bounds for work that a condition masks in most of a loop, as a causal mask does."""

from collections.abc import Mapping
from dataclasses import dataclass

from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Const, Where
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.sizes import larger, typical
from clmlc.lowering.kernels.indices import at_lane, lane_axis
from clmlc.lowering.kernels.tile import Tile

_SHORTEST_AXIS = 16
"""Along less, as over a window's taps, there is too little to skip."""


@dataclass(frozen=True)
class Block:
    """The points that a work-group stores in one turn. All its items see the same bounds."""

    ends: Mapping[Axis, tuple[Index, Index]]
    grid: Mapping[Axis, Index]

    @staticmethod
    def of(stage: Stage, tile: Tile) -> "Block":
        schedule = stage.schedule
        ends: dict[Axis, tuple[Index, Index]] = {}
        for axis in stage.axes:
            first = tile.corner[axis] * (schedule.lanes if axis.name == schedule.vector else 1)
            points = schedule.span(axis.name) * schedule.split(axis.name).items
            ends[axis] = first, first + (points - 1)
        return Block(ends, {axis: at for axis, at in tile.points[0].items() if axis not in ends})

    def extremes(self, condition: Index, at: Mapping[Axis, Index]) -> tuple[Index, Index] | None:
        """The least and the greatest that a condition between two long axes is, in any lane."""
        strides = {axis: condition.stride(axis) for axis in (*self.ends, *at)}
        long = [a for a in condition.axes if typical(a.extent) >= _SHORTEST_AXIS or a in self.grid]
        if len(long) < 2 or any(type(stride) is not int for stride in strides.values()):
            return None

        def extreme(is_greatest: bool) -> Index:
            ends = {a: x[((strides[a] or 0) > 0) == is_greatest] for a, x in self.ends.items()}
            value = condition.substitute({**self.grid, **ends, **at})
            if lane := lane_axis(value):
                is_last = ((value.stride(lane) or 0) > 0) == is_greatest
                return at_lane(value, lane.extent - 1 if is_last else 0)
            return value

        return extreme(False), extreme(True)

    def unmasked_if(self, stage: Stage) -> list[Index]:
        """Unless these hold, the stage stores only its constant in this block."""
        values = {store.value for store in stage.stores}
        mask = values.pop()
        if values or not isinstance(mask, Where) or not isinstance(mask.otherwise, Const):
            return []
        found = (self.extremes(condition, {}) for condition in mask.conditions)
        return [extremes[1] for extremes in found if extremes]


def steps_while(condition: Index, step: int, start: Index, stop: Index) -> Index:
    """The first counter, from `start` to `stop`, at which `condition - step * counter` fails."""
    beyond = _positive(condition // step + 1 - start) + start - stop
    return beyond + stop - _positive(beyond)


def _positive(index: Index) -> Index:
    return index.clamp(0, larger(index.high, 0))
