"""Schedules for CPUs: one work-item to a group, with the loops inside it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Load, walk, word_products
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.dialects.sizes import (
    Size,
    typical,
)
from clmlc.passes.compute import machine
from clmlc.passes.compute.patterns import extent, is_contraction, row_axes
from clmlc.passes.compute.scheduling.problem import Problem

Tiles = Mapping[Axis, int]

_USUAL_ROWS = 6
_WRAPPING_TERMS = 3
"""Finding where each row of a wrapped tile starts takes as long as this many terms."""
_VARIABLE_DIVISION = 4
"""How much longer that takes where the width is not a constant."""
_MAX_WRAPPED_ROWS = 8
"""Each row of a wrapped tile needs an address register."""
_MAX_WINDOW = 11
"""A sliding window's last axis is written out up to this length."""


def cpu_schedules(problem: Problem) -> Iterator[Schedule]:
    """Candidates, the most promising first."""
    base = Schedule(problem.stage.schedule.vector, problem.lanes)
    if strip := problem.strip((16, 8, 4, 2)):
        base = replace(base, strip=strip[0].name, width=strip[1])
    if problem.is_contraction:
        yield from _contraction(problem, base)
    else:
        yield from _streaming(problem, base)


def has_ragged_rows(stage: Stage) -> bool:
    """Whether tiles would overhang a contraction's image by more than it costs to let them wrap
    from one line of it to the next."""
    if not is_contraction(stage) or len(rows := row_axes(stage)) < 2:
        return False
    width = rows[-1].extent
    if type(width) is Size:
        overhang = (_USUAL_ROWS - 1) / 2 / typical(width) / _VARIABLE_DIVISION
    else:
        overhang = -width % _USUAL_ROWS / width
    return overhang * extent(stage.reductions[0].over) > _WRAPPING_TERMS


def _contraction(problem: Problem, base: Schedule) -> Iterator[Schedule]:
    """A panel of the vector operand stays in cache while the tiles of the other pass by it."""
    vector = problem.vector
    assert vector is not None
    panel = min((x for x in problem.operands if vector in x.axes), key=lambda x: len(x.axes))
    panel = next(
        (x for x in problem.operands if x.tensor in problem.constants and vector in x.axes), panel
    )
    sweep = [axis for axis in problem.axes if axis not in panel.axes]
    order = [
        *(axis for axis in problem.axes if axis in panel.axes and axis != vector),
        vector,
        *sweep,
    ]
    if not base.strip and problem.reduced[-1].extent <= 4 and problem.term_cost > 2:
        base = replace(base, unroll=1)
    ranked = sorted(
        _register_tiles(problem, vector, sweep[-2:]),
        key=lambda tiles: _cycles(problem, tiles) * (2 if _is_unusual(problem, tiles) else 1),
    )
    for tiles in ranked:
        counts = {axis: ceil_div(problem.units(axis), tiles.get(axis, 1)) for axis in order}
        groups = min(
            _groupings(problem, counts, most=8),
            key=lambda groups: _blocked_cycles(problem, tiles, counts, groups, panel, sweep),
        )
        turns = prod(ceil_div(counts[axis], groups[axis]) for axis in sweep)
        # One row reads packed weights once and in order, which the hardware foresees by itself.
        is_one_stream = extent(sweep) == 1 and panel.tensor in problem.constants
        streams = panel.tensor in problem.weights and 1 <= turns <= 32 and not is_one_stream
        yield replace(base, splits=_splits(order, groups, tiles), prefetch=streams)


