"""The loop nest of a reduction, with one accumulator for each point of the tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from xdsl.ir import SSAValue

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import (
    Apply,
    Expr,
    Load,
    Reduce,
    Where,
    const,
    identity,
    loads,
    sums_in_halves,
    walk,
    word_products,
)
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.compute.schedule import HALF_RUN, team_place
from clmlc.dialects.opencl.types import UINT16, lanes_of
from clmlc.dialects.sizes import typical
from clmlc.dialects.tensors import dtype_of
from clmlc.lowering.kernels.diagonals import Block, steps_while
from clmlc.lowering.kernels.indices import LANE, Values, lane_axis
from clmlc.lowering.kernels.long_sums import Part, add_run, sum_in_parts
from clmlc.lowering.kernels.matrix import MatrixReduction
from clmlc.lowering.kernels.prefetch import prefetch_next_panel, prefetch_next_rows
from clmlc.lowering.kernels.staging import StagedReduction
from clmlc.lowering.kernels.team import combine_across_team
from clmlc.lowering.kernels.tile import Tile
from clmlc.lowering.kernels.values import Evaluator, Point, conditions_at, site_key

_UNROLLED_TERMS = 128
"""The driver is asked to unroll the innermost loop to about this many terms."""
_FORESEEN_STRIPS = 8
"""Streams that a CPU's own prefetcher follows at once."""
_SHORTEST_HALF_RUN = 8
"""With fewer terms, adding their sum to a float costs what half arithmetic saves."""
_UNROLLED_TERMS_ALONE = 32
"""In a lone work-item, as on a CPU. Given more, LLVM loads so far ahead that accumulators spill."""


@dataclass(frozen=True)
class _Loop:
    """Adds `scale` times its counter to an axis. `cut` loops have yet to be divided up."""

    axis: Axis
    extent: int
    scale: int = 1
    cut: bool = False
    unrolled: bool = False
    shared: bool = False
    """Whether a team divides it among its members."""

    @property
    def is_written_out(self) -> bool:
        return self.unrolled and not self.cut and type(self.extent) is int


def emit_reduction(evaluator: Evaluator, node: Reduce, stage: Stage, tile: Tile) -> Expr:
    """Computes `node` at each point of the tile, and tells the evaluator the results.

    Returns what they are the values of: `node`, or its sum with a bias.
    """
    points = list({site_key(node, point): point for point in tile.points}.values())
    if stage.schedule.matrix:
        points = tile.points  # A block needs all its rows, even those that repeat the last.
    result, initial = _with_bias(node, stage)
    totals = _Nest(evaluator, node, stage, tile, points).emit(initial)
    if stage.schedule.team > 1:
        totals = combine_across_team(evaluator.indices, node.kind, totals, stage.schedule, tile)
    evaluator.remember([(result, point) for point in points], totals)
    return result


def emit_partials(evaluator: Evaluator, node: Reduce, stage: Stage, tile: Tile) -> Values:
    """This member's part of `node`, at each point of the tile."""
    return _Nest(evaluator, node, stage, tile, tile.points).emit(identity(node.kind, node.dtype))


def _with_bias(node: Reduce, stage: Stage) -> tuple[Expr, Expr]:
    """What the accumulators end as, and what they start as. Starting from a bias saves its add."""
    users = [user for user in stage.nodes if node in user.operands]
    whole = stage.schedule.team == 1 and all(a.name != stage.schedule.vector for a in node.over)
    match users:
        case [Apply("add", (Reduce("add"), Load(operands=()) as bias)) as user] if (
            whole and bias.axes <= node.axes and all(s.value is not node for s in stage.stores)
        ):
            return user, bias
        case _:
            return node, identity(node.kind, node.dtype)


