"""Uses of CLML whose meaning TVM's source leaves open, and which therefore stay on OpenCL.

They are still valid `clml` ops, since stored IR and artifacts have them. The native library
declines their regions, in runtime/c/clml/ops.cc.
"""

import numpy as np

from clmlc.dialects import graph
from clmlc.dialects.clml import layers, tensor_operators
from clmlc.dialects.tensors import shape_of
from clmlc.passes.device.clml.selection import Selection


def open_question(selection: Selection) -> str | None:
    """What is not known about how CLML would compute `selection`."""
    operands = selection.operands
    shapes = [each.shape if isinstance(each, np.ndarray) else shape_of(each) for each in operands]
    match operator := selection.operator:
        case tensor_operators.Pooling():
            pairs = (operator.window, operator.strides, operator.pads_before, operator.pads_after)
            if any(height != width for height, width in pairs):
                return "pooling that treats height and width differently"
        case tensor_operators.Softmax() if operator.axis != 1:
            return "softmax along any axis but the channels"
        case tensor_operators.Pad() if len({*operator.pads_before, *operator.pads_after}) > 1:
            return "padding that differs between the sides"
        case tensor_operators.ResizeBilinear(mode="half_pixel"):
            return "resizing with half-pixel centres"
        case layers.Gemm():
            rhs = operands[1]
            if not isinstance(rhs, np.ndarray) and graph.constant_array(rhs) is None:
                return "a matrix product whose right operand is not constant"
        case layers.Convolution(mode="transposed") if shapes[0][0] != 1:
            return "a transposed convolution of a batch"
        case layers.Convolution(mode="depthwise") if operator.activation != "relu6":
            if shapes[1][2] == 3 and operator.dilations[0] != 1:
                return "a dilated depthwise convolution of three rows without ReLU6"
        case _:
            pass
    return None
