"""The schedules that put a product on a GPU's matrix units."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

from clmlc._common.rounding import aligned, ceil_div
from clmlc._common.waves import COLUMN_ITEMS, MATRIX_WAVE, ROW_ITEMS
from clmlc.dialects.compute.formula import Where, walk
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.matrix import LANES, MatrixProduct
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.dialects.compute.staging import RESERVED_LOCAL_BYTES, local_bytes, steps_of
from clmlc.passes.compute.scheduling.gpu_space import powers_of_two
from clmlc.passes.compute.scheduling.problem import Problem

_FEWEST_ROWS = 4
"""A block has 16, and with fewer than this its multiplications are not what takes the time."""
_MOST_STEPS = 12
_OPERAND_REGISTERS = 96


def matrix_schedules(problem: Problem) -> Iterator[Schedule]:
    found, target, vector = problem.matrix_product, problem.target, problem.vector
    rows = (
        max(found.row_axes(problem.stage), key=lambda x: x.extent, default=None) if found else None
    )
    if found is None or vector is None or rows is None or rows.extent < _FEWEST_ROWS:
        return
    others = [Split(axis.name, axis.extent) for axis in problem.axes if axis not in (rows, vector)]
    loops = _strips(problem, found)
    steps = ceil_div(prod(steps_of(problem.stage.reductions[0], loops).values()), COLUMN_ITEMS)
    for down, across in product(
        _splits(rows.name, rows.extent, ROW_ITEMS, (2, 4, 8)),
        _splits(vector.name, problem.units(vector), COLUMN_ITEMS, (1, 2, 4)),
    ):
        sums = down.tile * across.tile
        for team in powers_of_two(min(steps, target.max_work_group // (down.items * across.items))):
            shape = replace(loops, splits=(*others, down, across), team=team)
            registers = min(target.rates.register_file // shape.items, target.rates.max_registers)
            spare = registers - LANES * sums - 2 * target.rates.spare_registers
            per_step = (2 * down.tile + 4 * across.tile) * shape.width // found.pair
            most = min(min(spare, _OPERAND_REGISTERS) // per_step, _MOST_STEPS)
            if most < 1 or 2 * sums > target.vector_registers or shape.items < 2 * MATRIX_WAVE:
                continue
            own = ceil_div(steps, team)
            shape = replace(shape, matrix=_steps_at_once(own, min(most, own)))
            if (
                local_bytes(problem.stage, shape, target)
                <= target.local_memory_bytes - RESERVED_LOCAL_BYTES
            ):
                yield shape


def _strips(problem: Problem, found: MatrixProduct) -> Schedule:
    """Along the axis that is contiguous in the rows' memory, or else one that needs no test for
    padding at each element, and then the one that fills its strips best."""
    tested = {
        x
        for node in walk([found.rows])
        if isinstance(node, Where)
        for c in node.conditions
        for x in c.axes
    }

    def rank(axis: Axis) -> tuple[bool, bool, float]:
        return (
            not is_contiguous(axis),
            axis in tested,
            aligned(axis.extent, found.pair) / axis.extent,
        )

    def is_contiguous(axis: Axis, count: int = found.pair) -> bool:
        return axis.extent % count == 0 and problem.is_run(found.rows, axis, count)

    strip = min(reversed(problem.reduced), key=rank)
    is_wide = is_contiguous(strip, 2 * found.pair) and strip.extent >= 4 * COLUMN_ITEMS * found.pair
    width = found.pair * (1 + is_wide)
    return Schedule(problem.stage.schedule.vector, LANES, strip=strip.name, width=width, matrix=1)


def _splits(axis: str, units: int, seats: int, tiles: tuple[int, ...]) -> Iterator[Split]:
    """All but those that would fit in half their size."""
    for waves, tile in product((1, 2, 4), tiles):
        span = waves * seats * tile
        if span < 2 * units or (waves, tile) == (1, tiles[0]):
            yield Split(axis, ceil_div(units, span), waves * seats, tile, interleaved=tile > 1)


def _steps_at_once(steps: int, most: int) -> int:
    """The fewest turns, unless a few more need no padding."""
    even = next(count for count in range(most, 0, -1) if steps % count == 0)
    return even if 2 * even > most else ceil_div(steps, ceil_div(steps, most))
