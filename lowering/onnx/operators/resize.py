"""Resize and Upsample. All coordinates are worked out at compile time, one axis at a time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from clmlc.dialects import primitives
from clmlc.dialects.dtypes import extremes
from clmlc.dialects.functions import Array
from clmlc.dialects.primitives import Spec
from clmlc.dialects.primitives.base import require, require_within_limits, resized
from clmlc.dialects.sizes import Size, symbols_of
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.indices import take
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()

MAX_TAPS = 2**24
"""Along one axis: the result's length times the inputs that each result is made of."""

_UNROLLED_TAPS = 4
_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


@dataclass(frozen=True)
class _Axis:
    index: int
    size: int
    length: int
    """The size after resizing."""
    scale: np.float32
    region: tuple[float, float] = (0.0, 1.0)

    def coordinates(self, transform: str) -> Array:
        """Where each result lies in the input. In float32, which decides how ties fall."""
        require(self.length <= MAX_TAPS, f"an axis of {self.length} is too long to resize to")
        index = np.arange(self.length, dtype=np.float32)
        centred = (index + 0.5) / self.scale - 0.5
        start, end = np.array(self.region, np.float32)
        match transform:
            case "asymmetric":
                return index / self.scale
            case "tf_half_pixel_for_nn":
                return (index + 0.5) / self.scale
            case "pytorch_half_pixel" if self.length == 1:
                return index
            case "half_pixel_symmetric":
                return centred + self.size / 2 * (1 - self.length / (self.scale * self.size))
            case "tf_crop_and_resize" if self.length == 1:
                return index + 0.5 * (start + end) * (self.size - 1)
            case "tf_crop_and_resize" | "align_corners":
                reach = index * (end - start) * (self.size - 1) / max(self.length - 1, 1)
                return start * (self.size - 1) + reach
            case _:
                return centred

    @property
    def is_whole(self) -> bool:
        """Whether the scale is exactly the ratio of the sizes."""
        if self.scale % 1 == 0 and self.length == self.size * int(self.scale):
            return True
        return bool(self.scale == np.float32(self.length) / np.float32(self.size))


@OPERATORS.define("Upsample")
def upsample(node: Node, x: Tensor, scales: Tensor | None = None) -> Tensor:
    factors = np.array(node.reals("scales")) if scales is None else scales.value()
    require(factors.size == x.rank, f"it needs {x.rank} scales, not {factors.size}")
    axes = [_scaled(x, axis, scale) for axis, scale in enumerate(factors.flat)]
    mode = node.choice("mode", "nearest", "linear", "bilinear").removeprefix("bi")
    return _resample(node, x, axes, mode, "asymmetric", "towards_input")


