"""What CLML takes at each version, what it refuses, and that its portable lowering is right."""

import numpy as np
import pytest
from networks import Network, evaluated, lowered, residual_network
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc
from clmlc.dialects.clml import Clml, ClmlOp
from clmlc.dialects.device import min_version_of
from clmlc.dialects.graph import content_hash
from clmlc.dialects.provenance import nodes_of

EVERYTHING = {"target": "adreno-740", "clml_version": 5, "min_region_flops": 0}


def clml_ops(module):
    return [op for op in module.walk() if isinstance(op, ClmlOp)]


def offloaded(module):
    return {node for op in clml_ops(module) for node in nodes_of(op)}


def every_float_op():
    net = Network()
    x = net.op("Relu", net.input(1, 4, 6, 5))
    square, even = net.input(1, 4, 6, 6), np.array([0, 0, 1, 1, 0, 0, 1, 1])
    pads = np.array([0, 0, 1, 2, 0, 0, 2, 0])
    pool = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    flat = net.op("Flatten", x)
    positive = net.random(1, 4, 6, 5) ** 2 + 1
    outputs = [
        net.op("Relu", net.conv(net.op("Pad", x, pads), 4, 5, strides=[2, 1])),
        net.op("Clip", net.conv(x, 4, 4, group=4, dilations=[2, 2]), 0.0, 6.0),
        net.op("ConvTranspose", x, net.random(4, 3, 3, 3), strides=[2, 2], pads=[1] * 4,
               output_padding=[1, 0]),
        net.batch_norm(x, 4, epsilon=0.25),
        net.batch_norm(net.conv(x, 4, 3), 3),
        net.op("Clip", x, 0.25, 0.75),
        net.op("MaxPool", square, pads=[1, 1, 0, 0], **pool),
        net.op("AveragePool", square, count_include_pad=1, **pool),
        net.op("GlobalAveragePool", square),
        net.op("GlobalMaxPool", square),
        *(net.op(kind, x, positive) for kind in ("Add", "Sub", "Mul", "Div")),
        *(net.op(kind, x, net.input(1, 4, 6, 5)) for kind in ("Min", "Max")),
        net.op("Gemm", flat, net.random(7, 120), net.random(7), transB=1),
        net.op("MatMul", net.input(1, 3, 5), net.random(1, 5, 2)),
        net.op("MatMul", net.input(3, 5), net.random(5, 4)),
        net.op("Softmax", flat),
        net.op("Softmax", x, axis=1),
        net.op("Concat", x, net.input(1, 3, 6, 5), axis=1),
        net.op("Pad", x, 2 * even),
        net.op("Pad", x, even, mode="reflect"),
        net.op("DepthToSpace", x, blocksize=2),
        *(
            net.op("Resize", x, "", "", np.array([1, 4, 9, 8]), mode="linear",
                   coordinate_transformation_mode=mode)
            for mode in ("align_corners", "asymmetric")
        ),
    ]  # fmt: skip
    return net.model(*outputs), net.feeds


def int4_products():
    net = Network()
    x = net.input(1, 3, 128)
    variants = ({}, {"zero_point": 7}, {"block": 64})
    return net.model(*(net.int4_product(x, 128, 6, **each) for each in variants)), net.feeds


def test_every_float_op_is_offloaded_and_right(driver):
    model, feeds = every_float_op()
    module = lowered(model, **EVERYTHING)
    assert offloaded(module) == {node.name for node in model.graph.node}
    missing = {op.name for op in Clml.operations} - {op.name for op in clml_ops(module)}
    assert missing == {"clml.fully_connected_int4"}
    assert_matches_reference(model, feeds, device=driver, **EVERYTHING)


def test_int4_products_are_offloaded_and_right(driver):
    model, feeds = int4_products()
    ops = clml_ops(lowered(model, precision="fp16", **EVERYTHING))
    assert [op.name for op in ops] == ["clml.fully_connected_int4"] * 3
    assert_matches_reference(model, feeds, device=driver, precision="fp16", **EVERYTHING)


def test_the_longest_composite_is_one_op(default_driver):
    net = Network()
    x = net.op("Pad", net.input(1, 4, 5, 5), np.array([0, 0, 1, 1, 0, 0, 0, 2]))
    x = net.op("Add", net.op("Conv", x, net.random(6, 4, 3, 3)), net.random(6, 1, 1))
    model = net.model(net.op("Relu", net.batch_norm(x, 6, epsilon=0.1)))
    (op,) = clml_ops(lowered(model))
    assert (op.name, len(op.operands), len(nodes_of(op))) == ("clml.convolution_batch_norm", 7, 5)
    assert_matches_reference(model, net.feeds, device=default_driver, target="adreno-740")


@pytest.mark.parametrize(
    ("version", "expected", "needed"),
    [
        (0, set(), 0),
        (1, {"conv"}, 1),
        (2, {"conv", "clip"}, 2),
        (3, {"conv", "clip", "norm"}, 3),
        (4, {"conv", "clip", "norm"}, 3),
        (5, {"conv", "clip", "norm", "int4"}, 5),
    ],
)
def test_the_version_decides_what_is_offloaded(version, expected, needed):
    net = Network()
    x = net.op("Clip", net.conv(net.input(1, 8, 8, 8), 8, 8, name="conv"), 0.0, 6.0, name="clip")
    outputs = (
        net.batch_norm(x, 8, epsilon=1e-3, name="norm"),
        net.int4_product(net.input(1, 4, 64), 64, 16, name="int4"),
    )
    module = lowered(net.model(*outputs), clml_version=version, precision="fp16")
    assert offloaded(module) == expected
    assert max(map(min_version_of, module.ops)) == needed