class _Nest:
    def __init__(
        self,
        evaluator: Evaluator,
        node: Reduce,
        stage: Stage,
        tile: Tile,
        points: Sequence[Point],
    ) -> None:
        self._stage, schedule = stage, stage.schedule
        self._evaluator, self._indices = evaluator, evaluator.indices
        self._node, self._schedule, self._tile, self._points = node, schedule, tile, points
        self._identity = identity(node.kind, node.dtype)
        self._prefetches_by_strip = (
            tile.target.kind == "cpu"
            and not schedule.unroll
            and [axis.name for axis in node.over] == [schedule.strip]
            and type(node.over[0].extent) is int
        )
        self._in_halves = sums_in_halves(node)
        # With no operand shared between points, as in a depthwise convolution, finishing one point
        # before the next keeps only a sliding window of inputs in registers.
        tiled = {axis for axis in node.axes if len({point[axis] for point in points}) > 1}
        self._by_point = any(tiled <= load.axes for load in loads([node.body]))

    def emit(self, initial: Expr) -> Values:
        node, schedule, builder = self._node, self._schedule, self._evaluator.builder
        in_lanes = any(axis.name == schedule.vector for axis in node.over)
        lanes = schedule.lanes if in_lanes else self._evaluator.lanes(node, self._points[0])
        totals = [builder.broadcast(self._evaluator.value(initial, p), lanes) for p in self._points]
        start = {axis: Index.of(0) for axis in node.over}
        if schedule.matrix:
            totals = MatrixReduction(self._evaluator, node, self._stage, self._tile).emit(totals)
        elif schedule.staged:
            staged = StagedReduction(self._evaluator, node, schedule, self._tile, self._points)
            totals = staged.emit(totals)
        else:
            totals = self._nest(self._loops(), start, node.body, totals)
        if in_lanes:
            totals = [self._combine_lanes(total) for total in totals]
        return totals

    def _loops(self) -> list[_Loop]:
        schedule = self._schedule
        widths = {schedule.strip: schedule.width, schedule.vector: schedule.lanes}
        loops = [
            _Loop(axis, axis.extent // widths[axis.name], widths[axis.name], cut=True)
            if axis.name in widths
            else _Loop(axis, axis.extent)
            for axis in self._node.over
        ]
        always_rolled = 0
        if schedule.team > 1:
            longest = loops.index(max(loops, key=lambda loop: typical(loop.extent)))
            place = team_place(schedule, [loop.axis for loop in loops], longest)
            loops.insert(place, replace(loops.pop(longest), shared=True))
            always_rolled = place + 1
        loops += [
            _Loop(axis, schedule.width) for axis in self._node.over if axis.name == schedule.strip
        ]
        rolled = max(len(loops) - schedule.unroll, always_rolled)
        return [replace(loop, unrolled=depth >= rolled) for depth, loop in enumerate(loops)]

    def _nest(self, loops: Sequence[_Loop], at: Point, term: Expr, totals: Values) -> Values:
        if skippable := self._skippable(term, at, {loop.axis for loop in loops}):
            conditions, rest = skippable
            return self._indices.branch(
                conditions, lambda: self._nest(loops, at, rest, totals), lambda: totals
            )
        if all(loop.is_written_out for loop in loops):
            return self._accumulate(loops, at, term, totals)
        loop, inner = loops[0], loops[1:]
        if not inner and self._prefetches_by_strip:
            self._prefetch_strip(loop.extent, at)
        if loop.cut:
            return self._whole_then_rest(loop, inner, at, term, totals)

        run = partial(self._run, loop, inner, at, term)
        members = self._schedule.team if loop.shared else 1
        extents = [ceil_div(x.extent, self._schedule.team if x.shared else 1) for x in inner]
        sizes = loop.extent, extents, members
        return sum_in_parts(self._indices, self._node, totals, run, *sizes, self._in_halves)

    def _prefetch_strip(self, steps: int, at: Point) -> None:
        context = self._evaluator, self._node, self._schedule, self._tile, at
        if self._schedule.prefetch:
            prefetch_next_panel(*context, steps)
        if self._node.over[0].extent >= _FORESEEN_STRIPS * self._schedule.width:
            prefetch_next_rows(*context)

    def _run(
        self,
        loop: _Loop,
        inner: Sequence[_Loop],
        at: Point,
        term: Expr,
        part: Part,
        totals: Values,
    ) -> Values:
        indices, member, team = self._indices, self._tile.member, self._schedule.team
        extent, start, stop, shared = part.extent, part.start, part.stop, loop.shared

        def iteration(counter: Index, carried: Values, term: Expr = term) -> Values:
            here = {**at, loop.axis: at[loop.axis] + (counter + part.offset) * loop.scale}
            return self._nest(inner, here, term, carried)

        def turn(first: Index, sums: Values) -> Values:
            exists = conditions_at([extent - 1 - first - member], {})
            work = partial(iteration, (first + member).clamp(0, extent - 1), sums)
            return indices.branch(exists, work, lambda: sums)

        first = {**at, loop.axis: at[loop.axis] + Index.of(part.offset) * loop.scale}
        if not shared and not inner and (diagonal := self._diagonal(loop, first, term)):
            # Up to the diagonal no term needs its test, and beyond it there is none.
            *extremes, unmasked = diagonal
            ends = Index.of(start), Index.of(extent if stop is None else stop)
            sure, last = (steps_while(each, loop.scale, *ends) for each in extremes)
            totals = indices.loop(
                extent, totals, partial(iteration, term=unmasked), start, sure, unroll=1
            )
            return indices.loop(extent, totals, iteration, sure, last, unroll=1)
        if not shared:
            unroll = self._unroll(extent, inner)
            return indices.loop(extent, totals, iteration, start, stop, unroll=unroll)
        if stop is None and extent % team == 0:
            # With a constant count, a driver can unroll the loop and overlap its loads.
            return indices.loop(
                extent // team, totals, lambda i, sums: iteration(i * team + member, sums)
            )
        if all(each.is_written_out for each in inner):
            return indices.loop(extent, totals, iteration, member + start, stop, team)
        # PoCL gives all work-items one count if a loop that holds another has several.
        return indices.loop(extent, totals, turn, start, stop, team)

    def _diagonal(self, loop: _Loop, first: Point, term: Expr) -> tuple[Index, Index, Expr] | None:
        """The extremes at first of a condition that the loop runs down, and the term without it."""
        if isinstance(term, Where) and term.otherwise is self._identity:
            for condition in (x for x in term.conditions if x.stride(loop.axis) == -1):
                if extremes := Block.of(self._stage, self._tile).extremes(condition, first):
                    rest = tuple(each for each in term.conditions if each != condition)
                    return *extremes, Where(rest, term.then, term.otherwise) if rest else term.then
        return None

    def _whole_then_rest(
        self,
        loop: _Loop,
        inner: Sequence[_Loop],
        at: Point,
        term: Expr,
        totals: Values,
    ) -> Values:
        """Loops over the whole strips or vectors of an axis, then does what is left of it."""
        axis, done = loop.axis, loop.extent * loop.scale
        if axis.name == self._schedule.vector:
            at = {**at, axis: Index.of(Axis(LANE, loop.scale))}
        if done != 0:
            totals = self._nest([replace(loop, cut=False), *inner], at, term, totals)
        if done == axis.extent:
            return totals
        inner = [replace(x, extent=axis.extent - done) if x.axis == axis else x for x in inner]
        at = {**at, axis: at[axis] + done}
        if axis.name == self._schedule.vector:
            # `Index.of` would drop an axis of one point, and every lane would count its term.
            term = Where((Index({axis: -1}, axis.extent - 1),), term, self._identity)
        is_left = Index.of(axis.extent - done - 1)
        leads = conditions_at([is_left, 0 - self._tile.member] if loop.shared else [is_left], {})
        return self._indices.branch(
            leads, lambda: self._nest(inner, at, term, totals), lambda: totals
        )

    def _skippable(
        self, term: Expr, at: Point, unbound: set[Axis]
    ) -> tuple[tuple[Index, ...] | None, Expr] | None:
        """Conditions under which the whole tile has terms from here on, and the term given them."""
        if not isinstance(term, Where) or term.otherwise is not self._identity:
            return None
        uniform: dict[Index, Index] = {}
        for condition in term.conditions:
            if condition.axes.isdisjoint(unbound):
                first, *others = {condition.substitute({**point, **at}) for point in self._points}
                if not others and not lane_axis(first):
                    uniform[condition] = first
        if not uniform:
            return None
        rest = tuple(condition for condition in term.conditions if condition not in uniform)
        narrowed = Where(rest, term.then, term.otherwise) if rest else term.then
        return conditions_at(uniform.values(), {}), narrowed

    @property
    def _fills_the_registers(self) -> bool:
        """Given two turns of such a tile at once, LLVM may spill all its sums."""
        schedule, target = self._schedule, self._tile.target
        taken = len(self._points) + schedule.split(schedule.vector).tile + 1
        return target.kind == "cpu" and taken >= target.vector_registers

    def _unroll(self, extent: int, inner: Sequence[_Loop]) -> int:
        if inner or self._fills_the_registers:
            return 1
        alone = _UNROLLED_TERMS_ALONE // max(word_products(walk([self._node.body])), 1)
        terms = _UNROLLED_TERMS if self._tile.item.high else alone
        factors = (factor for factor in (8, 7, 5, 4, 3, 2) if extent % factor == 0)
        return next((f for f in factors if f * len(self._points) <= terms), 1)

    def _accumulate(self, loops: Sequence[_Loop], at: Point, term: Expr, totals: Values) -> Values:
        steps: list[Point] = []
        for counters in product(*(range(loop.extent) for loop in loops)):
            step = dict(at)
            for loop, counter in zip(loops, counters, strict=True):
                step[loop.axis] += counter * loop.scale
            steps.append(step)
        is_run = self._in_halves and _SHORTEST_HALF_RUN <= len(steps) <= HALF_RUN
        if is_run and dtype_of(totals[0]) != UINT16:
            run = partial(self._accumulate, loops, at, term)
            return add_run(self._evaluator.builder, run, totals, in_halves=True)
        if self._schedule.prefetch and not self._prefetches_by_strip:
            for step in steps:
                prefetch_next_panel(self._evaluator, self._node, self._schedule, self._tile, step)
        order = [(slot, step) for step in steps for slot in range(len(totals))]
        if self._by_point:
            order.sort(key=lambda pair: pair[0])
        sites = [(term, {**self._points[slot], **step}) for slot, step in order]
        self._evaluator.choose_sides(sites)
        totals = list(totals)
        for (slot, _), site in zip(order, sites, strict=True):
            totals[slot] = self._with_term(totals[slot], *site)
        return totals

    def _with_term(self, total: SSAValue, term: Expr, point: Point) -> SSAValue:
        builder, value = self._evaluator.builder, self._evaluator.value
        if dtype_of(total) == self._node.dtype:
            return builder.apply(self._node.kind, value(term, point), total)
        is_product = isinstance(term, Apply) and term.function == "half_mul"
        a, b = term.operands if is_product else (term, const(1, term.dtype))
        return builder.half_mad(value(a, point), value(b, point), total)

    def _combine_lanes(self, total: SSAValue) -> SSAValue:
        builder = self._evaluator.builder
        while lanes_of(total) > 1:
            total = builder.apply(self._node.kind, *builder.halves(total))
        return total