@OPERATORS.define(
    "Resize", note="from opset 19, `align_corners` needs scales that give whole sizes"
)
def resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> Tensor:
    if node.opset < 11:
        return upsample(node, x, roi)
    chosen = [x.axis(axis) for axis in node.integers("axes", range(x.rank))]
    given = [each for each in (scales, sizes) if each is not None and each.size]
    require(len(given) == 1, "it needs either scales or sizes")
    require(given[0].size == len(chosen), f"it needs {len(chosen)} scales or sizes")
    if given[0] is sizes:
        axes = _sized(node, x, chosen, given[0].integers())
    else:
        axes = [_scaled(x, *pair) for pair in zip(chosen, given[0].value().flat, strict=True)]
    transform = node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    if transform == "tf_crop_and_resize" and roi is not None and roi.size:
        regions = roi.value().reshape(2, len(axes)).T.tolist()
        axes = [
            replace(axis, region=tuple(region)) for axis, region in zip(axes, regions, strict=True)
        ]
    is_fractional = given[0] is scales and not all(axis.is_whole for axis in axes if axis.size)
    if transform == "align_corners" and node.opset >= 19 and is_fractional:
        raise Unsupported(
            "ONNX's reference and ONNX Runtime disagree on align_corners with scales that give "
            "fractional sizes; give sizes instead of scales"
        )
    rounding = node.choice(
        "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    )
    return _resample(
        node, x, axes, node.choice("mode", "nearest", "linear", "cubic"), transform, rounding
    )


def _scaled(x: Tensor, axis: int, factor: float) -> _Axis:
    scale = np.float32(factor)
    require(0 < scale < 2**31, f"a scale cannot be {factor}")
    if type(x.shape[axis]) is Size and scale % 1 == 0 and x.shape[axis] * int(scale) < 2**24:
        return _Axis(axis, x.shape[axis], x.shape[axis] * int(scale), scale)
    return _Axis(axis, x.shape[axis], int(scale * np.float32(x.shape[axis])), scale)


def _sized(node: Node, x: Tensor, axes: list[int], lengths: list[int]) -> list[_Axis]:
    sizes = [x.shape[axis] for axis in axes]
    scales = [np.float32(n) / np.float32(size or 1) for n, size in zip(lengths, sizes, strict=True)]
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy != "stretch":
        scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
        lengths = [int(scales[0] * size + 0.5) for size in sizes]
    return list(map(_Axis, axes, sizes, lengths, scales))


def _resample(
    node: Node, x: Tensor, axes: list[_Axis], mode: str, transform: str, rounding: str
) -> Tensor:
    shape = x.shape
    for axis in axes:
        shape = resized(shape, axis.index, axis.length)
    require_within_limits(Spec(shape, x.dtype))
    if 0 in shape:
        return node.builder.full(shape, 0, x.dtype)
    require(x.size, "it cannot make elements out of an empty tensor")
    if symbols_of(x.shape) and (mode, transform, rounding) == ("nearest", "asymmetric", "floor"):
        for axis in axes:
            x = x.repeat(axis.index, int(axis.scale))
        return x
    places = {axis: axis.coordinates(transform) for axis in axes}
    changed = [axis for axis in axes if not np.array_equal(places[axis], np.arange(axis.size))]
    if mode == "linear" and (named := _as_bilinear(node, x, changed, shape, transform)):
        return node.builder.apply(named, x)
    result = x if mode == "nearest" or x.is_float else x.cast(np.float32)
    # Shrinking first keeps what lies between the axes small.
    for axis in sorted(changed, key=lambda axis: (axis.scale, -axis.index)):
        if mode == "nearest":
            nearest = _nearest(places[axis], rounding, axis.scale).clip(0, axis.size - 1)
            result = take(result, node.builder.constant(nearest, np.int32), axis.index)
        else:
            result = _blend(result.widen(), axis.index, *_taps(node, axis, places[axis], mode))
    if result.is_float and not x.is_float:
        truncates = mode == "linear" and not node.flag("antialias")
        result = result.apply("trunc" if truncates else "round").clip(*extremes(x.dtype))
    result = result.cast(x.dtype)
    for axis in changed if transform == "tf_crop_and_resize" else ():
        is_outside = node.builder.constant((places[axis] < 0) | (places[axis] > axis.size - 1))
        fill = node.real("extrapolation_value", 0.0)
        result = is_outside.along(axis.index, x.rank).select(fill, result)
    return result


def _as_bilinear(
    node: Node, x: Tensor, changed: list[_Axis], shape: tuple[int, ...], transform: str
) -> primitives.ResizeBilinear | None:
    if transform == "pytorch_half_pixel" and all(axis.length > 1 for axis in changed):
        transform = "half_pixel"
    is_plain = transform in ("half_pixel", "asymmetric", "align_corners")
    fits = x.rank == 4 and all(axis.index >= 2 and axis.is_whole for axis in changed)
    if changed and is_plain and fits and x.is_float and not node.flag("antialias"):
        return primitives.ResizeBilinear(shape, transform)
    return None


def _nearest(places: Array, rounding: str, scale: np.float32) -> Array:
    if rounding == "towards_input":
        rounding = "ceil" if scale < 1 else "floor"
    match rounding:
        case "floor":
            return np.floor(places)
        case "ceil":
            return np.ceil(places)
        case "round_prefer_ceil":
            return np.floor(places.astype(np.float64) + 0.5)
        case _:
            return np.ceil(places.astype(np.float64) - 0.5)


def _taps(node: Node, axis: _Axis, places: Array, mode: str) -> tuple[Array, Array]:
    """The indices and the weights of the inputs that make each result, both [length, taps]."""
    squeeze = min(float(axis.scale), 1.0) if node.flag("antialias") else 1.0
    reach = math.ceil((1 if mode == "linear" else 2) / squeeze)
    require(2 * reach * axis.length <= MAX_TAPS, "the filter is too large")
    indices = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(indices - places[:, None]) * squeeze
    if mode == "linear":
        weights = np.maximum(1 - distance, 0)
    else:
        a = node.real("cubic_coeff_a", -0.75)
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        weights = np.where(distance <= 1, near, np.where(distance < 2, far, 0))
    if node.flag("exclude_outside"):
        weights = weights * ((indices >= 0) & (indices < axis.size))
    totals = weights.sum(1, keepdims=True)
    return indices.clip(0, axis.size - 1), weights / np.where(totals == 0, 1, totals)


def _blend(x: Tensor, axis: int, indices: Array, weights: Array) -> Tensor:
    index, weight = x.builder.constant(indices, np.int32), x.builder.constant(weights, x.dtype)
    if index.shape[1] > _UNROLLED_TAPS:
        spread = weight.reshape(*weight.shape, *(1,) * (x.rank - axis - 1))
        return (take(x, index, axis) * spread).sum([axis + 1]).squeeze(axis + 1)
    first, *rest = (
        take(x, index.at(1, tap), axis) * weight.at(1, tap).along(axis, x.rank)
        for tap in range(index.shape[1])
    )
    return sum(rest, first)
