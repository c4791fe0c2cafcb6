"""Recognises the convolutions that Winograd applies to."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Apply, Cast, Const, Expr, Load, Reduce, Where, Word, walk
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.dtypes import DType
from clmlc.dialects.functions import Array
from clmlc.passes.compute.dataflow import as_tensor
from clmlc.passes.compute.patterns import vector_axis
from clmlc.passes.compute.winograd import integers
from clmlc.passes.compute.winograd.transforms import (
    F2,
    F4,
    TAPS,
    WHOLE_F2,
    WHOLE_F4,
    Pair,
    Transform,
)
from clmlc.target import MATRIX_PRODUCTS, Target

_PRODUCTS = (("mul", np.float32), ("half_mul", np.float32), ("dot2_halves", np.int32))


@dataclass(frozen=True)
class Convolution:
    """An ungrouped 3x3 convolution with unit strides and constant weights."""

    stage: Stage
    function: str
    pixel: Expr
    weight: Load
    weight_dtype: DType
    """Of the transformed weights."""
    filters: Axis
    channels: Axis
    taps: tuple[Axis, Axis]
    batch: tuple[Axis, ...]
    rows: Axis
    columns: Axis

    @staticmethod
    def match(stage: Stage, target: Target) -> "Convolution | None":
        filters = vector_axis(stage)
        others = [axis for axis in stage.axes if axis != filters]
        match stage.reductions:
            case [Reduce("add", (a, b, c) as over, Apply(name, (x, Load(operands=()) as w)))] if (
                (name, w.dtype) in _PRODUCTS
                and filters is not None
                and filters not in x.axes
                and w.axes == frozenset((filters, *over))
                and as_tensor(w.tensor).constant is not None
                and len(stage.stores) == 1
                and len(others) >= 2
            ):
                dtype = as_tensor(w.tensor).dtype if target.kind == "gpu" else w.dtype
                for channels, taps in ((a, (b, c)), (c, (a, b))):
                    if _slides(x, others[-2:], taps):
                        axes = filters, channels, taps, tuple(others[:-2]), others[-2], others[-1]
                        return Convolution(stage, name, x, w, dtype, *axes)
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

    def tile_counts(self, down: Transform, across: Transform) -> tuple[int, int]:
        tall = ceil_div(self.rows.extent, down.outputs)
        return tall, ceil_div(self.columns.extent, across.outputs)

    def weight_places(self) -> list[Array]:
        """Subscripts that arrange the weights by filter, channel and taps."""
        axes = (self.filters, self.channels, *self.taps)
        grid = dict(zip(axes, np.indices([axis.extent for axis in axes], sparse=True), strict=True))
        return [np.asarray(part.evaluate(grid)) for part in self.weight.indices]

    def transforms(self, target: Target) -> list[Pair]:
        """All that may be used."""
        if self.in_integers:
            constant = as_tensor(self.weight.tensor).constant
            assert constant is not None
            taps = integers.halves_of(constant.array[tuple(self.weight_places())])
            bounds = integers.bounds(integers.range_of_halves(self.pixel), taps)
            whole = WHOLE_F2, WHOLE_F4
            return [x for x in product(whole, whole) if bounds.allow(x)]
        if self.weight_dtype != np.float32:
            # F(4, 3) would magnify their rounding, and matrix units do better without either.
            is_half = self.weight_dtype == np.float16
            return [(F2, F2)] if is_half and MATRIX_PRODUCTS not in target.features else []
        pairs = list(product((F2, F4), (F2, F4)))
        if target.kind == "cpu":
            return pairs
        return [(a, b) for a, b in pairs if a.inputs * b.inputs <= target.vector_registers]


def _slides(pixel: Expr, places: list[Axis], taps: tuple[Axis, Axis]) -> bool:
    """Whether `pixel` is an element, perhaps padded, that each tap moves as its place does."""
    load = pixel.then if isinstance(pixel, Where) and isinstance(pixel.otherwise, Const) else pixel
    load = load.operands[0] if isinstance(load, Word | Cast) else load
    return (
        isinstance(load, Load)
        and not load.operands
        and all(
            tap.extent == TAPS
            and part.stride(tap) is not None
            and part.stride(tap) == part.stride(axis)
            for axis, tap in zip(places, taps, strict=True)
            for node in walk([pixel])
            for part in node.indices
        )
    )