PADS = np.array([0, 0, 1, 1, 0, 0, 1, 1])
OPEN_QUESTIONS = {
    "height and width differently": lambda net, x: net.op(
        "GlobalAveragePool", net.input(1, 4, 6, 5)
    ),
    "pooling that treats": lambda net, x: net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 1]),
    "any axis but the channels": lambda net, x: net.op("Softmax", x, axis=3),
    "differs between the sides": lambda net, x: net.op("Pad", x, PADS * np.arange(8) // 3),
    "half-pixel centres": lambda net, x: net.op(
        "Resize", x, "", np.float32([1, 1, 2, 2]), mode="linear"
    ),
    "right operand is not constant": lambda net, x: net.op(
        "MatMul", net.input(3, 5), net.input(5, 2)
    ),
    "convolution of a batch": lambda net, x: net.op(
        "ConvTranspose", net.input(2, 4, 3, 3), net.random(4, 2, 2, 2)
    ),
    "three rows": lambda net, x: net.op(
        "Conv", x, net.random(4, 1, 3, 1), group=4, dilations=[2, 2]
    ),
}
REFUSALS = OPEN_QUESTIONS | {
    "never count padding": lambda net, x: net.op(
        "AveragePool", x, kernel_shape=[2, 2], pads=[1] * 4, count_include_pad=1
    ),
    "cannot be dilated": lambda net, x: net.op("MaxPool", x, kernel_shape=[2, 2], dilations=[2, 2]),
    "mode 'edge'": lambda net, x: net.op("Pad", x, PADS, mode="edge"),
    "pad with must be 0": lambda net, x: net.op("Pad", x, PADS, 1.5),
    "only height and width": lambda net, x: net.op("Pad", x, np.roll(PADS, -1)),
    "input cannot be padded": lambda net, x: net.op("Pad", net.input(1, 4, 2, 2), PADS),
    "ungrouped or depthwise": lambda net, x: net.conv(x, 4, 4, group=2),
    "multiplier must be 1": lambda net, x: net.conv(x, 4, 8, group=4),
    "must end in ReLU6": lambda net, x: net.conv(x, 4, 4, group=4, dilations=[2, 2]),
    "weights must be constant": lambda net, x: net.op("Conv", x, net.input(2, 4, 1, 1)),
    "batch must be 1": lambda net, x: net.conv(net.input(2, 4, 3, 3), 4, 4),
    "output padding": lambda net, x: net.op(
        "ConvTranspose", x, net.random(4, 2, 2, 2), strides=[2, 2], output_padding=[1, 1]
    ),
    "must be 1, not 2": lambda net, x: net.op("Concat", x, x, axis=2),
    "must be equal": lambda net, x: net.op("Mul", x, net.input(1, 4, 1, 1)),
    "must be distinct": lambda net, x: net.op("Mul", x, x),
    "cannot be scalars": lambda net, x: net.op("Add", x, 2.0),
    "bound must be finite": lambda net, x: net.op("Clip", x, 0.5, np.inf),
    "zero points must be 7 or 8": lambda net, x: net.int4_product(
        net.input(1, 2, 32), 32, 4, zero_point=3
    ),
    "needs half tensors": lambda net, x: net.int4_product(net.input(1, 2, 32), 32, 4),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_clml_cannot_express_stays_out(reason):
    net = Network()
    refused = REFUSALS[reason](net, net.op("Sin", net.input(1, 4, 6, 6)))
    module = lowered(net.model(refused), **EVERYTHING)
    assert not clml_ops(module)
    assert reason in str(module)
    assert "no counterpart of graph.reduce" not in str(module)


def test_a_small_region_stays_on_opencl_unless_told_otherwise():
    net = Network()
    x = net.op("Relu", net.op("Sin", net.input(1, 8, 64, 64)), name="relu")
    model = net.model(net.conv(net.op("Sin", x), 8, 8, name="conv"))
    assert offloaded(lowered(model)) == {"conv"}
    assert offloaded(lowered(model, min_region_flops=0)) == {"conv", "relu"}
    assert offloaded(lowered(model, min_region_flops=10**9)) == set()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_residual_network_is_one_region(precision):
    model, feeds = residual_network()
    module = lowered(model, precision=precision)
    assert len(list(module.ops)) == 2
    assert offloaded(module) == {node.name for node in model.graph.node}
    assert_close(evaluated(module, feeds), reference_outputs(model, feeds), precision)


def test_a_plan_holds_all_that_a_region_graph_names():
    plan = clmlc.compile(residual_network()[0], "adreno-740").variants[0].plan
    (region,) = plan.regions
    graph = region.graph
    assert (region.backend, region.min_version, graph["min_version"]) == ("clml", 2, 2)
    for side in ("inputs", "outputs"):
        shapes = [tuple(graph["tensors"][index]["shape"]) for index in graph[side]]
        assert shapes == [plan.tensors[index].shape for index in getattr(region, side)]
    convolutions = [op for op in graph["ops"] if op["op"] == "convolution"]
    assert [op["attributes"]["groups"] for op in convolutions].count(10) == 1
    for op in convolutions:
        weights = graph["tensors"][op["inputs"]["weights"]]
        array = plan.constants[weights["constant"]]
        assert (list(array.shape), content_hash(array)) == (weights["shape"], weights["constant"])
