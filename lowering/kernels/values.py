"""Evaluates formulas at the points of a register tile, each distinct value once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from clmlc.dialects.compute.formula import (
    Apply,
    Bitcast,
    Cast,
    Const,
    Expr,
    Load,
    Position,
    Reduce,
    Where,
    Word,
    walk,
)
from clmlc.dialects.compute.index import Axis, Index, open_conditions
from clmlc.dialects.opencl.types import lanes_of
from clmlc.dialects.tensors import dtype_of
from clmlc.lowering.kernels.indices import LANE, Indices, Values, at_lane, lane_axis
from clmlc.lowering.kernels.memory import KernelMemory

Point = Mapping[Axis, Index]
"""Each axis of a formula in terms of loop counters and the lane."""

Site = tuple[Expr, Point]


def site_key(node: Expr, point: Point) -> Hashable:
    """Equal for points at which `node` has the same value."""
    return (node, *(point[axis] for axis in node.axes))


def conditions_at(conditions: Iterable[Index], point: Point) -> tuple[Index, ...] | None:
    return open_conditions(condition.substitute(point) for condition in conditions)


class Evaluator:
    """A value that is the same in all lanes stays a scalar until an operation needs a vector."""

    def __init__(
        self, indices: Indices, memories: Mapping[Hashable, KernelMemory], widen: bool
    ) -> None:
        self.indices = indices
        self.builder = indices.builder
        self.memories = memories
        self._widen = widen

    def value(self, node: Expr, point: Point) -> SSAValue:
        """Reductions must have been given to `remember` first."""
        key = site_key(node, point)
        if key not in self.indices.known:
            value = self._compute(node, point)
            self.indices.known[key] = value
        return self.indices.known[key]

    def remember(self, sites: Iterable[Site], values: Values) -> None:
        for site, value in zip(sites, values, strict=True):
            self.indices.known.setdefault(site_key(*site), value)

    def choose_sides(self, sites: Sequence[Site]) -> None:
        """Where whole vectors choose between two computed values, as in a concatenation, branches
        once for all the sites that share a condition, instead of computing both sides."""

        def is_choice(node: Expr) -> bool:
            return isinstance(node, Where) and not isinstance(node.otherwise, Const)

        choices: dict[tuple[Index, ...] | None, dict[Hashable, Site]] = {}
        found: dict[Expr, list[Expr]] = {}
        for root, point in sites:
            if root not in found:
                nodes = walk(
                    [root], lambda node: not is_choice(node) and not isinstance(node, Reduce | Word)
                )
                found[root] = list(filter(is_choice, nodes))
            for node in found[root]:
                conditions = conditions_at(node.indices, point)
                key = site_key(node, point)
                if key not in self.indices.known and not any(map(lane_axis, conditions or ())):
                    choices.setdefault(conditions, {})[key] = (node, point)
        for conditions, group in choices.items():
            shared = list(group.values())
            then, otherwise = (partial(self._side, shared, side) for side in (0, 1))
            self.remember(shared, self.indices.branch(conditions, then, otherwise))

    def lanes(self, node: Expr, point: Point) -> int:
        """The lanes that `node` may need at `point`."""
        lanes = (lane_axis(point[axis]) for axis in node.axes)
        return max((lane.extent for lane in lanes if lane), default=1)

    def _side(self, choices: Sequence[Site], side: int) -> Values:
        self.choose_sides([(node.operands[side], point) for node, point in choices])
        return [
            self.builder.broadcast(self.value(node.operands[side], point), self.lanes(node, point))
            for node, point in choices
        ]

    def _compute(self, node: Expr, point: Point) -> SSAValue:
        builder = self.builder
        match node:
            case Const():
                return builder.constant(node.value, node.type)
            case Position():
                return self.indices.value(node.index.substitute(point))
            case Load():
                return self._load(node, point)
            case Apply():
                operands = [self.value(operand, point) for operand in node.arguments]
                return builder.apply(node.function, *operands)
            case Bitcast():
                return builder.bitcast(self.value(node.operand, point), node.source, node.to)
            case Cast():
                return builder.cast(self.value(node.operand, point), node.to)
            case Word():
                return self._word(node.body, node.over[0], point)
            case Where():
                conditions = conditions_at(node.conditions, point)
                if not conditions:
                    return self.value(node.otherwise if conditions is None else node.then, point)
                if self._is_padded_texture(node) and not any(map(lane_axis, conditions)):
                    load = cast(Load, node.then)
                    index = [part.substitute(point) for part in load.indices]
                    return self.memories[load.tensor].load_or_zero(index, conditions)
                sides = [self.value(side, point) for side in node.operands]
                return builder.apply("select", self.indices.holds(conditions), *sides)
            case _:
                raise NotImplementedError(type(node))

    def _is_padded_texture(self, node: Where) -> bool:
        match node.then, node.otherwise:
            case Load(operands=()) as load, Const() as fill:
                is_zero = not any(np.asarray(fill.value, fill.dtype).tobytes())
                return is_zero and self.memories[load.tensor].layout.is_texture
            case _:
                return False

    def _word(self, byte: Expr, along: Axis, point: Point) -> SSAValue:
        builder = self.builder
        if isinstance(byte, Load) and not byte.operands:
            index = [part.substitute(point) for part in byte.indices]
            if (whole := self.memories[byte.tensor].load_word(index, along)) is not None:
                return whole

        if byte.dtype.kind == "f":
            parts = self._halves(byte, along, point)
        else:
            parts = [self.value(byte, {**point, along: Index.of(i)}) for i in range(along.extent)]

        def placed(place: int) -> SSAValue:
            size = 4 // along.extent
            bits, shift = builder.cast(parts[place], f"u{size}"), builder.as_index(8 * size * place)
            return builder.apply("shl", builder.cast(bits, np.int32), shift)

        return reduce(partial(builder.apply, "or"), map(placed, range(along.extent)))

    def _halves(self, value: Expr, along: Axis, point: Point) -> Values:
        """The bits of the low halves and of the high ones, from one vector that has both."""
        builder, words = self.builder, self.lanes(Word(value), point)
        lane = Index.of(Axis(LANE, 2 * words))
        both = {axis: at_lane(index, lane // 2) for axis, index in point.items()}
        floats = builder.broadcast(self.value(value, {**both, along: lane % 2}), 2 * words)
        bits = builder.bitcast(floats, np.float16, np.uint16)
        lanes = [builder.extract(bits, number) for number in range(2 * words)]
        return [builder.pack(lanes[side::2]) for side in (0, 1)]

    def _load(self, load: Load, point: Point) -> SSAValue:
        memory = self.memories[load.tensor]
        parts = [
            part.substitute(point) if isinstance(part, Index) else self._clamped(part, point, size)
            for part, size in zip(load.subscripts, memory.layout.shape, strict=True)
        ]

        def index_at(lane: int | None) -> list[Index]:
            return [
                (part if lane is None else at_lane(part, lane))
                if isinstance(part, Index)
                else self.indices.bind(self.builder.extract(part, lane or 0), size)
                for part, size in zip(parts, memory.layout.shape, strict=True)
            ]

        lanes = max((lanes_of(part) for part in parts if isinstance(part, SSAValue)), default=1)
        if lanes == 1:
            return memory.load(index_at(None), self._widen and load.type.kind == "f")
        return self.builder.pack([memory.load(index_at(lane)) for lane in range(lanes)])

    def _clamped(self, subscript: Expr, point: Point, size: int) -> SSAValue:
        value = self.value(subscript, point)
        if dtype_of(value).itemsize < 4:
            value = self.builder.cast(value, np.int32)
        bounds = [self.builder.size(bound, dtype_of(value)) for bound in (0, size - 1)]
        return self.builder.cast(self.builder.apply("clip", value, *bounds), np.int32)
