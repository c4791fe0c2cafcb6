"""Leaves out the parts of tensors that nothing reads."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import sub
from typing import NamedTuple

from clmlc.dialects.compute.body import Body
from clmlc.dialects.compute.formula import Expr, Load, word_axis
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.sizes import larger, smaller, typical
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, Node
from clmlc.passes.compute.form import Form
from clmlc.passes.compute.patterns import stored_axis, vector_axis


class _Range(NamedTuple):
    low: int
    high: int


_Ranges = Sequence[_Range | None]
"""For each dimension. None is any subscript."""


@dataclass(frozen=True)
class Trim(DataflowPass):
    """Computes only the box of a tensor that its readers reach, if that is half of it or less.

    So a transformer that classifies by its first token does its last layer for that token alone,
    but for the keys and values.
    """

    name = "compute-trim"

    def transform(self, flow: Dataflow) -> None:
        ranges_read = cache(_ranges_read)
        for node in reversed(flow.nodes):
            if not any(result.pinned or result.users for result in node.results):
                node.unlink()  # Such as a part of a concatenation that is outside the box.
            elif _may_shrink(node) and (needed := _needed(node.results[0], ranges_read)):
                _shrink(node, needed)


def _may_shrink(node: Node) -> bool:
    result = node.results[0]
    is_open = node.is_free and not result.pinned and result.layout.block is None
    return is_open and all(user.is_free for user in result.users)


def _ranges_read(form: Form, position: int) -> _Ranges:
    found = [load for load in form.body.stages[0].loads if load.tensor == form.names[position]]
    return _joined(
        [
            _Range(part.low, part.high) if isinstance(part, Index) and not word_axis(load) else None
            for part in load.subscripts
        ]
        for load in found
    )


def _joined(boxes: Iterable[_Ranges]) -> _Ranges:
    def union(a: _Range | None, b: _Range | None) -> _Range | None:
        return a and b and _Range(smaller(a.low, b.low), larger(a.high, b.high))

    return [reduce(union, ranges) for ranges in zip(*boxes, strict=True)]


def _needed(tensor: FlowTensor, ranges_read: Callable[[Form, int], _Ranges]) -> dict[int, _Range]:
    """By dimension, the ranges that are of constant length, and at most half of it."""
    ranges = _joined(ranges_read(user.form, user.tensors.index(tensor)) for user in tensor.users)
    needed: dict[int, _Range] = {}
    for dimension, (read, size) in enumerate(zip(ranges, tensor.shape, strict=True)):
        if read is not None:
            low, high = larger(read.low, 0), smaller(read.high, size - 1)
            if type(count := high - low + 1) is int and 0 < 2 * count <= typical(size):
                needed[dimension] = _Range(low, high)
    return needed


def _shrink(node: Node, needed: dict[int, _Range]) -> None:
    stage, whole = node.body.stages[0], node.results[0]
    shape, corner = list(whole.shape), [0] * len(whole.shape)
    shorter: dict[Axis, Axis] = {}
    values: dict[Axis, Index] = {}
    for dimension, (low, high) in needed.items():
        if axis := stored_axis(stage, whole, dimension):
            shape[dimension], corner[dimension] = high - low + 1, low
            shorter[axis] = Axis(axis.name, shape[dimension])
            values[axis] = Index.of(shorter[axis]) + low
    if not values:
        return
    part = FlowTensor.fresh(shape, whole.dtype)

    def from_part(each: Expr) -> Expr:
        if not isinstance(each, Load) or each.tensor is not whole:
            return each
        pairs = zip(each.subscripts, corner, strict=True)
        return part.load(x - start if isinstance(x, Index) else x for x, start in pairs)

    stage = stage.rewritten(values=values, axes=[shorter.get(x, x) for x in stage.axes])
    stores = (replace(x, tensor=part, index=tuple(map(sub, x.index, corner))) for x in stage.stores)
    stage = replace(stage, stores=tuple(stores))
    if vector_axis(stage) is None:
        stage = replace(stage, schedule=Schedule())
    node.results = [part]
    node.update(Body((stage,)))
    for user in list(whole.users):
        user.update(Body((user.body.stages[0].rewritten(from_part),)))
