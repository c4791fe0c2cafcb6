"""Local-memory tiles: a work-group fetches each operand of a reduction once, and shares it.

The reduction's loops are flattened into steps, and taken in chunks. For each chunk the work-items
divide the entries of every panel among them, wait for each other, and then accumulate.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from math import prod

from xdsl.ir import SSAValue

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.formula import Reduce, loads
from clmlc.dialects.compute.index import Axis, Index, flatten, open_conditions, unflatten
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.compute.staging import Panel, panels, steps_of
from clmlc.dialects.compute.typical import typical_axis, typical_index
from clmlc.dialects.sizes import most
from clmlc.lowering.kernels.indices import LANE, Values
from clmlc.lowering.kernels.long_sums import Part, sum_in_parts
from clmlc.lowering.kernels.tile import Tile
from clmlc.lowering.kernels.values import Evaluator, Point, Site, site_key

_UNROLLED_TERMS = 256


class StagedReduction:
    """Accumulates `node` at `points`, which are the tile's distinct ones."""

    def __init__(
        self,
        evaluator: Evaluator,
        node: Reduce,
        schedule: Schedule,
        tile: Tile,
        points: Sequence[Point],
    ) -> None:
        self._evaluator, self._indices = evaluator, evaluator.indices
        self._node, self._schedule, self._tile, self._points = node, schedule, tile, points
        self._digits = steps_of(node, schedule)
        self._steps = prod(self._digits.values())
        self._chunks = ceil_div(self._steps, schedule.staged)
        staged = panels(node, schedule)
        *starts, size = accumulate((panel.size(schedule.staged) for panel in staged), initial=0)
        self._starts = dict(zip(staged, starts, strict=True))
        self._array = tile.local_memory.borrow(node.dtype, max(size, 1))
        self._shares = [(panel, *share) for panel in staged for share in self._share(panel)]

    def emit(self, totals: Values) -> Values:
        schedule = self._schedule
        terms = ceil_div(schedule.staged, schedule.team) * schedule.width
        return sum_in_parts(self._indices, self._node, totals, self._run, self._chunks, [terms])

    def _run(self, part: Part, totals: Values) -> Values:
        """With `prefetch`, the next chunk travels to registers while this one is in use."""
        builder, count = self._indices.builder, len(totals)
        ahead = self._schedule.prefetch and most(part.extent) > 1

        def chunk(counter: Index, carried: Values) -> Values:
            number = counter + part.offset
            self._publish(carried[count:] if ahead else self._fetch(number))
            builder.barrier()
            following = self._fetch((number + 1).clamp(0, self._chunks - 1)) if ahead else ()
            sums = self._consume(number, carried[:count])
            builder.barrier()
            return [*sums, *following]

        initial = [*totals, *(self._fetch(Index.of(part.offset) + part.start) if ahead else ())]
        sums = self._indices.loop(part.extent, initial, chunk, part.start, part.stop, unroll=1)
        return sums[:count]

    def _share(self, panel: Panel) -> list[tuple[Index, Index, Index]]:
        """The row and column of each entry that this work-item copies, if the third is >= 0."""
        rows, items = self._schedule.staged * panel.rows_per_step, self._tile.item.high + 1
        count = rows * panel.width
        share: list[tuple[Index, Index, Index]] = []
        for first in range(0, count, items):
            number = self._tile.item + first
            entry = number.clamp(0, count - 1)
            if self._is_contiguous_along_steps(panel):
                column, row = unflatten(entry, [panel.width, rows])
            else:
                row, column = unflatten(entry, [rows, panel.width])
            share.append((row, column, count - 1 - number))
        return share

    def _is_contiguous_along_steps(self, panel: Panel) -> bool:
        """Neighbouring work-items should copy neighbouring memory."""
        load = next(iter(loads([panel.operand])), None)
        if load is None or load.operands or not panel.block:
            return False
        address = typical_index(self._evaluator.memories[load.tensor].layout.address(load.indices))
        origin = dict.fromkeys(address.axes, 0)

        def distance(axis: Axis) -> int:
            moved = {**origin, typical_axis(axis): self._unit(axis)}
            return abs(int(address.evaluate(moved) - address.evaluate(origin)))

        return 0 < distance([*self._digits][-1]) < distance(panel.block[-1][0])

    def _unit(self, axis: Axis) -> int:
        schedule = self._schedule
        return {schedule.strip: schedule.width, schedule.vector: schedule.lanes}.get(axis.name, 1)

    def _at_step(self, step: Index, within_strip: Index | int) -> dict[Axis, Index]:
        digits = zip(self._digits, unflatten(step, [*self._digits.values()]), strict=True)
        return {
            axis: digit * self._unit(axis) + within_strip
            if axis.name == self._schedule.strip
            else digit
            for axis, digit in digits
        }

    def _fetch(self, chunk: Index) -> Values:
        values: list[SSAValue] = []
        for panel, row, column, _ in self._shares:
            lane = Index.of(Axis(LANE, panel.lanes))
            step = chunk * self._schedule.staged + row // panel.rows_per_step
            within_strip = lane if panel.along_strip else row % panel.rows_per_step
            point = {
                **self._tile.points[0],
                **self._at_step(step.clamp(0, self._steps - 1), within_strip),
            }
            offsets = unflatten(column, [size for _, size in panel.block])
            for (axis, _), offset in zip(panel.block, offsets, strict=True):
                unit = self._unit(axis)
                place = (self._tile.corner[axis] + offset).clamp(0, (axis.extent - 1) // unit)
                point[axis] = place * unit + (lane if axis.name == self._schedule.vector else 0)
            value = self._evaluator.value(panel.operand, point)
            values.append(self._indices.builder.broadcast(value, panel.lanes))
        return values

    def _address(self, panel: Panel, row: Index, column: Index) -> tuple[SSAValue | None, int]:
        entry = row * panel.pitch + column
        return self._indices.address(entry * panel.lanes + self._starts[panel])

    def _publish(self, values: Values) -> None:
        store = self._indices.builder.store
        for (panel, row, column, exists), value in zip(self._shares, values, strict=True):
            address = self._address(panel, row, column)
            write = partial(store, self._array, *address, value, aligned=True)
            self._indices.branch(open_conditions([exists]), write)

    def _consume(self, chunk: Index, totals: Values) -> Values:
        """The members of a team take the chunk's steps in turn."""
        depth, team, member = self._schedule.staged, self._schedule.team, self._tile.member
        left = self._steps - chunk * depth

        def step(row: Index, carried: Values) -> Values:
            return self._accumulate(chunk * depth + row, row, carried)

        def whole() -> Values:
            turns, most = depth // team, _UNROLLED_TERMS // (len(totals) * self._schedule.width)
            unroll = max(n for n in range(1, max(most, 1) + 1) if turns % n == 0)
            return self._indices.loop(
                turns, totals, lambda turn, sums: step(turn * team + member, sums), unroll=unroll
            )

        def partial_chunk() -> Values:
            # Unrolling a loop of unknown length leaves an intrinsic that Oclgrind cannot run.
            return self._indices.loop(depth, totals, step, member, left.clamp(0, depth), team, 1)

        is_whole = None if depth % team else open_conditions([left - depth])
        return self._indices.branch(is_whole, whole, partial_chunk)

    def _accumulate(self, step: Index, row: Index, totals: Values) -> Values:
        builder, totals = self._indices.builder, list(totals)
        entries: dict[Hashable, SSAValue] = {}
        has_strip = any(axis.name == self._schedule.strip for axis in self._node.over)
        for within_strip in range(self._schedule.width if has_strip else 1):
            at = self._at_step(step, within_strip)
            for panel in self._starts:
                self._read(panel, at, row, within_strip, entries)
            for slot, point in enumerate(self._points):
                term = self._evaluator.value(self._node.body, {**point, **at})
                totals[slot] = builder.apply(self._node.kind, term, totals[slot])
        return totals

    def _read(
        self,
        panel: Panel,
        at: Mapping[Axis, Index],
        step_row: Index,
        within_strip: int,
        entries: dict[Hashable, SSAValue],
    ) -> None:
        """Tells the evaluator the operand's value at each point of the tile."""
        builder, sizes = self._indices.builder, [size for _, size in panel.block]
        row = step_row * panel.rows_per_step + within_strip % panel.rows_per_step
        sites: dict[Hashable, tuple[Site, SSAValue]] = {}
        for point, offsets in zip(self._tile.points, self._tile.offsets, strict=True):
            column = flatten([offsets[axis] for axis, _ in panel.block], sizes)
            if (key := (panel, row, column)) not in entries:
                address = self._address(panel, row, column)
                entries[key] = builder.load(self._array, *address, panel.lanes, aligned=True)
            value = (
                builder.extract(entries[key], within_strip) if panel.along_strip else entries[key]
            )
            site = (panel.operand, {**point, **at})
            sites.setdefault(site_key(*site), (site, value))
        self._evaluator.remember(*zip(*sites.values(), strict=True))
