"""Fetches a product's operands before a CPU needs them."""

from collections import defaultdict
from collections.abc import Hashable
from math import prod

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.formula import Load, Reduce, loads, word_axis
from clmlc.dialects.compute.index import Index, flatten
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.compute.typical import typical_index
from clmlc.dialects.sizes import (
    typical,
)
from clmlc.lowering.kernels.indices import at_lane
from clmlc.lowering.kernels.tile import Tile
from clmlc.lowering.kernels.values import Evaluator, Point

CACHE_LINE_BYTES = 64


def prefetch_next_panel(
    evaluator: Evaluator, node: Reduce, schedule: Schedule, tile: Tile, step: Point, count: int = 1
) -> None:
    """Emits the prefetches of `count` steps of the reduction, for the next panel of packed weights.

    A panel is used once by each tile of the axes that it does not depend on. Each of those turns
    fetches its share of the next panel, so memory is busy throughout instead of in the first turn.
    """
    sites: dict[Hashable, list[Load]] = defaultdict(list)
    for load in loads([node.body]):
        sites[load.tensor].append(load)
    for load, *others in sites.values():
        memory = evaluator.memories[load.tensor]
        along = [axis for axis in load.axes.difference(node.over) if axis.name == schedule.vector]
        if not along or load.operands or word_axis(load) or memory.layout.is_texture:
            continue
        span, block = schedule.span(schedule.vector), memory.layout.block
        first = {**tile.points[0], **dict.fromkeys(node.over, Index.of(0))}
        here, panel, next_panel = (
            at_lane(memory.layout.address([i.substitute(point) for i in load.indices]), 0)
            for point in ({**first, **step}, first, {**first, along[0]: first[along[0]] + span})
        )
        turns = [turn for axis, turn in tile.turns.items() if axis not in load.axes]
        counts = [typical(count) for _, count in turns]
        turn = flatten([x.clamp(0, n - 1) for (x, _), n in zip(turns, counts, strict=True)], counts)
        steps, per_column = prod(axis.extent for axis in node.over), 1 + len(others)
        # In a blocked layout a panel is several blocks, one after another.
        done = (here - panel) // (per_column * (min(block.size, span) if block else span))
        share = ceil_div(span * per_column, prod(counts))
        ahead = next_panel + (turn * steps + done) * share
        for offset in range(0, share * count, CACHE_LINE_BYTES // memory.layout.dtype.itemsize):
            evaluator.builder.prefetch(memory.handle, *evaluator.indices.address(ahead + offset))


def prefetch_next_rows(
    evaluator: Evaluator, node: Reduce, schedule: Schedule, tile: Tile, strip: Point
) -> None:
    """Emits the prefetches of one strip of a product, for the rows of the tile after this one.

    In a blocked layout the strips of a row lie too far apart for the hardware to foresee.
    """
    for load in loads([node.body]):
        memory = evaluator.memories[load.tensor]
        is_rows = all(axis.name != schedule.vector for axis in load.axes)
        if not is_rows or load.operands or word_axis(load) or memory.layout.is_texture:
            continue
        points = ({**point, **strip} for point in tile.points)
        places = (memory.layout.address([i.substitute(at) for i in load.indices]) for at in points)
        rows, line = list(dict.fromkeys(places)), CACHE_LINE_BYTES // memory.layout.dtype.itemsize
        step = typical_index(rows[:2][-1] - rows[0])
        pitch = int(step.evaluate(dict.fromkeys(step.axes, 0)))
        if 0 < pitch <= 2 * line:
            ahead = (evaluator.indices.address(row + pitch * len(rows)) for row in rows)
            for base, offset in {(x, y // line): (x, y) for x, y in ahead}.values():
                evaluator.builder.prefetch(memory.handle, base, offset)
