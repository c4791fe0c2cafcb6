"""Pooling."""

import math
from dataclasses import replace

import numpy as np

from clmlc.dialects import primitives
from clmlc.dialects.primitives import Shape
from clmlc.dialects.primitives.base import require, require_shape
from clmlc.dialects.sizes import larger, most
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.indices import (
    checked_indices,
    scatter_rows,
    take,
    top_indices,
)
from clmlc.lowering.onnx.operators.windows import (
    Geometry,
    auto_pad,
    declared_geometry,
    geometry_of,
)
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


def _windows(node: Node, x: Tensor) -> tuple[Tensor, Geometry, Shape]:
    """The input from its first window on, the geometry, and how many windows each axis has."""
    geometry, mode = geometry_of(node, x, node.integers("kernel_shape")), auto_pad(node)
    is_same = mode.startswith("SAME")
    counts = geometry.positions(x.shape[2:], node.flag("ceil_mode") and not is_same)
    for axis, (stride, span) in enumerate(zip(geometry.strides, geometry.spans, strict=True)):
        if is_same and stride - span > 1:
            # Unlike a convolution's, a pool's padding may be negative, which centres the windows.
            spare = x.shape[2 + axis] - (counts[axis] - 1) * stride - span
            x = x.slice(2 + axis, larger(spare - (mode == "SAME_LOWER"), 0) // 2)
    return x, geometry, counts


def _trimmed(geometry: Geometry, x: Tensor, counts: Shape) -> Geometry:
    """A window that is larger than the input need cost no more than the input."""
    reaching = geometry.reaching(x.shape[2:], counts)
    return geometry if reaching.window == geometry.window else reaching


def _pool(x: Tensor, geometry: Geometry, counts: Shape, kind: str, count_pads: bool) -> Tensor:
    shape = (*x.shape[:2], *counts)
    if 0 in counts:
        return x.builder.full(shape, 0, x.dtype)
    primitive = primitives.Pool(*geometry.settings, kind, geometry.window, count_pads, shape)
    return x.builder.apply(primitive, x)


def _window_sums(x: Tensor, geometry: Geometry, counts: Shape) -> Tensor:
    reaching = geometry.reaching(x.shape[2:], counts)
    return _pool(x, reaching, counts, "average", True) * math.prod(reaching.window)


@OPERATORS.define("AveragePool", note="not `ceil_mode`, `count_include_pad` and dilations at once")
def average_pool(node: Node, x: Tensor) -> Tensor:
    return averaged(node, x, counts_overhang=node.opset < 19 and not node.flag("ceil_mode"))


def averaged(node: Node, x: Tensor, counts_overhang: bool) -> Tensor:
    """With `counts_overhang`, `count_include_pad` also counts what lies beyond the padding."""
    x, geometry, counts = _windows(node, x)
    trimmed = _trimmed(geometry, x, counts)
    if not node.flag("count_include_pad") or 0 in counts:
        return _pool(x, trimmed, counts, "average", False)
    extents = [sum(each) for each in zip(geometry.low, x.shape[2:], geometry.high, strict=True)]
    beyond = [
        (count - 1) * stride + span - extent
        for count, stride, span, extent in zip(
            counts, geometry.strides, geometry.spans, extents, strict=True
        )
    ]
    if max(geometry.dilations) > 1 and any(each > 0 for each in beyond):
        raise Unsupported(
            "ONNX's tests and ONNX Runtime disagree on count_include_pad with ceil_mode and "
            "dilations; pad the input explicitly"
        )
    if trimmed is geometry and not (counts_overhang and max(map(most, beyond)) > 0):
        return _pool(x, geometry, counts, "average", True)
    sums = _window_sums(x.widen(), geometry, counts)
    divisor = sums.like(1)
    for axis, taps in enumerate(geometry.window):
        starts = node.builder.positions(counts, axis, sums.dtype) * geometry.strides[axis]
        divisor *= taps if counts_overhang else (extents[axis] - starts).minimum(taps)
    return (sums / divisor).cast(x.dtype)


@OPERATORS.define("MaxPool")
def max_pool(node: Node, x: Tensor) -> tuple[Tensor, Tensor | None]:
    rest, geometry, counts = _windows(node, x)
    geometry = _trimmed(geometry, rest, counts)
    pooled = _pool(rest, geometry, counts, "max", False)
    if not node.wants(1):
        return pooled, None
    sizes, planes = x.shape[2:], math.prod(x.shape[:2])
    lows = zip(geometry.low, rest.shape[2:], sizes, strict=True)
    geometry = replace(geometry, low=tuple(low + kept - size for low, kept, size in lows))
    places, is_inside = geometry.places(node.builder, sizes, pooled.shape[2:])
    # A tap in the padding repeats the window's first real tap, so it cannot change the winner.
    first = is_inside.select(places, math.prod(sizes) - 1).reduce("min", [1])
    places = is_inside.select(places, first)
    winner = top_indices(take(x.reshape(planes, math.prod(sizes)), places, 1), 2, 1, True)
    place = places.gather(winner.shape, 1, winner).cast(np.int64)
    if node.flag("storage_order"):
        column_major = node.builder.iota((math.prod(sizes),), 0, np.int64).reshape(*sizes[::-1])
        place = take(column_major.transpose(*range(len(sizes))[::-1]).reshape(-1), place, 0)
    plane = node.builder.positions(place.shape, 0, np.int64)
    return pooled, (plane * math.prod(sizes) + place).reshape(*pooled.shape)


@OPERATORS.define("LpPool", widen=True)
def lp_pool(node: Node, x: Tensor) -> Tensor:
    order = node.integer("p", 2)
    return _window_sums(*_windows(node, abs(x).apply("pow", order))).apply("pow", 1 / order)


@OPERATORS.define("GlobalAveragePool", widen=True)
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank))


