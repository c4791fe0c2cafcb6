"""Writes MobileViT-S, a hybrid of convolutions and attention, with random weights.

python benchmarks/hybrid_model.py FILE.onnx

Its nodes are those that PyTorch exports at opset 17, and it needs no PyTorch.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE, HEADS, PATCH = 256, 4, 2
MOBILE_BLOCKS = ((32, 1), (64, 2), (64, 1), (64, 1))
"""Channels and stride."""
HYBRID_BLOCKS = ((96, 144, 2), (128, 192, 4), (160, 240, 3))
"""Channels, the transformer's width, and its depth."""


class Graph:
    def __init__(self):
        self.nodes, self.weights = [], []
        self._random = np.random.default_rng(0)

    def op(self, op_type, *inputs, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"{op_type.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def random(self, *shape, fan_in=100):
        return self._random.standard_normal(shape, np.float32) * np.float32(fan_in**-0.5)

    def _constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def silu(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def conv(self, x, inputs, outputs, size=1, stride=1, group=1, activate=True):
        depth = inputs // group
        weights = self.random(outputs, depth, size, size, fan_in=depth * size * size / 2)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": group}
        y = self.op("Conv", x, weights, self.random(outputs), **window)
        return self.silu(y) if activate else y

    def linear(self, x, inputs, outputs):
        product = self.op("MatMul", x, self.random(inputs, outputs, fan_in=inputs))
        return self.op("Add", product, self.random(outputs))

    def norm(self, x, width):
        return self.op("LayerNormalization", x, 1 + self.random(width), self.random(width))

    def permute(self, x, before, order, after=None):
        y = self.op("Transpose", self.op("Reshape", x, before), perm=order)
        return self.op("Reshape", y, after) if after else y


def mobile_block(g, x, inputs, outputs, stride):
    wide = 4 * inputs
    y = g.conv(g.conv(x, inputs, wide), wide, wide, 3, stride, group=wide)
    y = g.conv(y, wide, outputs, activate=False)
    return g.op("Add", x, y) if (inputs, stride) == (outputs, 1) else y


def transformer_layer(g, x, tokens, width):
    batch, head = PATCH**2, width // HEADS
    projected = g.linear(g.norm(x, width), width, 3 * width)
    projected = g.permute(projected, [batch, tokens, 3, HEADS, head], [2, 0, 3, 1, 4])
    query, key, value = (g.op("Gather", projected, part) for part in range(3))
    query = g.op("Mul", query, np.float32(head**-0.5))
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2]))
    y = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores), value), perm=[0, 2, 1, 3])
    x = g.op("Add", x, g.linear(g.op("Reshape", y, [batch, tokens, width]), width, width))
    hidden = g.silu(g.linear(g.norm(x, width), width, 2 * width))
    return g.op("Add", x, g.linear(hidden, 2 * width, width))


def hybrid_block(g, x, channels, side, width, depth):
    across = side // PATCH
    tokens, pixels = across**2, PATCH**2
    y = g.conv(g.conv(x, channels, channels, 3), channels, width, activate=False)
    y = g.permute(y, [width * across, PATCH, across, PATCH], [0, 2, 1, 3])
    y = g.permute(y, [1, width, tokens, pixels], [0, 3, 2, 1], [pixels, tokens, width])
    for _ in range(depth):
        y = transformer_layer(g, y, tokens, width)
    y = g.permute(g.norm(y, width), [1, pixels, tokens, width], [0, 3, 2, 1])
    y = g.permute(y, [width * across, across, PATCH, PATCH], [0, 2, 1, 3], [1, width, side, side])
    both = g.op("Concat", x, g.conv(y, width, channels), axis=1)
    return g.conv(both, 2 * channels, channels, 3)


def mobilevit():
    g = Graph()
    x, channels, side = g.conv("input", 3, 16, 3, 2), 16, SIDE // 4
    for outputs, stride in MOBILE_BLOCKS:
        x, channels = mobile_block(g, x, channels, outputs, stride), outputs
    for outputs, width, depth in HYBRID_BLOCKS:
        x, channels, side = mobile_block(g, x, channels, outputs, 2), outputs, side // 2
        x = hybrid_block(g, x, channels, side, width, depth)
    x = g.op("Flatten", g.op("GlobalAveragePool", g.conv(x, channels, 640)))
    y = g.op("Gemm", x, g.random(1000, 640, fan_in=640), g.random(1000), transB=1)
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, SIDE, SIDE])
    scores = helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(g.nodes, "mobilevit_s", [image], [scores], g.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    onnx.save(mobilevit(), parser.parse_args().file)
