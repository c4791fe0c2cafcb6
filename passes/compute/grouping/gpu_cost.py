"""What a group costs on a GPU, where one work-group does a chunk with scratch in local memory."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.formula import arithmetic_cost, walk
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.passes.compute import gpu_machine
from clmlc.passes.compute.dataflow import as_tensor
from clmlc.passes.compute.gpu_machine import Work
from clmlc.passes.compute.grouping.chunks import Cut, Member, Part, volume
from clmlc.passes.compute.patterns import extent, loop_loads, row_axes
from clmlc.target import Target

_CHUNK_SIZES = (1, 2, 4, 8, 16, 64, 256)
_SCRATCH_SHARE = 0.7
"""Of local memory. Teams need the rest."""
_ITEMS = 256
_FILLS = (1, 2, 4)
_TILE_ROWS = 4
_TERMS_AT_ONCE = 4


class _Summary(NamedTuple):
    """A member, for one vector of its result."""

    outer: int
    """Instructions for each lane, outside reductions."""
    accesses: int
    term: int
    operands: int
    depth: int
    rows: Sequence[Axis]
    can_join: bool


class GpuCosts:
    """Times are in cycles, for schedules that are as good as the chunk allows."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._items = min(target.max_work_group, _ITEMS)
        self._summary = cache(self._summarise)
        self._alone = cache(self._cycles_alone)

    def chunkings(self, last: Member) -> Iterator[tuple[Cut, ...]]:
        """One axis is cut, under axes that are taken singly. A channel axis may stay whole."""
        yield ()
        if not self._summary(last).can_join:
            return
        found: dict[tuple[Cut, ...], None] = {}
        for whole in (None, *last.stage.axes[:-1][:2]):
            leading: tuple[Cut, ...] = ()
            for axis in last.stage.axes:
                unit = last.stage.schedule.lanes if axis == last.vector else 1
                units = ceil_div(axis.extent, unit)
                cuts = [Cut.of(axis, units * unit, n * unit) for n in _CHUNK_SIZES if n < units]
                if cuts and axis != whole:
                    found.update(dict.fromkeys((*leading, cut) for cut in cuts))
                    leading = (*leading, cuts[0])
        yield from found

    def costs(self, parts: Iterator[Part], cuts: Sequence[Cut]) -> Iterator[float]:
        """The cost of the group as each earlier member joins it."""
        chunks = prod(cut.count for cut in cuts)
        groups = ceil_div(chunks, self._target.compute_units)
        # Of two ways that leave units idle, the one that repeats less work is to be preferred.
        crowding = 1 + 0.1 * min(chunks / self._target.compute_units, 1)
        launch = self._target.rates.gpu_launch_cycles
        cycles, scratch = launch, 0
        for position, part in enumerate(parts):
            if position:
                scratch += _scratch_bytes(part, self._target)
            else:
                yield launch + self._alone(part.member)
            too_large = scratch > _SCRATCH_SHARE * self._target.local_memory_bytes
            if too_large or not self._summary(part.member).can_join:
                return
            cycles += self._cycles_in_group(part, groups, scratch) * crowding
            if position:
                yield cycles

    def _summarise(self, member: Member) -> _Summary:
        stage = member.stage
        operands = [load for load, _ in loop_loads(stage)]
        depth = sum(extent(node.over) for node in stage.reductions)
        if member.vector not in stage.axes:
            depth = ceil_div(depth, stage.schedule.lanes)
        # Every chunk would read all the weights, which larger tiles in a launch of its own avoid.
        has_weights = any(as_tensor(load.tensor).constant is not None for load in operands)
        rows = row_axes(stage) if member.is_contraction else ()
        return _Summary(
            outer=arithmetic_cost(stage.outer_nodes),
            accesses=len(stage.loads) - len(operands) + len(stage.stores),
            term=max(arithmetic_cost(walk(node.body for node in stage.reductions)), 1),
            operands=len(operands),
            depth=depth,
            rows=rows,
            can_join=extent(rows) == 1 or (self._target.fast_local_memory and not has_weights),
        )

    def _cycles_alone(self, member: Member) -> float:
        units = self._target.compute_units
        sizes = {axis: axis.extent for axis in member.stage.axes}
        tiles, rows = self._tiles(member, sizes)
        nbytes = sum(prod(shape) * member.itemsizes[x] for x, shape in member.shapes.items())

        def cycles(team: int) -> float:
            groups = ceil_div(tiles * team, self._items * units)
            return self._cycles(member, rows, team, groups, 1, nbytes / (units * groups), 0)

        # A launch of its own can fill each unit several times over, and so hide its waits.
        spares = (units * self._items * fills // tiles for fills in _FILLS)
        return min(map(cycles, {self._team(member, spare) for spare in spares}))

    def _cycles_in_group(self, part: Part, groups: int, scratch: int) -> float:
        member = part.member
        sizes = {a: part.spans[a].size if a in part.spans else a.extent for a in member.stage.axes}
        tiles, rows = self._tiles(member, sizes)
        team = self._team(member, self._items // tiles)
        turns = ceil_div(tiles * team, self._items)
        read = sum(
            volume(box, member.shapes[x]) * member.itemsizes[x] for x, box in part.reads.items()
        )
        return self._cycles(member, rows, team, groups, turns, read / turns, scratch, tiles * team)

    def _tiles(self, member: Member, sizes: dict[Axis, int]) -> tuple[int, int]:
        """How many register tiles there are, and the rows of one."""
        if member.vector is not None and member.vector in sizes:
            sizes[member.vector] = ceil_div(sizes[member.vector], member.stage.schedule.lanes)
        rows = min(prod(sizes[axis] for axis in self._summary(member).rows), _TILE_ROWS)
        return ceil_div(prod(sizes.values()), rows), rows

    def _team(self, member: Member, spare: int) -> int:
        useful = self._summary(member).depth // (_TERMS_AT_ONCE if member.is_contraction else 1)
        return 1 << max(min(spare, useful, self._items).bit_length() - 1, 0)

    def _cycles(
        self,
        member: Member,
        rows: int,
        team: int,
        groups: int,
        turns: int,
        far_bytes: float,
        scratch: int,
        busy_items: int | None = None,
    ) -> float:
        summary, target = self._summary(member), self._target
        terms = ceil_div(summary.depth, team)
        accesses = rows * summary.accesses + terms * summary.operands
        team_rounds = gpu_machine.team_rounds(team)
        work = Work(
            groups=groups,
            items=min(max(busy_items or self._items, target.wave_size), self._items),
            rounds=max(groups / gpu_machine.resident_groups(self._items, 48, scratch, target), 1),
            turns=turns,
            arithmetic=rows * member.stage.schedule.lanes * (summary.outer + terms * summary.term),
            accesses=accesses,
            lines=accesses * target.wave_size * 16 / target.rates.line_bytes,
            local_accesses=rows * team_rounds * 4,
            waits=1 + terms / _TERMS_AT_ONCE,
            barriers=1 + team_rounds,
            far_bytes=far_bytes,
        )
        return gpu_machine.cycles(work, target)


def _scratch_bytes(part: Part, target: Target) -> int:
    """At most, whichever dimension is padded to whole vectors, and with its array's alignment."""
    tensor, lanes = part.member.result, target.vector_lanes
    shape = [span.size if span else n for span, n in zip(part.box, tensor.shape, strict=True)]
    padded = (prod(shape) // n * ceil_div(n, lanes) * lanes for n in shape if n > 1)
    return (max(padded, default=1) + 16) * arithmetic_dtype(tensor.dtype).itemsize
