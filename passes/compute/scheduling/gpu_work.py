"""Counts what a GPU has to do for a stage under a schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from clmlc._common.rounding import aligned, ceil_div
from clmlc._common.storage import TEXEL_LANES
from clmlc._common.waves import COLUMN_ITEMS, ROW_ITEMS
from clmlc.dialects.compute.formula import Load, Where, arithmetic_cost, sums_in_halves, walk
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.matrix import LANES, PAIR_BYTES
from clmlc.dialects.compute.schedule import HALF_RUN, LONGEST_RUN, Schedule, team_place
from clmlc.dialects.compute.staging import (
    local_bytes,
    panels,
    shared_batches,
    steps_of,
    team_scalars,
)
from clmlc.passes.compute import gpu_machine
from clmlc.passes.compute.gpu_machine import Work
from clmlc.passes.compute.scheduling.problem import Problem

_GROUPS_ASSUMED_PER_UNIT = 2
"""A grouped stage is scheduled without knowing how many work-groups run it."""


@dataclass(frozen=True)
class _Access:
    """A load or a store. Strides are in bytes for each point, or vector, of an axis."""

    strides: dict[str, int]
    nbytes: int
    in_lanes: bool
    registers: float
    """A texel arrives as floats, however it is stored."""
    effort: float
    """Its instructions, as a share of those for a buffer."""
    guarded: bool = False
    windows: tuple[tuple[str, int, int], ...] = ()
    """Parallel axes along which a window slides, each with its step and its length."""


@dataclass
class _Counts:
    """For one tile of one work-item."""

    arithmetic: float = 0
    matrices: float = 0
    accesses: float = 0
    guards: float = 0
    bounds: float = 0
    lines: float = 0
    local_accesses: float = 0
    fetches: float = 0
    waits: float = 0
    overlapped_waits: float = 0
    barriers: float = 0
    registers: float = 0
    steps: float = 0
    far_bytes: float = 0
    """For the whole work-group."""


class WorkCounter:
    """Summarises a stage once, so that each of many schedules is quick to count."""

    def __init__(self, problem: Problem) -> None:
        self._problem, stage = problem, problem.stage
        self._units = {axis.name: problem.units(axis) for axis in (*stage.axes, *problem.reduced)}
        self._terms = prod(self._units[axis.name] for axis in problem.reduced)
        guards = [node.then for node in stage.nodes if isinstance(node, Where)]
        guarded = {node for node in walk(guards) if isinstance(node, Load)}
        self._inner = {x: self._summarise(x, x in guarded) for x in problem.operands}
        outer = [node for node in stage.outer_nodes if isinstance(node, Load)]
        outer += [Load(store.tensor, store.index, store.value.dtype) for store in stage.stores]
        self._outer = [self._summarise(x, x in guarded) for x in outer]
        self._outer_cost = arithmetic_cost(stage.outer_nodes)
        self._in_halves = any(map(sums_in_halves, stage.reductions))
        self._strip_loads: dict[str, list[tuple[_Access, int]]] = {}

    def _summarise(self, load: Load, guarded: bool) -> _Access:
        problem = self._problem
        itemsize, address = problem.layouts[load.tensor].dtype.itemsize, problem.address(load)
        origin = dict.fromkeys(address.axes, 0)
        in_lanes = problem.vector in load.axes
        nbytes = itemsize * (problem.lanes if in_lanes else 1)

        def stride(axis: Axis) -> int:
            if axis == problem.vector and load.tensor in problem.constants:
                return nbytes  # It will be packed so.
            if axis not in address.axes:
                return problem.target.rates.line_bytes
            moved = {**origin, axis: problem.lanes if axis == problem.vector else 1}
            return itemsize * abs(int(address.evaluate(moved) - address.evaluate(origin)))

        windows = [
            (axis.name, step, tap.extent)
            for part in load.indices
            for tap in part.axes.intersection(problem.reduced)
            for axis in part.axes.intersection(problem.stage.axes)
            if part.stride(tap) == 1 and (step := part.stride(axis) or 0) > 0
        ]
        strides = {axis.name: stride(axis) for axis in load.axes if axis.name in self._units}
        is_texture = problem.layouts[load.tensor].is_texture
        registers = nbytes / (itemsize if is_texture else 4)
        # A texture's padding is the sampler's border.
        guarded &= not is_texture
        effort = problem.target.rates.texel_effort if is_texture else 1
        slides = tuple(sorted(windows))
        return _Access(strides, nbytes, in_lanes, registers, effort, guarded, slides)

    def work(self, schedule: Schedule) -> Work:
        problem, target = self._problem, self._problem.target
        points = prod(split.tile for split in schedule.splits)
        counts = _Counts(registers=points * schedule.lanes + target.rates.spare_registers)
        seats = _seats(schedule, problem.vector in problem.stage.axes)
        if schedule.matrix:
            seats = self._count_matrix(schedule, counts)
        elif schedule.staged:
            self._count_staged(schedule, counts)
        elif problem.reduced:
            self._count_direct(schedule, seats, counts)
        finished = self._count_team(schedule, points, counts) if schedule.team > 1 else 1
        counts.arithmetic += finished * points * schedule.lanes * self._outer_cost
        counts.waits += 1
        for access in self._outer:
            copies = prod(s.tile for s in schedule.splits if s.axis in access.strides)
            counts.accesses += min(copies, finished * points) * access.effort
            counts.lines += copies * self._lines(access, access.nbytes, seats) / schedule.team
            counts.far_bytes += self._block(access, schedule) * access.nbytes

        turns = prod(
            ceil_div(self._units[s.axis], s.groups * s.items * s.tile) for s in schedule.splits
        )
        groups = ceil_div(schedule.groups, target.compute_units)
        groups = _GROUPS_ASSUMED_PER_UNIT if problem.grouped else groups
        shared = local_bytes(problem.stage, schedule, target)
        tallies = vars(counts)
        registers, steps = tallies.pop("registers"), tallies.pop("steps")
        resident = gpu_machine.resident_groups(schedule.items, registers, shared, target)
        has_idle_lanes = problem.grouped or schedule.needs_barriers or groups == 1
        return Work(
            groups=groups,
            turns=turns,
            rounds=ceil_div(groups, resident),
            items=aligned(schedule.items, target.wave_size if has_idle_lanes else 1),
            spills=steps * gpu_machine.spilled(schedule.items, registers, target.rates),
            **tallies,
        )

    def _count_team(self, schedule: Schedule, points: int, counts: _Counts) -> float:
        """Gives the share of the tile's points that the busiest member finishes."""
        target = self._problem.target
        if batches := shared_batches(self._problem.stage, schedule, target):
            own = sum(ceil_div(len(batch), schedule.team) for batch in batches)
            counts.barriers += 2 * len(batches)
            counts.local_accesses += points + own * schedule.team
            counts.arithmetic += own * schedule.team * schedule.lanes
            return own / points
        rounds = gpu_machine.team_rounds(schedule.team)
        counts.barriers += (rounds + 1) * ceil_div(points * schedule.lanes, team_scalars(target))
        counts.local_accesses += points * (1 + min(schedule.team, 8) * rounds / 2)
        return 1

    def _count_direct(
        self, schedule: Schedule, seats: Sequence[tuple[str, int, int]], counts: _Counts
    ) -> None:
        """Every work-item loads its own operands, through the cache."""
        loops = [
            ceil_div(self._units[axis.name], schedule.width if axis.name == schedule.strip else 1)
            for axis in self._problem.reduced
        ]
        longest, always_rolled = loops.index(max(loops)), 0
        if schedule.team > 1:
            shared = self._problem.reduced[longest].name
            seats = [(name or shared, count, step) for name, count, step in seats]
            place = team_place(schedule, self._problem.reduced, longest)
            loops.insert(place, ceil_div(loops.pop(longest), schedule.team))
            always_rolled = place + 1
        loops += [schedule.width] if schedule.strip else []
        rolled = max(len(loops) - schedule.unroll, always_rolled)
        terms = prod(loops)
        rates = self._problem.target.rates
        at_once = prod(loops[rolled:]) if schedule.unroll else min(loops[-1], rates.driver_unrolls)
        counts.waits += terms / at_once
        counts.steps += terms / TEXEL_LANES
        points = prod(split.tile for split in schedule.splits)
        sums = points * schedule.lanes
        # Halves go at twice the rate, and each of their runs is converted and added.
        share = 0.5 + 2 / min(terms, HALF_RUN) if self._in_halves else 1
        counts.arithmetic += terms * sums * self._problem.term_cost * min(share, 1)
        counts.registers += sums * (0.5 if self._in_halves else terms > LONGEST_RUN)
        for access in self._inner.values():
            widened = schedule.strip in access.strides and schedule.unroll and not access.in_lanes
            each = TEXEL_LANES if widened else 1
            copies = prod(s.tile for s in schedule.splits if s.axis in access.strides) / each
            overlap = 1.0
            for name, step, length in access.windows:
                split = schedule.split(name)
                if not rolled and not split.interleaved:
                    copies *= _share_of_window(split.tile, step, length)
                overlap *= _share_of_window(split.tile * split.items, step, length)
            counts.accesses += terms * copies * access.effort
            counts.guards += terms * copies * access.guarded
            counts.bounds += terms / at_once * copies * each * access.guarded
            counts.lines += terms * copies * self._lines(access, access.nbytes * each, seats)
            registers = access.nbytes / 4 if self._in_halves else access.registers
            counts.registers += min(at_once * copies * each * registers, rates.loaded_registers)
            counts.far_bytes += (
                self._terms * self._block(access, schedule) * access.nbytes * overlap
            )

    def _count_staged(self, schedule: Schedule, counts: _Counts) -> None:
        (node,) = self._problem.stage.reductions
        digits = list(steps_of(node, schedule).values())
        steps, within_a_tap = prod(digits), digits[-1] % schedule.staged == 0
        chunks = ceil_div(steps, schedule.staged)
        own_steps = steps / schedule.staged * ceil_div(schedule.staged, schedule.team)
        points = prod(split.tile for split in schedule.splits)
        counts.arithmetic += own_steps * schedule.width * points * schedule.lanes
        counts.barriers += 2 * chunks
        counts.steps += own_steps
        counts.waits += 1 if schedule.prefetch else chunks
        counts.overlapped_waits += chunks - 1 if schedule.prefetch else 0
        for panel in panels(node, schedule):
            entries = schedule.staged * panel.rows_per_step * panel.width
            share = ceil_div(entries, schedule.items)
            copies = prod(schedule.split(axis.name).tile for axis, _ in panel.block)
            reads = own_steps * panel.rows_per_step * copies
            accesses = [self._inner[x] for x in walk([panel.operand]) if isinstance(x, Load)]
            counts.arithmetic += (
                chunks * share * panel.lanes * arithmetic_cost(walk([panel.operand]))
            )
            counts.fetches += chunks * share * len(accesses)
            guarded = chunks * share * sum(access.guarded for access in accesses)
            counts.guards += guarded
            same_column = within_a_tap and schedule.items % panel.width == 0
            counts.bounds += guarded / share if same_column else guarded * (2 - within_a_tap)
            counts.local_accesses += (reads + 2 * chunks * share) * max(panel.lanes / 4, 0.5)
            counts.lines += chunks * share * len(accesses) * panel.lanes
            counts.registers += share * (panel.lanes + 4) + copies * panel.lanes
            counts.far_bytes += chunks * entries * panel.lanes * node.dtype.itemsize

    def _count_matrix(self, schedule: Schedule, counts: _Counts) -> list[tuple[str, int, int]]:
        """Gives the seats of a wave."""
        (node,), product = self._problem.stage.reductions, self._problem.matrix_product
        assert product is not None
        strips = prod(steps_of(node, schedule).values())
        turns = ceil_div(strips, COLUMN_ITEMS * schedule.matrix * schedule.team)
        steps, pairs = turns * schedule.matrix, schedule.width // product.pair
        across = schedule.split(schedule.vector)
        down = next(x for x in schedule.splits if x.items > 1 and x is not across)
        counts.waits += turns
        counts.steps += steps
        counts.matrices += steps * pairs * down.tile // 2 * across.tile
        counts.registers += schedule.matrix * pairs * (2 * down.tile + 4 * across.tile)
        seats = [(schedule.strip, COLUMN_ITEMS, schedule.width), (down.axis, ROW_ITEMS, 1)]
        for access, loads_per_step in self._matrix_loads(schedule.strip):
            is_column = access.in_lanes
            copies = steps * (across.tile * pairs if is_column else down.tile) * loads_per_step
            counts.accesses += copies
            counts.guards += copies * access.guarded
            counts.bounds += copies * access.guarded
            lines = 4 if is_column else self._lines(access, PAIR_BYTES * pairs, seats)
            counts.lines += copies * lines
            block = self._block(access, schedule) * (LANES if is_column else 1)
            counts.far_bytes += strips * block * PAIR_BYTES * pairs
        return [(schedule.vector, COLUMN_ITEMS, 1), seats[1]]

    def _matrix_loads(self, strip: str) -> list[tuple[_Access, int]]:
        """Each operand, and how many loads fetch a strip of it."""
        if strip not in self._strip_loads:
            problem, product = self._problem, self._problem.matrix_product
            assert product is not None
            (axis,) = (axis for axis in problem.reduced if axis.name == strip)
            self._strip_loads[strip] = []
            for load, access in self._inner.items():
                is_packed = access.in_lanes and load.tensor in problem.constants
                is_run = is_packed or problem.is_run(load, axis, product.pair)
                count = 1 if is_run and axis.extent % product.pair == 0 else product.pair
                scattered = 1 + (access.in_lanes and not is_packed)
                self._strip_loads[strip].append((access, count * scattered))
        return self._strip_loads[strip]

    def _block(self, access: _Access, schedule: Schedule) -> int:
        """The distinct points of the parallel axes at which a work-group makes the access."""
        return prod(s.items * s.tile for s in schedule.splits if s.axis in access.strides)

    def _lines(self, access: _Access, nbytes: int, seats: Sequence[tuple[str, int, int]]) -> float:
        """The cache lines that one wave touches, and at least the time to hand the values out."""
        wave, line_bytes = self._problem.target.wave_size, self._problem.target.rates.line_bytes
        run, runs, left = nbytes, 1, wave
        for name, count, step in seats:
            taken, stride = min(count, left), access.strides.get(name, 0) * step
            left = ceil_div(left, taken)
            if stride <= max(run, line_bytes):
                run += stride * (taken - 1)
            else:
                runs *= taken
        return max(runs * ceil_div(run, line_bytes), wave * nbytes / line_bytes / 2)


def _share_of_window(points: int, step: int, length: int) -> float:
    """The share of the loads of neighbouring windows that are distinct."""
    return min(((points - 1) * step + length) / (points * length), 1)


def _seats(schedule: Schedule, lanes_are_parallel: bool) -> list[tuple[str, int, int]]:
    """The digits of a work-item's number, fastest first: the axis ("" for the team), how many
    values the digit takes, and how far apart those work-items are along the axis."""
    seats = [
        (split.axis, split.items, 1 if split.interleaved else split.tile)
        for split in reversed(schedule.splits)
        if split.items > 1
    ]
    team = [("", schedule.team, schedule.width)]
    return seats + team if lanes_are_parallel else team + seats
