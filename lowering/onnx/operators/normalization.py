"""Normalisations."""

import math
from collections.abc import Iterable

import numpy as np

from clmlc.dialects import primitives
from clmlc.dialects.primitives.base import require
from clmlc.dialects.sizes.relations import must_equal, must_match
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


def standardised(x: Tensor, axes: Iterable[int], epsilon: float) -> Tensor:
    return x.builder.apply(primitives.LayerNorm(x.axes(axes), epsilon), x)


def moments(x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    axes = x.axes(axes)
    mean = x.mean(axes)
    centred = x - mean
    return mean, (centred * centred).mean(axes)


@OPERATORS.define("BatchNormalization")
def batch_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
) -> tuple[Tensor, ...]:
    rows = x
    if x.rank == 1 or not node.flag("spatial", True):
        rows = x.reshape(x.shape[0], math.prod(x.shape[1:]))
    if any(each.dtype != x.dtype for each in (scale, bias, mean, variance)):
        rows = rows.widen()
    running: list[Tensor] = []
    if node.flag("training_mode"):
        momentum = node.real("momentum", 0.9)
        current = moments(rows.widen(), [0, *range(2, rows.rank)])
        for old, new in zip((mean, variance), current, strict=True):
            blend = old.cast(new.dtype) * momentum + new.reshape(*old.shape) * (1 - momentum)
            running.append(blend.cast(old.dtype))
        mean, variance = current
    parameters = (p.reshape(p.size).cast(rows.dtype) for p in (scale, bias, mean, variance))
    result = node.builder.apply(primitives.BatchNorm(node.real("epsilon", 1e-5)), rows, *parameters)
    return result.cast(x.dtype).reshape(*x.shape), *running


@OPERATORS.define("LayerNormalization")
def layer_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    axes = range(x.axis(node.integer("axis", -1)), x.rank)
    epsilon, wide = node.real("epsilon", 1e-5), x.widen()
    result = affine(standardised(wide, axes, epsilon), scale, bias).cast(x.dtype)
    if not (node.wants(1) or node.wants(2)):
        return (result,)
    mean, variance = moments(wide, axes)
    stash = node.dtype("stash_type", np.dtype(np.float32))
    return result, mean.cast(stash), (1 / (variance + epsilon).apply("sqrt")).cast(stash)


def affine(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    """Scales and shifts in the dtype of `x`, whose shape the parameters must not enlarge."""
    result = x * scale.cast(x.dtype)
    result = result if bias is None else result + bias.cast(x.dtype)
    require(
        must_match(result.shape, x.shape), f"the scale and bias do not broadcast to {list(x.shape)}"
    )
    return result


@OPERATORS.define("RMSNormalization")
@OPERATORS.define("SimplifiedLayerNormalization", attributes=("axis", "epsilon", "stash_type"))
def rms_normalization(node: Node, x: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    axes = range(x.axis(node.integer("axis", -1)), x.rank)
    wide = x.widen()
    inverse = inverse_rms(wide, axes, node.real("epsilon", 1e-5))
    stash = node.dtype("stash_type", np.dtype(np.float32))
    return affine(wide * inverse, scale, None).cast(scale.dtype), inverse.cast(stash)


def inverse_rms(x: Tensor, axes: Iterable[int], epsilon: float) -> Tensor:
    return 1 / ((x * x).mean(axes) + epsilon).apply("sqrt")


@OPERATORS.define("InstanceNormalization", widen=True)
def instance_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    normalised = standardised(x, range(2, x.rank), node.real("epsilon", 1e-5))
    return affine(normalised, scale.along(1, x.rank), bias.along(1, x.rank))


@OPERATORS.define("GroupNormalization", widen=True)
def group_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    groups = node.integer("num_groups")
    require(
        x.rank >= 2 and groups > 0 and must_equal(x.shape[1] % groups, 0),
        f"the channels of {list(x.shape)} do not divide into {groups} groups",
    )
    size = x.shape[1] // groups
    grouped = x.reshape(x.shape[0], groups, size, *x.shape[2:])
    normalised = standardised(grouped, range(2, grouped.rank), node.real("epsilon", 1e-5))
    if node.opset < 21:
        scale, bias = scale.repeat(0, size), bias.repeat(0, size)
    return affine(normalised.reshape(*x.shape), scale.along(1, x.rank), bias.along(1, x.rank))


@OPERATORS.define("MeanVarianceNormalization", widen=True)
def mean_variance_normalization(node: Node, x: Tensor) -> Tensor:
    mean, variance = moments(x, node.integers("axes", (0, 2, 3)) or range(x.rank))
    return (x - mean) / (variance.apply("sqrt") + node.real("epsilon", 1e-9))


@OPERATORS.define("LpNormalization", widen=True)
def lp_normalization(node: Node, x: Tensor) -> Tensor:
    axes, order = [node.integer("axis", -1)], node.integer("p", 2)
    require(order in (1, 2), f"p must be 1 or 2, not {order}")
    norm = abs(x).sum(axes) if order == 1 else (x * x).sum(axes).apply("sqrt")
    return norm.eq(0).select(0, x / norm)


@OPERATORS.define("LRN", widen=True)
def local_response_normalization(node: Node, x: Tensor) -> Tensor:
    size = node.integer("size")
    require(x.rank >= 2, "the input needs a channel axis")
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], math.prod(x.shape[2:]))
    padding = ((size - 1) // 2, 0), (size // 2, 0)
    across = primitives.Pool((1, 1), (1, 1), *padding, "average", (size, 1), True, squares.shape)
    mean = node.builder.apply(across, squares).reshape(*x.shape)
    divisor = mean * node.real("alpha", 1e-4) + node.real("bias", 1.0)
    return x * divisor.apply("pow", -node.real("beta", 0.75))
