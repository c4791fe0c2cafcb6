"""Activation functions."""

import math

from clmlc.dialects.dtypes import extremes, float_limits
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.named_activations import activate, default_parameters
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


@OPERATORS.define("Clip")
def clip(node: Node, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    lowest, highest = extremes(x.dtype)
    if x.is_float:
        highest = float(float_limits(x.dtype).max)
        lowest = -highest
    return x.clip(
        node.real("min", lowest) if low is None else low.scalar(),
        node.real("max", highest) if high is None else high.scalar(),
    )


@OPERATORS.define(
    "LeakyRelu",
    "ThresholdedRelu",
    "Elu",
    "HardSigmoid",
    "HardSwish",
    "Softsign",
    "Softplus",
    widen=True,
)
def by_name(node: Node, x: Tensor) -> Tensor:
    defaults = zip(("alpha", "beta"), default_parameters(node.op_type), strict=False)
    return activate(x, node.op_type, *(node.real(name, default) for name, default in defaults))


@OPERATORS.define("PRelu")
def prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    return (x < 0).select(x * slope, x)


@OPERATORS.define("Celu", widen=True)
def celu(node: Node, x: Tensor) -> Tensor:
    alpha = node.real("alpha", 1.0)
    return (x < 0).select((x / alpha).apply("expm1") * alpha, x)


@OPERATORS.define("Selu", widen=True)
def selu(node: Node, x: Tensor) -> Tensor:
    alpha, gamma = default_parameters("Selu")
    return activate(x, "Selu", node.real("alpha", alpha), node.real("gamma", gamma))


@OPERATORS.define("Swish", widen=True)
def swish(node: Node, x: Tensor) -> Tensor:
    return x * (x * node.real("alpha", 1.0)).apply("sigmoid")


@OPERATORS.define("Mish", widen=True)
def mish(node: Node, x: Tensor) -> Tensor:
    return x * activate(x, "Softplus").apply("tanh")


@OPERATORS.define("Shrink", widen=True)
def shrink(node: Node, x: Tensor) -> Tensor:
    real = x if x.is_float else x.cast("float32")
    bias, threshold = node.real("bias", 0.0), node.real("lambd", 0.5)
    shrunk = (real < -threshold).select(real + bias, (real > threshold).select(real - bias, 0))
    return shrunk.cast(x.dtype)


@OPERATORS.define("Gelu", widen=True)
def gelu(node: Node, x: Tensor) -> Tensor:
    return tanh_gelu(x) if node.choice("approximate", "none", "tanh") == "tanh" else exact_gelu(x)


def exact_gelu(x: Tensor) -> Tensor:
    return x * 0.5 * ((x * math.sqrt(0.5)).apply("erf") + 1)


def tanh_gelu(x: Tensor) -> Tensor:
    # (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel where y is very negative.
    slope = 2 * math.sqrt(2 / math.pi)
    return x * (x * (x * x * (0.044715 * slope) + slope)).apply("sigmoid")
