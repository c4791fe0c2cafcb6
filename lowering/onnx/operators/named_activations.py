"""Activation functions by name, as recurrent and fused ops take them in an attribute."""

import math
from collections.abc import Callable

from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.tensor import Tensor

_Formula = Callable[[Tensor, float, float], Tensor]

_FORMULAS: dict[str, tuple[_Formula, tuple[float, ...]]] = {
    "relu": (lambda x, a, b: x.apply("relu"), ()),
    "tanh": (lambda x, a, b: x.apply("tanh"), ()),
    "sigmoid": (lambda x, a, b: x.apply("sigmoid"), ()),
    "softsign": (lambda x, a, b: x / (abs(x) + 1), ()),
    "softplus": (lambda x, a, b: x.apply("relu") + (-abs(x)).apply("exp").apply("log1p"), ()),
    "leakyrelu": (lambda x, a, b: (x < 0).select(x * a, x), (0.01,)),
    "thresholdedrelu": (lambda x, a, b: (x > a).select(x, 0), (1.0,)),
    "elu": (lambda x, a, b: (x < 0).select(x.apply("expm1") * a, x), (1.0,)),
    "hardsigmoid": (lambda x, a, b: (x * a + b).clip(0, 1), (0.2, 0.5)),
    "affine": (lambda x, a, b: x * a + b, (1.0, 0.0)),
    "scaledtanh": (lambda x, a, b: (x * b).apply("tanh") * a, (1.0, 1.0)),
    "parametricsoftplus": (lambda x, a, b: activate(x * b, "Softplus") * a, (1.0, 1.0)),
    "selu": (lambda x, a, b: activate(x, "Elu", a) * b, (1.6732632, 1.050701)),
    "hardswish": (lambda x, a, b: x * (x * (1 / 6) + 0.5).clip(0, 1), ()),
    "clip": (lambda x, a, b: x.clip(a, b), (-math.inf, math.inf)),
}
"""Each as a function of x, alpha and beta, with the defaults of those that it uses."""


def default_parameters(name: str) -> tuple[float, ...]:
    if name.lower() not in _FORMULAS:
        raise Unsupported(f"the activation {name!r} is not supported")
    return _FORMULAS[name.lower()][1]


def activate(x: Tensor, name: str, *parameters: float) -> Tensor:
    alpha, beta, *_ = *parameters, *default_parameters(name)[len(parameters) :], 0.0, 0.0
    return _FORMULAS[name.lower()][0](x, alpha, beta)
