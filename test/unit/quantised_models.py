"""Small QDQ models, in the form that ONNX Runtime's quantiser writes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_text import normal


class QdqBuilder:
    """Each node is followed by a quantiser and a dequantiser, with activations of `dtype`."""

    def __init__(self, dtype):
        self._dtype, self._nodes, self._constants, self._scales = dtype, [], [], {}

    def constant(self, array):
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def plain(self, op_type, *inputs, **attributes):
        name = f"{op_type}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def coded(self, name, scale, zero=121):
        zero_point = np.array(zero + np.iinfo(self._dtype).min, self._dtype)
        parameters = self.constant(np.array(scale, np.float32)), self.constant(zero_point)
        codes = self.plain("QuantizeLinear", name, *parameters)
        result = self.plain("DequantizeLinear", codes, *parameters)
        self._scales[result] = np.float32(scale)
        return result

    def node(self, op_type, *inputs, scale, zero=121, **attributes):
        return self.coded(self.plain(op_type, *inputs, **attributes), scale, zero)

    def layer(self, op_type, x, shape, **keywords):
        """With int8 weights, a scale for each filter, and an int32 bias."""
        weights = normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))
        scales = np.abs(weights).reshape(shape[0], -1).max(1) / 127
        codes = np.rint(weights.T / scales).T.astype(np.int8)
        steps = scales * self._scales[x]
        bias = np.rint(normal(shape[0]) / 4 / steps).astype(np.int32)
        operands = (
            self.plain("DequantizeLinear", *map(self.constant, pair), axis=0)
            for pair in ((codes, scales), (bias, steps))
        )
        return self.node(op_type, x, *operands, **keywords)

    def model(self, shape, result):
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)
            for name, sizes in (("x", shape), (result, None))
        )
        graph = helper.make_graph(self._nodes, "qdq", [x], [y], self._constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def inverted_residual(dtype, side=12):
    """A model, its feeds, and the step of its output."""
    x, builder, same = normal(1, 3, side, side), QdqBuilder(dtype), {"pads": [1, 1, 1, 1]}
    layer, node, relu = builder.layer, builder.node, {"scale": 0.0157, "zero": 0}
    stem = layer("Conv", builder.coded("x", 0.027), (8, 3, 3, 3), **relu, **same)
    pooled = node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], **relu, **same)
    expanded = layer("Conv", pooled, (24, 8, 1, 1), **relu)
    filtered = layer("Conv", expanded, (24, 1, 3, 3), group=24, **relu, **same)
    summed = node("Add", layer("Conv", filtered, (8, 24, 1, 1), scale=0.031), pooled, scale=0.047)
    joined = node("Concat", summed, pooled, axis=1, scale=0.047)
    y = layer("Conv", joined, (10, 16, 3, 3), scale=0.053, **same)
    return builder.model(x.shape, y), {"x": x}, 0.053


def steps_apart(actual, expected, step):
    """The most that a code differs by. A value on a boundary may go either way, but few do."""
    apart = np.rint(np.abs(actual - expected) / step)
    assert actual.shape == expected.shape and apart.mean() < 0.02
    return apart.max()
