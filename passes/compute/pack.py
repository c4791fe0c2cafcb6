"""Lays constants out in the order in which their kernel reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from clmlc._common.contents import content_hash, content_hashes, derived
from clmlc._common.mapped import LARGE_BYTES, PIECE_BYTES, is_spooled, spool
from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Body, Stage
from clmlc.dialects.compute.formula import Expr, Load, word_axis
from clmlc.dialects.compute.index import Axis, Index, flatten
from clmlc.dialects.compute.matrix import PAIR_BYTES
from clmlc.dialects.functions import Array
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, as_tensor
from clmlc.passes.compute.patterns import loop_loads, vector_axis

_MAX_GROWTH = 2
"""Packing may repeat or pad elements, up to this factor or up to `_SMALL` elements."""
_SMALL = 1 << 16


@dataclass(frozen=True)
class PackConstants(DataflowPass):
    """Packs weights into panels as wide as a register tile, so that loops read them in sequence."""

    name = "compute-pack-constants"

    def transform(self, flow: Dataflow) -> None:
        packed: dict[object, FlowTensor] = {}
        for node in flow.nodes:
            grid = node.body.grid
            body = Body(tuple(_pack(stage, grid, packed) for stage in node.body.stages), grid)
            # Each load of a constant is packed apart, and so takes an argument of its own.
            if len(body.tensors) <= flow.target.max_arguments:
                node.update(body)
        # Each will be named by its hash, and together they can use every core.
        arrays = (each.constant.array for each in packed.values() if each.constant is not None)
        content_hashes([array for array in arrays if is_spooled(array)])


@dataclass(frozen=True)
class _Digit:
    """A dimension of a packed constant, which counts `axis` in steps of `weight`."""

    axis: Axis
    weight: int
    extent: int

    @property
    def index(self) -> Index:
        return Index.of(self.axis) // self.weight % self.extent


def _pack(stage: Stage, grid: Sequence[Axis], packed: dict[object, FlowTensor]) -> Stage:
    vector = vector_axis(stage)
    in_loops = {load for load, _ in loop_loads(stage)}

    def visit(node: Expr) -> Expr:
        if not isinstance(node, Load) or node.operands or vector is None or vector not in node.axes:
            return node
        tensor = as_tensor(node.tensor)
        if tensor.constant is None or tensor.layout.block is not None:
            return node
        if word_axis(node) or any(part.symbols for part in node.indices):
            return node
        streamed = node in in_loops and vector in stage.axes
        if not streamed and _is_contiguous(node, stage, vector):
            return node
        digits = _digits(stage, grid, vector, node)
        spare = 0 if _is_contiguous(node, stage, vector) else _SMALL
        if prod(digit.extent for digit in digits) > max(_MAX_GROWTH * tensor.size, spare):
            return node
        key = (tensor, node.subscripts, tuple(digits))
        if key not in packed:
            array = _packed(tensor.constant.value.data.view, node.indices, digits)
            packed[key] = FlowTensor.of_array(array, tensor.constant)
        position = flatten([digit.index for digit in digits], [digit.extent for digit in digits])
        return packed[key].load([position])

    return stage.rewritten(visit)


def _is_contiguous(load: Load, stage: Stage, vector: Axis) -> bool:
    address = as_tensor(load.tensor).layout.address(load.indices)
    return address.stride(vector) == 1 and vector.extent % stage.schedule.span(vector.name) == 0


def _digits(stage: Stage, grid: Sequence[Axis], vector: Axis, load: Load) -> list[_Digit]:
    """The loops around the load, outermost first."""
    schedule = stage.schedule
    order = [split.axis for split in schedule.splits]
    parallel = sorted(stage.axes, key=lambda a: order.index(a.name) if a.name in order else -1)
    reduced = dict.fromkeys(axis for node in stage.reductions for axis in node.over)
    # The parts of a split sum go inside a panel, which keeps the bytes those of the whole sum.
    summed = {axis for i in load.indices if not i.axes.isdisjoint(reduced) for axis in i.axes}
    around = sorted((*grid, *parallel), key=lambda axis: axis in summed and axis != vector)
    panel = schedule.span(vector.name) * schedule.split(vector.name).items
    # For a matrix unit, a work-item reads a few bytes of each of two neighbouring columns.
    run = PAIR_BYTES // as_tensor(load.tensor).dtype.itemsize if schedule.matrix else schedule.width
    widths = {schedule.strip: run, vector.name: panel}
    if schedule.matrix:
        reduced = sorted(reduced, key=lambda axis: axis.name == schedule.strip)
    outer: list[_Digit] = []
    inner: list[_Digit] = []
    for axis in (*around, *reduced):
        if axis in load.axes:
            width = widths.get(axis.name, 1)
            outer.append(_Digit(axis, width, ceil_div(axis.extent, width)))
            if width > 1:
                inner.append(_Digit(axis, 1, width))
    digits = outer + sorted(
        inner, key=lambda digit: (digit.axis == vector) != bool(schedule.matrix)
    )
    return [digit for digit in digits if digit.extent > 1]


def _packed(array: Array, index: Sequence[Index], digits: Sequence[_Digit]) -> Array:
    """Flat, so that equal bytes are one constant however the loops around them are cut."""
    shape = [digit.extent for digit in digits]
    values: dict[Axis, Array] = {}
    for digit, counter in zip(digits, np.indices(shape, sparse=True), strict=True):
        values[digit.axis] = values.get(digit.axis, 0) + counter * digit.weight
    places = [
        np.array(np.clip(i.evaluate(values), 0, n - 1), ndmin=max(len(shape), 1))
        for i, n in zip(index, array.shape, strict=True)
    ]

    def make() -> Array:
        pieces = partial(_gather, array, places, shape or [1])
        return spool(prod(shape) * array.itemsize, pieces).view(array.dtype)

    # The places say what the loops do, whatever this plan calls its axes.
    return derived([array], ("pack", *shape, *map(content_hash, places)), make)


def _gather(array: Array, places: Sequence[Array], shape: Sequence[int]) -> Iterator[Array]:
    """`array[places]`, broadcast to `shape`, a few rows at a time."""
    rows = max(1, PIECE_BYTES // max(1, prod(shape[1:]) * array.itemsize))
    for start in range(0, shape[0], rows):
        part = [place[start : start + rows] if len(place) > 1 else place for place in places]
        piece = _strided(array, part) if array.nbytes >= LARGE_BYTES else None
        size = min(rows, shape[0] - start), *shape[1:]
        yield np.broadcast_to(array[tuple(part)] if piece is None else piece, size)


def _strided(array: Array, places: Sequence[Array]) -> Array | None:
    """`array[places]` as a view, which is far faster to copy, if the places are evenly spaced."""
    shape = np.broadcast_shapes(*(place.shape for place in places))
    strides = np.zeros(len(shape), np.int64)
    for place, stride in zip(places, array.strides, strict=True):
        for axis in np.flatnonzero(np.array(place.shape) > 1):
            steps = np.diff(place, axis=axis)
            if (steps != steps.flat[0]).any():
                return None
            strides[axis] += int(steps.flat[0]) * stride
    corner = array[tuple(slice(place.flat[0], None) for place in places)]
    return np.lib.stride_tricks.as_strided(corner, shape, strides.tolist(), writeable=False)
