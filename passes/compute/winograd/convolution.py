"""Recognises the convolutions that Winograd applies to, and says whether it pays."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.formula import Apply, Expr, Load, Reduce, Word
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.functions import Array
from clmlc.dialects.sizes import (
    typical,
)
from clmlc.passes.compute import machine
from clmlc.passes.compute.dataflow import as_tensor
from clmlc.passes.compute.patterns import extent, vector_axis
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
from clmlc.target import Target

_REQUIRED_GAIN = 0.92
"""Winograd rounds a little more, so it has to win clearly."""
_PRODUCTS = (("mul", np.float32), ("dot2_halves", np.int32))


@dataclass(frozen=True)
class Convolution:
    """An ungrouped 3x3 convolution with unit strides and constant weights."""

    stage: Stage
    total: Reduce
    pixel: Expr
    weight: Load
    filters: Axis
    batch: tuple[Axis, ...]
    rows: Axis
    columns: Axis

    @staticmethod
    def match(stage: Stage) -> "Convolution | None":
        filters = vector_axis(stage)
        match stage.reductions:
            case [Reduce("add", (_, *taps), Apply(name, (x, Load() as w))) as total] if (
                (name, total.dtype) in _PRODUCTS
                and isinstance(load := x.body if isinstance(x, Word) else x, Load)
                and [tap.extent for tap in taps] == [TAPS, TAPS]
                and filters is not None
                and filters not in x.axes
                and w.axes == frozenset((filters, *total.over))
                and as_tensor(w.tensor).constant is not None
                and not (load.operands or w.operands)
                and len(stage.stores) == 1
            ):
                others = [axis for axis in stage.axes if axis != filters]
                if len(others) >= 2 and all(
                    part.stride(axis) is not None and part.stride(axis) == part.stride(tap)
                    for axis, tap in zip(others[-2:], taps, strict=True)
                    for part in load.indices
                ):
                    return Convolution(
                        stage, total, x, w, filters, tuple(others[:-2]), *others[-2:]
                    )
            case _:
                pass
        return None

    @property
    def channels(self) -> Axis:
        return self.total.over[0]

    def tile_counts(self, down: Transform, across: Transform) -> tuple[int, int]:
        return ceil_div(self.rows.extent, down.outputs), ceil_div(
            self.columns.extent, across.outputs
        )

    @property
    def in_integers(self) -> bool:
        return self.total.dtype.kind == "i"

    def weight_places(self) -> list[Array]:
        """Subscripts that arrange the weights by filter, channel and taps."""
        axes = (self.filters, *self.total.over)
        grid = dict(zip(axes, np.indices([axis.extent for axis in axes], sparse=True), strict=True))
        return [np.asarray(part.evaluate(grid)) for part in self.weight.indices]

    def transforms(self) -> list[Pair]:
        """All that may be used, down and across."""
        if not self.in_integers:
            return list(product((F2, F4), repeat=2))
        constant = as_tensor(self.weight.tensor).constant
        assert constant is not None
        taps = integers.halves_of(constant.array[tuple(self.weight_places())])
        bounds = integers.bounds(integers.range_of_halves(self.pixel), taps)
        return [x for x in product((WHOLE_F2, WHOLE_F4), repeat=2) if bounds.allow(x)]

    def best_transforms(self, target: Target) -> Pair | None:
        """The cheapest transforms down and across, if they beat the direct method."""
        pixels = extent((*self.batch, self.rows, self.columns))
        direct = self._products_cycles(target, 1, pixels, self.channels.extent * TAPS**2)
        costs = {pair: self._cycles(target, *pair) for pair in self.transforms()}
        best = min(costs, key=costs.__getitem__, default=None)
        return best if best and costs[best] < _REQUIRED_GAIN * direct else None

    def _products_cycles(self, target: Target, count: int, rows: int, depth: int) -> float:
        """For `count` matrix products, in cycles summed over the cores."""
        vectors = ceil_div(self.filters.extent, target.vector_lanes)
        cycles = count * machine.product_cycles(rows, vectors, depth, target)
        return machine.with_traffic(cycles, 4 * count * depth * self.filters.extent, target)

    def _cycles(self, target: Target, down: Transform, across: Transform) -> float:
        tall, wide = map(typical, self.tile_counts(down, across))
        tiles, points = extent(self.batch) * tall * wide, down.inputs * across.inputs
        vectors = sum(
            ceil_div(a.extent, target.vector_lanes) for a in (self.channels, self.filters)
        )
        transform = down.inputs * across.instructions + across.inputs * down.instructions
        return (
            self._products_cycles(target, points, tiles, self.channels.extent)
            + tiles * vectors * transform
            + target.rates.cpu_launch_cycles * target.compute_units
        )
