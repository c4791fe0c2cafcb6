"""The experimental ops that ONNX withdrew, which old models have and ONNX Runtime still runs."""

from clmlc.dialects.primitives.base import require
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.named_activations import activate
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


@OPERATORS.define("Affine", widen=True, attributes=("alpha", "beta"))
def affine(node: Node, x: Tensor) -> Tensor:
    return x * node.real("alpha", 1.0) + node.real("beta", 0.0)


@OPERATORS.define("ScaledTanh", "ParametricSoftplus", widen=True, attributes=("alpha", "beta"))
def scaled_activation(node: Node, x: Tensor) -> Tensor:
    return activate(x, node.op_type, node.real("alpha"), node.real("beta"))


@OPERATORS.define("Scale", widen=True, attributes=("scale",))
def scale(node: Node, x: Tensor) -> Tensor:
    return x * node.real("scale", 1.0)


@OPERATORS.define("ImageScaler", widen=True, attributes=("scale", "bias"))
def image_scaler(node: Node, x: Tensor) -> Tensor:
    require(x.rank == 4, "the input must have rank 4")
    bias, scaled = node.reals("bias", ()), x * node.real("scale", 1.0)
    require(len(bias) in (0, x.shape[1]), f"it has {len(bias)} biases for {x.shape[1]} channels")
    return scaled + node.builder.constant(bias, x.dtype).along(1, 4) if bias else scaled


@OPERATORS.define("Crop", attributes=("border", "scale"))
def crop(node: Node, x: Tensor) -> Tensor:
    border, sizes = node.integers("border"), node.integers("scale", ())
    require(
        x.rank == len(border) == 4 and len(sizes) in (0, 2),
        "it needs an input of rank 4, four borders, and no scale or a height and a width",
    )
    left, top, right, bottom = border
    for axis, start, margin in ((2, top, bottom), (3, left, right)):
        stop = start + sizes[axis - 2] if sizes else x.shape[axis] - margin
        require(0 <= start <= stop <= x.shape[axis], f"the crop does not fit {list(x.shape)}")
        x = x.slice(axis, start, stop)
    return x
