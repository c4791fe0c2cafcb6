"""Builds small ONNX networks with random weights, for the tests of placement."""

from math import prod

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from xdsl.rewriter import Rewriter

from clmlc import pipelines
from clmlc.dialects.compute import KernelOp
from clmlc.dialects.device import CopyOp
from clmlc.dialects.graph.evaluate import evaluate
from clmlc.lowering.onnx.importer import import_model
from clmlc.lowering.onnx.loading import load_model
from clmlc.target import named_target


class Network:
    """A node's name is also the name of its output. Arrays among its inputs become initializers."""

    def __init__(self, opset=19):
        self.feeds = {}
        self._opset = opset
        self._random = np.random.default_rng(0)
        self._nodes, self._initializers = [], []

    def random(self, *shape, scale=1.0):
        return (self._random.standard_normal(shape) * scale).astype(np.float32)

    def input(self, *shape, value=None):
        name = f"input{len(self.feeds)}"
        self.feeds[name] = self.random(*shape) if value is None else value
        return name

    def op(self, op_type, *inputs, name=None, **attributes):
        name = name or f"{op_type.lower()}{len(self._nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self._nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def constant(self, value):
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        name = f"constant{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def conv(self, x, inputs, outputs, size=3, group=1, **attributes):
        fan_in = inputs // group * size * size
        weights = self.random(outputs, inputs // group, size, size, scale=fan_in**-0.5)
        attributes.setdefault("pads", [size // 2] * 4)
        return self.op("Conv", x, weights, self.random(outputs), group=group, **attributes)

    def batch_norm(self, x, channels, **attributes):
        scale, bias, mean, spread = (self.random(channels) for _ in range(4))
        return self.op("BatchNormalization", x, scale, bias, mean, spread**2 + 0.5, **attributes)

    def int4_product(self, x, depth, columns, block=32, zero_point=None, **attributes):
        blocks = depth // block
        codes = self._random.integers(256, size=(columns, blocks, block // 2), dtype=np.uint8)
        operands = [codes, self.random(columns * blocks, scale=0.05)]
        if zero_point is not None:
            operands.append(np.full(columns * -(-blocks // 2), zero_point * 17, np.uint8))
        settings = {"K": depth, "N": columns, "bits": 4, "block_size": block}
        return self.op(
            "MatMulNBits", x, *operands, domain="com.microsoft", **settings, **attributes
        )

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "network", inputs, results, self._initializers)
        opsets = [helper.make_opsetid("", self._opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def residual_network(batch=1):
    """The kinds of layer that ResNet and MobileNet have, with ragged channel counts."""
    net = Network()
    x = net.op("Relu", net.conv(net.input(batch, 3, 16, 16), 3, 6, strides=[2, 2]))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = net.op("Relu", net.batch_norm(net.conv(x, 6, 10), 10))
    x = net.op("Relu", net.op("Add", net.conv(y, 10, 10), net.conv(x, 6, 10, size=1)))
    y = net.op("Clip", net.conv(x, 10, 10, group=10), 0.0, 6.0)
    x = net.op("Add", net.conv(y, 10, 10, size=1), x)
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(net.op("Gemm", x, net.random(5, 10), net.random(5), transB=1)), net.feeds


def with_open_axes(model, *names):
    """Gives the first input's axes these names. None leaves an axis as it is."""
    for axis, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=False):
        if name:
            axis.dim_param = name
    return model


def image_network():
    """Any batch, height and width: a map that follows them, and a head whose size is its batch."""
    net = Network()
    x = net.op("Relu", net.conv(net.input(1, 3, 8, 8), 3, 6, strides=[2, 2]))
    x = net.op("Add", net.conv(net.conv(x, 6, 6, group=6), 6, 6, size=1), x)
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x))
    head = net.op("Gemm", pooled, net.random(5, 6), net.random(5), transB=1, name="head")
    return with_open_axes(net.model(x, head), "batch", None, "height", "width")


def lowered(model, level="device", target="adreno-740", **options):
    module = import_model(load_model(model))
    pipelines.lower(module, level, pipelines.Options(named_target(target), **options))
    return module


def reductions(model, target="cpu", **options):
    """The stages that have a sum."""
    module = lowered(model, "compute", target, **options)
    kernels = (op.kernel for op in module.walk() if isinstance(op, KernelOp))
    return [(x.body, stage) for x in kernels for stage in x.body.stages if stage.reductions]


def products(model, **options):
    """The terms of all the sums that kernels compute."""
    return sum(
        prod(axis.extent for axis in (*body.grid, *stage.axes, *stage.reductions[0].over))
        for body, stage in reductions(model, **options)
    )


def evaluated(module, feeds):
    """The outputs of graph and clml ops, in NumPy."""
    module = module.clone()
    for op in list(module.walk()):
        if isinstance(op, CopyOp):
            Rewriter.replace_op(op, [], [op.source])
    return [np.asarray(output) for output in evaluate(module, list(feeds.values()))]
