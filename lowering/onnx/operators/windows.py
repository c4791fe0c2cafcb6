"""The geometry that ONNX's convolutions and poolings share: strides, dilations and padding."""

import math
from dataclasses import dataclass

from clmlc._common.rounding import ceil_div
from clmlc.dialects.primitives import Shape
from clmlc.dialects.primitives.base import require
from clmlc.dialects.sizes import larger, least, most, smaller
from clmlc.dialects.sizes.relations import must_be_at_least
from clmlc.lowering.onnx.builder import Builder
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.tensor import Tensor

WINDOW_ATTRIBUTES = ("auto_pad", "kernel_shape", "pads", "strides")
"""With `dilations`, what this module reads."""


@dataclass(frozen=True)
class Geometry:
    """One entry for each spatial axis."""

    window: Shape
    strides: Shape
    dilations: Shape
    low: Shape
    high: Shape

    @property
    def spans(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilations, strict=True))

    @property
    def settings(self) -> tuple[Shape, Shape, Shape, Shape]:
        """In the order in which the sliding primitives take them."""
        return self.strides, self.dilations, self.low, self.high

    def positions(self, sizes: Shape, ceil_mode: bool = False) -> Shape:
        """How many windows lie along axes of these sizes."""
        counts: list[int] = []
        for axis, (size, stride) in enumerate(zip(sizes, self.strides, strict=True)):
            room = self.low[axis] + size + self.high[axis] - self.spans[axis]
            count = room // stride + 1
            # An extra window must start inside the input or its low padding. ONNX's shape
            # inference and ONNX Runtime divide towards zero, so a negative room also rounds up.
            if ceil_mode or not must_be_at_least(room, 0):
                fitting = smaller(
                    ceil_div(room, stride) + 1, ceil_div(self.low[axis] + size, stride)
                )
                count = larger(count, fitting)
            require(must_be_at_least(count, 0), "the window is larger than the padded input")
            counts.append(count)
        return tuple(counts)

    def reaching(self, sizes: Shape, counts: Shape) -> "Geometry":
        """The same windows, less the taps that never meet the input, and padded to fit whole."""
        axes: list[tuple[int, int, int]] = []
        for axis, (size, count) in enumerate(zip(sizes, counts, strict=True)):
            low, dilation = self.low[axis], self.dilations[axis]
            travel = larger(count - 1, 0) * self.strides[axis]
            taps = min(self.window[axis], ceil_div(max(most(low + size) - 1, 0), dilation) + 1)
            high = larger(travel + (taps - 1) * dilation + 1 - low - size, 0)
            skipped = min(max(least(low - travel), 0) // dilation, taps - 1)
            axes.append((taps - skipped, low - skipped * dilation, high))
        window, lows, highs = zip(*axes, strict=True)
        return Geometry(window, self.strides, self.dilations, lows, highs)

    def coordinate(self, builder: Builder, counts: Shape, axis: int) -> Tensor:
        """Where each tap of each window lies along `axis`. Broadcasts to [*counts, *window]."""
        shape = (*counts, *self.window)
        position, tap = (builder.positions(shape, each) for each in (axis, len(counts) + axis))
        return position * self.strides[axis] + tap * self.dilations[axis] - self.low[axis]

    def places(self, builder: Builder, sizes: Shape, counts: Shape) -> tuple[Tensor, Tensor]:
        """The row-major place of each tap as [windows, taps], and whether it is in the input."""
        place, is_inside = builder.constant(0, "int32"), builder.constant(True)
        for axis, size in enumerate(sizes):
            coordinate = self.coordinate(builder, counts, axis)
            place = place * size + coordinate
            is_inside &= (coordinate >= 0) & (coordinate < size)
        shape = math.prod(counts), math.prod(self.window)
        return place.reshape(*shape), is_inside.reshape(*shape)


def declared_geometry(node: Node, window: Shape) -> Geometry:
    """What the attributes say, leaving `auto_pad` aside."""
    rank = len(window)
    strides = node.integers("strides", ()) or (1,) * rank
    dilations = node.integers("dilations", ()) or (1,) * rank
    pads = node.integers("pads", ()) or (0,) * (2 * rank)
    require(rank > 0, "the input needs a batch, a channel and a spatial axis")
    require(
        len(strides) == len(dilations) == rank and len(pads) == 2 * rank,
        f"strides, dilations and pads do not fit {rank} spatial axes",
    )
    require(min(window + strides + dilations) > 0, "kernel, strides and dilations must be positive")
    require(max(window + strides + dilations + pads) < 2**31, "a size or a step is too large")
    return Geometry(window, strides, dilations, pads[:rank], pads[rank:])


def auto_pad(node: Node) -> str:
    if not node.text("auto_pad", "NOTSET"):
        return "NOTSET"
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def with_total_padding(geometry: Geometry, totals: list[int], mode: str) -> Geometry:
    """Splits each axis's padding evenly. The odd element goes last only for SAME_UPPER."""
    less = tuple(larger(total, 0) // 2 for total in totals)
    more = tuple((larger(total, 0) + 1) // 2 for total in totals)
    low, high = (less, more) if mode == "SAME_UPPER" else (more, less)
    return Geometry(geometry.window, geometry.strides, geometry.dilations, low, high)


def geometry_of(node: Node, x: Tensor, window: Shape) -> Geometry:
    """For a window that slides over `x`, with `auto_pad` resolved."""
    require(len(window) == x.rank - 2, f"a kernel of {list(window)} does not fit {list(x.shape)}")
    geometry, mode = declared_geometry(node, window), auto_pad(node)
    if mode == "NOTSET":
        return geometry
    totals = [
        0 if mode == "VALID" else (ceil_div(size, stride) - 1) * stride + span - size
        for size, stride, span in zip(x.shape[2:], geometry.strides, geometry.spans, strict=True)
    ]
    return with_total_padding(geometry, totals, mode)