def _register_tiles(problem: Problem, vector: Axis, sweep: Sequence[Axis]) -> Iterator[Tiles]:
    registers = problem.target.vector_registers - (3 if problem.term_cost > 2 else 0)
    wraps = any(problem.address(x).stride(a) is None for x in problem.operands for a in sweep)
    # Each vector holds all the words of a term while the rows pass by, and two may leave no room.
    words = word_products(walk(node.body for node in problem.stage.reductions))
    widest = 1 if 2 * words >= registers else problem.target.rates.max_tile_vectors
    for vectors in range(1, min(problem.units(vector), widest) + 1):
        room = min(
            machine.most_rows(vectors, registers, problem.target),
            _MAX_WRAPPED_ROWS if wraps else registers,
        )
        for sizes in product(*(range(1, min(axis.extent, room) + 1) for axis in sweep)):
            if prod(sizes) <= room:
                yield {vector: vectors, **dict(zip(sweep, sizes, strict=True))}


def _cycles(problem: Problem, tiles: Tiles) -> float:
    assert problem.vector is not None
    vectors = tiles[problem.vector]
    rows = prod(tiles.values()) // vectors
    if vectors not in problem.shared_widths:
        rows, vectors = rows * vectors, 1  # The tile spans groups, each with its own inputs.
    count = prod(ceil_div(problem.units(axis), tiles.get(axis, 1)) for axis in problem.stage.axes)
    scattered = 1.02 if sum(size > 1 for size in tiles.values()) > 2 else 1
    depth = extent(problem.reduced)
    return count * scattered * machine.tile_cycles(rows, vectors, depth, problem.target)


def _is_unusual(problem: Problem, tiles: Tiles) -> bool:
    """Weights are packed by the tile's width. A matrix product keeps to one width whatever its
    number of rows, so that specialisations for different shapes share their weights."""
    vector, (total,) = problem.vector, problem.stage.reductions
    assert vector is not None
    # Decoding an operand, or multiplying integers, needs registers that a wider tile would take.
    is_plain = total.dtype.kind == "f" and all(isinstance(x, Load) for x in total.body.operands)
    is_packable = all(x.tensor in problem.constants for x in problem.operands if vector in x.axes)
    usual = machine.panel_lanes(problem.target, vector.extent if is_plain and is_packable else 1)
    is_matrix = vector in problem.stage.stores[0].index[-1].axes and vector.extent % usual == 0
    return is_matrix and tiles[vector] * problem.lanes != usual


def _blocked_cycles(
    problem: Problem,
    tiles: Tiles,
    counts: Tiles,
    groups: Tiles,
    panel: Load,
    sweep: Sequence[Axis],
) -> float:
    """The slowest core's time, with the operands that it fetches from beyond its own cache."""
    target = problem.target
    share = {axis: ceil_div(counts[axis], groups[axis]) / counts[axis] for axis in counts}
    cycles = _cycles(problem, tiles) * prod(share.values())
    for load in problem.operands:
        whole = problem.layouts[load.tensor].nbytes
        nbytes = whole * prod(share[axis] for axis in counts if axis in load.axes)
        swept = nbytes / prod(
            counts[a] * share[a] for a in counts if a in load.axes and a not in sweep
        )
        if load is not panel and swept > machine.cache_budget(target):
            assert problem.vector is not None
            nbytes *= counts[problem.vector] * share[problem.vector]
        if whole <= machine.cache_budget(target) / 2:
            # Groups that follow each other on a core find a small operand still there.
            rounds = ceil_div(prod(groups.values()), target.compute_units)
            nbytes = min(nbytes, whole / rounds)
        cycles += nbytes / target.rates.cpu_far_bytes_per_cycle
    return _in_parallel(problem, cycles, prod(groups.values()))


def _in_parallel(problem: Problem, cycles_per_group: float, groups: int) -> float:
    rounds, rates = ceil_div(groups, problem.target.compute_units), problem.target.rates
    return (rounds + rates.straggling) * cycles_per_group + (
        rates.fork_cycles + rates.cpu_group_cycles * groups if groups > 1 else 0
    )


