"""Recognises the convolutions that Winograd applies to."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Apply, Cast, Const, Expr, Load, Reduce, Where, Word, walk
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.dtypes import DType
from clmlc.dialects.functions import Array
from clmlc.dialects.sizes import symbols_of
from clmlc.passes.compute.dataflow import as_tensor
from clmlc.passes.compute.patterns import vector_axis
from clmlc.passes.compute.winograd import integers
from clmlc.passes.compute.winograd.strides import with_unit_strides
from clmlc.passes.compute.winograd.transforms import (
    F2,
    F4,
    F6,
    F8,
    WHOLE_F2,
    WHOLE_F4,
    Transform,
    Transforms,
    variants,
)
from clmlc.target import MATRIX_PRODUCTS, Target

_PRODUCTS = (("mul", np.float32), ("half_mul", np.float32), ("dot2_halves", np.int32))
_FAMILIES = {1: (F2, F4, F6, F8), 2: (F2, F4)}
"""By the sides of the window, along each of which rounding errors grow."""


class Side(NamedTuple):
    """An axis of the window. Each `tap` moves the pixel as `step` of the `place` would."""

    place: Axis
    tap: Axis
    step: int
    """Negative in a transposed convolution."""

    @property
    def dilation(self) -> int:
        return abs(self.step)

    def tiles(self, transform: Transform) -> int:
        """A tile's outputs lie `dilation` apart, and as many tiles are woven together."""
        return ceil_div(self.place.extent, transform.outputs * self.dilation)


@dataclass(frozen=True)
class Convolution:
    """An ungrouped convolution with constant weights, and unit strides along its window.

    Each phase of a transposed convolution is one, and they share their inputs.
    """

    stage: Stage
    function: str
    pixel: Expr
    weight: Load
    exists: tuple[Index, ...]
    """Where a weight is not zero. Some phases may have a tap less than the others."""
    weight_dtype: DType
    """Of the transformed weights."""
    filters: Axis
    phases: tuple[Axis, ...]
    """The other axes that choose a filter."""
    channels: Axis
    batch: tuple[Axis, ...]
    sides: tuple[Side, ...]

    @staticmethod
    def match(stage: Stage, target: Target) -> "Convolution | None":
        filters = vector_axis(stage)
        stage = with_unit_strides(stage) if target.kind == "cpu" else stage
        match [(node.kind, node.over, *_term(node)) for node in stage.reductions]:
            case [("add", over, exists, Apply(name, (x, Load(operands=()) as w)))] if (
                (name, w.dtype) in _PRODUCTS
                and filters is not None
                and w.axes.issuperset((filters, *over))
                and w.axes & x.axes == frozenset(over)
                and all(each.axes <= w.axes and not each.symbols for each in exists)
                and not symbols_of(axis.extent for axis in w.axes)
                and as_tensor(w.tensor).constant is not None
                and len(stage.stores) == 1
                and _is_an_element(x)
            ):
                dtype = as_tensor(w.tensor).dtype if target.kind == "gpu" else w.dtype
                phases = tuple(axis for axis in stage.axes if axis in w.axes and axis != filters)
                places = [axis for axis in stage.axes if axis not in w.axes]
                found = {tap: _side(x, places, tap) for tap in over}
                sides = tuple(filter(None, found.values()))
                channels = [axis for axis in over if not found[axis]]
                batch = tuple(axis for axis in places if all(axis != s.place for s in sides))
                is_window = len(sides) in _FAMILIES and len(sides) + len(batch) == len(places)
                if is_window and len(channels) == 1 and filters in stage.axes:
                    axes = filters, phases, channels[0], batch, sides
                    return Convolution(stage, name, x, w, exists, dtype, *axes)
            case _:
                pass
        return None

    @property
    def in_integers(self) -> bool:
        return self.weight.dtype.kind == "i"

    @property
    def tile_dtype(self) -> DType:
        """Of the transformed inputs, and of their products."""
        return np.dtype(np.float16) if self.function == "half_mul" else self.weight.dtype

    def weight_places(self) -> list[Array]:
        """Subscripts that arrange the weights by filter, channel, phases, and taps in the order
        of their pixels."""
        places = zip(self.weight.indices, as_tensor(self.weight.tensor).shape, strict=True)
        return [np.clip(self._evaluated(part), 0, size - 1) for part, size in places]

    def weight_mask(self) -> Array:
        """Which of those exist."""
        return reduce(
            np.logical_and, (self._evaluated(x) >= 0 for x in self.exists), np.ones(1, bool)
        )

    def _evaluated(self, index: Index) -> Array:
        axes = (self.filters, self.channels, *self.phases, *(side.tap for side in self.sides))
        grid = dict(zip(axes, np.indices([axis.extent for axis in axes], sparse=True), strict=True))
        grid.update({side.tap: np.flip(grid[side.tap]) for side in self.sides if side.step < 0})
        return np.asarray(index.evaluate(grid))

    def transforms(self, target: Target) -> list[Transforms]:
        """All that may be used."""
        taps = [side.tap.extent for side in self.sides]
        if self.in_integers:
            constant = as_tensor(self.weight.tensor).constant
            if constant is None or self.exists or set(taps) != {WHOLE_F2.taps}:
                return []
            weights = integers.halves_of(constant.array[tuple(self.weight_places())])
            bounds = integers.bounds(integers.range_of_halves(self.pixel), weights)
            return [x for x in product((WHOLE_F2, WHOLE_F4), repeat=len(taps)) if bounds.allow(x)]
        family = _FAMILIES[len(taps)]
        if self.weight_dtype != np.float32:
            # F(4, 3) would magnify their rounding, and matrix units do better without either.
            is_half = self.weight_dtype == np.float16
            family = (F2,) if is_half and MATRIX_PRODUCTS not in target.features else ()
        found = list(product(*(variants(family, count) for count in taps)))
        if target.kind == "cpu":
            return found
        return [x for x in found if prod(each.inputs for each in x) <= target.vector_registers]


def _term(node: Reduce) -> tuple[tuple[Index, ...], Expr]:
    """The conditions under which a sum has a term, and that term."""
    match node.body:
        case Where(conditions, term, Const(value=0)):
            return conditions, term
        case _:
            return (), node.body


def _is_an_element(pixel: Expr) -> bool:
    """Perhaps padded or converted."""
    load = pixel.then if isinstance(pixel, Where) and isinstance(pixel.otherwise, Const) else pixel
    load = load.operands[0] if isinstance(load, Word | Cast) else load
    return isinstance(load, Load) and not load.operands


def _side(pixel: Expr, places: list[Axis], tap: Axis) -> Side | None:
    """If `tap` moves `pixel` along one of `places`."""
    indices = [part for node in walk([pixel]) for part in node.indices]
    for place in places:
        match [(part.stride(tap), part.stride(place)) for part in indices if tap in part.axes]:
            case [(int(moved), int(unit)), *_] if unit and all(
                (stride := part.stride(place)) is not None
                and part.stride(tap) == stride * (moved // unit)
                for part in indices
            ):
                return Side(place, tap, moved // unit)
            case _:
                pass
    return None
