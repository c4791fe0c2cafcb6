"""Drives If, Loop, Scan and SequenceMap from the host, given a way to run their subgraphs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from onnx import ValueInfoProto

from clmlc.dialects.primitives.base import MAX_TENSOR_BYTES
from clmlc.lowering.onnx.host.operators.invocation import Array, Invocation, Value
from clmlc.lowering.onnx.host.subgraphs import input_shape, scan_layout
from clmlc.lowering.onnx.host.value_types import empty_stack
from clmlc.lowering.onnx.limits import MAX_ITEMS

RunSubgraph = Callable[[Sequence[Value]], Sequence[Value]]
Subgraphs = Mapping[str, RunSubgraph]
"""By the name of the attribute."""
Driver = Callable[[Invocation, Subgraphs, Sequence[Value]], Sequence[Value]]


class _Stack:
    """One scan output, as it grows."""

    def __init__(self, declared: ValueInfoProto) -> None:
        self._type = declared.type
        self._items: list[Array] = []

    def append(self, item: Array) -> None:
        self._items.append(item)
        count = len(self._items)
        if count * item.nbytes > MAX_TENSOR_BYTES or count > MAX_ITEMS:
            raise ValueError(f"a scan output is over the size limit after {count:,} iterations")

    def result(self, axis: int = 0, reverse: bool = False) -> Array:
        if not self._items:
            return empty_stack(self._type, axis)
        return np.stack(self._items[::-1] if reverse else self._items, axis)


def _scalar(array: Array, role: str) -> Any:
    if array.size != 1:
        raise ValueError(f"its {role} must have one element, not the shape {list(array.shape)}")
    return array.item()


def _if(_: Invocation, subgraphs: Subgraphs, inputs: Sequence[Value]) -> Sequence[Value]:
    return subgraphs["then_branch" if _scalar(inputs[0], "condition") else "else_branch"]([])


def _loop(node: Invocation, subgraphs: Subgraphs, inputs: Sequence[Value]) -> Sequence[Value]:
    trips, condition, *carried = [*inputs, None, None][: max(len(inputs), 2)]
    limit = np.inf if trips is None else _scalar(trips, "trip count")
    stacks = [_Stack(output) for output in node["body"].output[1 + len(carried) :]]
    counter_shape = input_shape(node["body"], 0)
    iteration = 0
    while iteration < limit and (condition is None or _scalar(condition, "condition")):
        counter = np.full(counter_shape, iteration, np.int64)
        condition, *results = subgraphs["body"]([counter, None, *carried])
        carried = results[: len(carried)]
        for stack, item in zip(stacks, results[len(carried) :], strict=True):
            stack.append(item)
        iteration += 1
    return [*carried, *(stack.result() for stack in stacks)]


def _scan(node: Invocation, subgraphs: Subgraphs, inputs: Sequence[Value]) -> Sequence[Value]:
    layout = scan_layout(node.proto)
    states = inputs[: layout.states]
    scanned = [
        np.moveaxis(x, each.axis, 0)[:: -1 if each.reverse else 1]
        for x, each in zip(inputs[layout.states :], layout.inputs, strict=True)
    ]
    if len({len(x) for x in scanned}) > 1:
        raise ValueError("its scan inputs differ in length")
    stacks = [_Stack(output) for output in node["body"].output[layout.states :]]
    for step in range(len(scanned[0])):
        results = subgraphs["body"]([*states, *(x[step, ...] for x in scanned)])
        states = results[: layout.states]
        for stack, item in zip(stacks, results[layout.states :], strict=True):
            stack.append(item)
    outputs = zip(stacks, layout.outputs, strict=True)
    return [*states, *(stack.result(each.axis, each.reverse) for stack, each in outputs)]


def _sequence_map(
    node: Invocation, subgraphs: Subgraphs, inputs: Sequence[Value]
) -> Sequence[Value]:
    columns = [cast(list[Any], x) if isinstance(x, list) else [x] * len(inputs[0]) for x in inputs]
    rows = [subgraphs["body"](items) for items in zip(*columns, strict=True)]
    return [[row[position] for row in rows] for position in range(len(node["body"].output))]


DRIVERS: Mapping[str, Driver] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