def _groupings(problem: Problem, counts: Tiles, most: int) -> Iterator[Tiles]:
    """Ways to cut the tiles into up to `most` groups for each core."""
    limit = 1 if problem.grouped else most * problem.target.compute_units
    partial: list[tuple[int, ...]] = [()]
    for count in counts.values():
        choices = sorted(
            {ceil_div(count, ceil_div(count, n)) for n in range(1, min(count, limit) + 1)}
        )
        partial = [(*head, n) for n in choices for head in partial if prod(head) * n <= limit]
    return (dict(zip(counts, choice, strict=True)) for choice in partial)


def _splits(order: Sequence[Axis], groups: Tiles, tiles: Tiles) -> tuple[Split, ...]:
    return tuple(Split(axis.name, groups[axis], 1, tiles.get(axis, 1)) for axis in order)


def _streaming(problem: Problem, base: Schedule) -> Iterator[Schedule]:
    """Maps, sliding windows and plain reductions, which walk memory in order."""
    order, reduced = problem.axes, problem.reduced
    slides = bool(reduced) and problem.vector not in reduced and reduced[-1].extent <= _MAX_WINDOW
    if slides and not base.strip and not problem.gathers:
        whole = 2 * extent(reduced) + 8 <= problem.target.vector_registers
        base = replace(base, unroll=len(reduced) if whole else 1)
    for tiles in _streaming_tiles(problem, base):
        counts = {axis: ceil_div(problem.units(axis), tiles.get(axis, 1)) for axis in order}

        def cycles(groups: Tiles, counts: Tiles = counts) -> float:
            share = prod(ceil_div(counts[axis], groups[axis]) / counts[axis] for axis in order)
            # Cutting an inner axis breaks up the runs that the hardware prefetches.
            inner_cuts = sum(depth for depth, axis in enumerate(order) if groups[axis] > 1)
            work = problem.instructions * share * (1 + 0.05 * inner_cuts)
            return _in_parallel(problem, work + 50, prod(groups.values()))

        groups = min(_groupings(problem, counts, most=2), key=cycles)
        yield replace(base, splits=_splits(order, groups, tiles))


def _streaming_tiles(problem: Problem, base: Schedule) -> list[Tiles]:
    """A reduction needs several accumulators to hide latency, unless it waits for gathers."""
    if not problem.axes:
        return [{}]
    long_axes = [axis for axis in problem.axes if problem.units(axis) >= 4]
    axis = (long_axes or problem.axes)[-1]
    units = problem.units(axis)
    if not problem.reduced and (shared := _sharing_subscripts(problem)):
        return [shared, *({axis: size} for size in (1, 2, 4) if size <= units)]
    if not problem.reduced or problem.gathers:
        return [{axis: size} for size in (1, 2, 4) if size <= units]
    most = 8 if base.unroll or problem.vector in problem.stage.axes else 4
    sizes = range(1, min(units, most) + 1)
    rows = _rows_of_dot_products(problem, axis)
    ranked = sorted(sizes, key=lambda n: ceil_div(units, n) * (max(n, 4) + 2))
    return [{**rows, axis: n} for n in ranked]


def _sharing_subscripts(problem: Problem) -> Tiles:
    """A few vectors, if they load at the same computed subscripts, as a resize's channels do."""
    vector, computed = problem.vector, [x for load in problem.stage.loads for x in load.operands]
    if vector is None or not computed or any(vector in each.axes for each in computed):
        return {}
    if problem.axes[-1] == vector:
        return {}  # They are computed outside its loop.
    units = problem.units(vector)
    return {vector: ceil_div(units, ceil_div(units, 4))} if units > 1 else {}


def _rows_of_dot_products(problem: Problem, columns: Axis) -> Tiles:
    """Where sums are in lanes, a few rows share each load of the other operand."""
    if problem.vector in problem.reduced:
        far = [load for load in problem.operands if columns in load.axes]
        for axis in problem.axes:
            if far and all(axis not in load.axes for load in far):
                most = max(problem.target.vector_registers // 8, 1)
                return {axis: ceil_div(axis.extent, ceil_div(axis.extent, most))}
    return {}
