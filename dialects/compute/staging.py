"""What a schedule keeps in local memory. The generator and the schedulers must agree on it."""

from dataclasses import dataclass
from math import prod

from clmlc._common.rounding import aligned, ceil_div
from clmlc._common.waves import MATRIX_SCRATCH
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Expr, Reduce, Word
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.schedule import Schedule
from clmlc.target import KIB, Target

RESERVED_LOCAL_BYTES = KIB
"""Drivers take some local memory for themselves, and align each array."""
_LARGEST_SHARING_TEAM = 32
"""A member reads one value from each of the others."""


@dataclass(frozen=True)
class Panel:
    """The values that a work-group needs of one operand, for `staged` steps of a reduction.

    The operand is a whole expression, so padding and dequantising happen once, on the way in.
    """

    operand: Expr
    block: tuple[tuple[Axis, int], ...]
    """The points, or vectors, that the work-group covers along each axis that the operand has."""
    lanes: int
    along_strip: bool
    """Whether the lanes of an entry hold a strip. Otherwise they follow the vector axis."""
    rows_per_step: int

    @property
    def width(self) -> int:
        return prod(size for _, size in self.block)

    @property
    def pitch(self) -> int:
        """Entries from one row to the next. It is odd, to spread a column over all banks."""
        return self.width | 1

    def size(self, steps: int) -> int:
        """In elements, rounded up so that any vector after it is aligned."""
        return aligned(steps * self.rows_per_step * self.pitch * self.lanes, 16)


def steps_of(node: Reduce, schedule: Schedule) -> dict[Axis, int]:
    """The digits of a step's number. Strips come last, so that a chunk can lie within one tap of a
    convolution's window, and test for padding once."""
    return {
        axis: ceil_div(axis.extent, schedule.width if axis.name == schedule.strip else 1)
        for axis in sorted(node.over, key=lambda axis: axis.name == schedule.strip)
    }


def panels(node: Reduce, schedule: Schedule) -> list[Panel]:
    """One for each largest part of the term that several work-items would otherwise compute."""
    shared = {split.axis for split in schedule.splits if split.items > 1}
    found: list[Panel] = []
    for operand in _shared_operands(node, shared):
        axes = {axis.name: axis for axis in operand.axes}
        block = tuple(
            (axes[split.axis], split.items * split.tile)
            for split in schedule.splits
            if split.axis in axes
        )
        width = schedule.width if schedule.strip in axes else 1
        if schedule.vector in axes:
            found.append(Panel(operand, block, schedule.lanes, False, width))
        else:
            found.append(Panel(operand, block, width, width > 1, 1))
    return found


def _shared_operands(node: Reduce, shared: set[str]) -> list[Expr]:
    found: list[Expr] = []
    seen, waiting = {node.body}, [node.body]
    for part in waiting:
        if part.dtype != node.dtype or shared <= {axis.name for axis in part.axes}:
            operands = () if isinstance(part, Word) else part.operands
            waiting += [each for each in dict.fromkeys(operands) if each not in seen]
            seen.update(operands)
        elif not part.axes.isdisjoint(node.over):
            found.append(part)
    return found


def team_scalars(target: Target) -> int:
    """The most partial results that a work-item puts in local memory at once.

    Where that memory is scarce, more would leave room for fewer waves than registers do.
    """
    rates = target.rates
    room = rates.local_memories * target.local_memory_bytes
    return max(room * rates.max_registers // (4 * rates.register_file) // 16, 1) * 16


def shared_batches(stage: Stage, schedule: Schedule, target: Target) -> list[range]:
    """If each member of a team finishes some points of its tile, their numbers, a batch at a time.

    Otherwise the first member finishes them all.
    """
    points = prod(split.tile for split in schedule.splits)
    tiled = {split.axis for split in schedule.splits if split.tile > 1} | {schedule.vector}
    is_plain = [tiled <= {axis.name for axis in node.axes} for node in stage.reductions] == [True]
    if not is_plain or points == 1 or not 1 < schedule.team <= _LARGEST_SHARING_TEAM:
        return []
    count = team_scalars(target) // schedule.lanes
    return [range(start, min(start + count, points)) for start in range(0, points, count)]


def local_bytes(stage: Stage, schedule: Schedule, target: Target) -> int:
    """Panels, a team's partial results and what waves exchange take turns in one array for each
    dtype."""
    in_lanes = any(axis.name == schedule.vector for axis in stage.axes)
    tile = prod(split.tile for split in schedule.splits) * (schedule.lanes if in_lanes else 1)
    partials = schedule.items * min(tile, team_scalars(target)) if schedule.team > 1 else 0
    partials = max(partials, schedule.items * MATRIX_SCRATCH if schedule.matrix else 0)
    arrays: dict[object, int] = {}
    for node in stage.reductions:
        staged = panels(node, schedule) if schedule.staged else []
        count = max(partials, sum(panel.size(schedule.staged) for panel in staged))
        arrays[node.dtype] = max(arrays.get(node.dtype, 0), count * node.dtype.itemsize)
    return sum(arrays.values())