@OPERATORS.define("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return x.reduce("max", range(2, x.rank))


@OPERATORS.define("GlobalLpPool", widen=True)
def global_lp_pool(node: Node, x: Tensor) -> Tensor:
    order = node.integer("p", 2)
    return abs(x).apply("pow", order).sum(range(2, x.rank)).apply("pow", 1 / order)


@OPERATORS.define("MaxUnpool")
def max_unpool(node: Node, x: Tensor, indices: Tensor, shape: Tensor | None = None) -> Tensor:
    geometry = declared_geometry(node, node.integers("kernel_shape"))
    require(len(geometry.window) == x.rank - 2, "the kernel does not fit the input")
    require_shape("the indices", indices.spec, x.shape)
    sizes = (
        (size - 1) * geometry.strides[a] + geometry.window[a] - geometry.low[a] - geometry.high[a]
        for a, size in enumerate(x.shape[2:])
    )
    natural = (*x.shape[:2], *sizes)
    target = natural if shape is None else tuple(shape.integers())
    zeros = node.builder.full((math.prod(target), 1), 0, x.dtype)
    places = checked_indices(indices, zeros.size).reshape(x.size)
    return scatter_rows(zeros, places, x.reshape(x.size, 1), "replace").reshape(*target)


@OPERATORS.define("Col2Im")
def col2im(node: Node, columns: Tensor, image_shape: Tensor, block_shape: Tensor) -> Tensor:
    sizes = tuple(image_shape.integers())
    geometry = declared_geometry(node, tuple(block_shape.integers()))
    taps, counts = math.prod(geometry.window), geometry.positions(sizes)
    require(
        columns.rank == 3 and columns.shape[1] % taps == 0,
        f"the input must be [batch, channels * {taps}, blocks]",
    )
    batch, channels = columns.shape[0], columns.shape[1] // taps
    require_shape("the input", columns.spec, (batch, channels * taps, math.prod(counts)))
    places, is_inside = geometry.places(node.builder, sizes, counts)
    pixels = math.prod(sizes)
    updates = columns.reshape(batch * channels, taps, math.prod(counts)).transpose(2, 1, 0)
    # Taps in the padding land in one spare row.
    image = scatter_rows(
        node.builder.full((pixels + 1, batch * channels), 0, columns.dtype),
        is_inside.select(places, pixels).reshape(places.size),
        updates.reshape(places.size, batch * channels),
        "add",
    )
    return image.slice(0, 0, pixels).transpose(1, 0).reshape(batch, channels, *sizes)
