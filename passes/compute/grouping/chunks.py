"""Which part of each earlier kernel one chunk of a later kernel needs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import NamedTuple

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Const, Load, Where
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.sizes import (
    Size,
    common_factor,
    larger,
    least,
    smaller,
)
from clmlc.passes.compute.dataflow import FlowTensor, Node, as_tensor
from clmlc.passes.compute.patterns import is_contraction, map_axes, stored_axis, vector_axis


class Cut(NamedTuple):
    """An axis of the last kernel, in chunks of `size`. The last chunk moves back to end with it."""

    axis: Axis
    extent: int
    """The axis's extent, rounded up to whole vectors, or to whole chunks if the last overhangs."""
    size: int
    count: int  # pyright: ignore[reportIncompatibleMethodOverride]

    @staticmethod
    def of(axis: Axis, extent: int, size: int) -> "Cut":
        return Cut(axis, extent, size, ceil_div(extent, size))

    @property
    def alignment(self) -> int:
        """Every chunk starts at a multiple of this."""
        return common_factor(self.size, self.extent)


def overlap(cuts: Iterable[Cut]) -> bool:
    return any(cut.extent % cut.size != 0 for cut in cuts)


class Span(NamedTuple):
    """`size` positions, from `scale` times the start of the cut's chunk plus `offset`."""

    cut: Cut
    scale: int
    offset: int
    size: int

    @property
    def is_the_chunk(self) -> bool:
        return (self.scale, self.offset, self.size) == (1, 0, self.cut.size)


Box = tuple[Span | None, ...]
"""Part of a tensor. None is the whole dimension."""


def volume(box: Box, shape: Sequence[int]) -> int:
    return prod(span.size if span else size for span, size in zip(box, shape, strict=True))


class _Reach(NamedTuple):
    """A subscript that is linear in the stage's axes, plus something from `low` to `high`."""

    strides: tuple[tuple[Axis, int], ...]
    low: int
    high: int


class Member:
    """A kernel of one stage, with its accesses summarised so that chunks are quick to infer."""

    def __init__(self, node: Node, stage: Stage, real: Node | None = None) -> None:
        """`real` is the kernel of variable sizes that this one stands for."""
        self.varies = [type(size) is Size for size in (real or node).results[0].shape]
        """For each dimension of its result."""
        self.node, self.stage, self.result = node, stage, node.results[0]
        self.vector = vector_axis(stage)
        self.is_contraction = is_contraction(stage)
        self.padded = padding_source(node)
        self.stored = [stored_axis(stage, self.result, d) for d in range(len(self.result.shape))]
        self.shapes = {tensor: tensor.shape for tensor in (*node.inputs, self.result)}
        self.itemsizes = {tensor: tensor.dtype.itemsize for tensor in self.shapes}
        sites: dict[FlowTensor, list[Load]] = {}
        for load in stage.loads:
            sites.setdefault(as_tensor(load.tensor), []).append(load)
        self.read_axes = {
            tensor: frozenset[Axis]().union(*(load.axes for load in loads))
            for tensor, loads in sites.items()
        }
        self._reaches = {
            tensor: [
                self._reach(parts) for parts in zip(*(x.subscripts for x in loads), strict=True)
            ]
            for tensor, loads in sites.items()
        }

    def _reach(self, parts: Sequence[object]) -> _Reach | None:
        indices = [part for part in parts if isinstance(part, Index)]
        patterns = {tuple(index.stride(axis) for axis in self.stage.axes) for index in indices}
        if len(indices) < len(parts) or len(patterns) > 1 or None in (steps := patterns.pop()):
            return None
        strides = tuple(
            (a, step)
            for a, step in zip(self.stage.axes, steps, strict=True)
            if step is not None and step != 0
        )
        low, high = (
            reduce(smaller, (i.low for i in indices)),
            reduce(larger, (i.high for i in indices)),
        )
        return _Reach(strides, low, high)

    def needs(self, spans: Mapping[Axis, Span]) -> Iterator[tuple[FlowTensor, Box]]:
        for tensor, reaches in self._reaches.items():
            yield tensor, tuple(reach and _follow(reach, spans) for reach in reaches)


def _follow(reach: _Reach, spans: Mapping[Axis, Span]) -> Span | None:
    moving = [(axis, stride) for axis, stride in reach.strides if axis in spans]
    if len(moving) != 1 or moving[0][1] < 0:
        return None
    axis, stride = moving[0]
    span = spans[axis]
    size = reach.high - reach.low + 1 - stride * (axis.extent - span.size)
    if least(size) < 1:
        return None
    return Span(span.cut, span.scale * stride, span.offset * stride + reach.low, size)


def _union(first: Span | None, second: Span | None) -> Span | None:
    if not first or not second or first[:2] != second[:2]:
        return None
    start = smaller(first.offset, second.offset)
    stop = larger(first.offset + first.size, second.offset + second.size)
    return Span(first.cut, first.scale, start, stop - start)


def padding_source(node: Node) -> FlowTensor | None:
    """The tensor of which the kernel is nothing but a padded copy."""
    if map_axes(node) is None:
        return None
    store = node.body.stages[0].stores[0]
    match store.value:
        case Where(_, Load(operands=()) as load, Const()) if len(load.indices) == len(store.index):
            shifted = all(
                a.terms == b.terms for a, b in zip(load.indices, store.index, strict=True)
            )
            return as_tensor(load.tensor) if shifted else None
        case _:
            return None


@dataclass(frozen=True)
class Part:
    """What one member does for one chunk."""

    member: Member
    spans: Mapping[Axis, Span]
    box: Box
    """Of the result."""
    reads: Mapping[FlowTensor, Box]
    escapes: bool
    """Whether the result is also needed outside the group."""


def parts(members: Sequence[Member], cuts: Sequence[Cut]) -> Iterator[Part]:
    """Goes back from the last member, for as long as members can join its group."""
    needed: dict[FlowTensor, Box] = {}
    inside: set[Node] = set()
    for member in reversed(members):
        result = member.result
        escapes = result.pinned or any(user not in inside for user in result.users)
        if not inside:
            spans = {cut.axis: Span(cut, 1, 0, cut.size) for cut in cuts}
        elif result in needed:
            along = zip(member.stored, needed.pop(result), strict=True)
            spans = {axis: span for axis, span in along if axis and span}
            # Whatever escapes must be written once, by the chunk that owns it.
            owned = [
                s.cut for a, s in spans.items() if s.is_the_chunk and a.extent == s.cut.axis.extent
            ]
            if escapes and not (len(spans) == len(cuts) and set(owned) == set(cuts)):
                return
            if result.fixed and overlap(cuts):
                return  # It has no scratch, and a chunk can read back only what it owns.
        else:
            return
        if member.vector in spans and member.vector is not None:
            span, lanes = spans[member.vector], member.stage.schedule.lanes
            if span.scale * span.cut.alignment % lanes != 0 or span.offset % lanes != 0:
                return
        reads = dict(member.needs(spans))
        for tensor, box in reads.items():
            needed[tensor] = tuple(map(_union, needed[tensor], box)) if tensor in needed else box
        inside.add(member.node)
        box = tuple(spans.get(axis) if axis else None for axis in member.stored)
        yield Part(member, spans, box, reads, escapes)
