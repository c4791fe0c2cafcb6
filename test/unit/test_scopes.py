"""Memory scopes: where tensors land, and that kernels read and write them there correctly."""

from dataclasses import replace

import pytest
from networks import Network, evaluated, residual_network
from support import assert_close, assert_matches_reference
from xdsl.parser import Parser

import clmlc
from clmlc._ir.text import new_context
from clmlc.dialects.device import SCOPES
from clmlc.target import named_target

TEXTURES_ONLY = {"target": "adreno-740", "clml_version": 0}


def plan_of(model, **keywords):
    return clmlc.compile(model, **keywords).variants[0].plan


@pytest.mark.parametrize("clml_version", [0, 3])
def test_convolutions_pass_textures_to_each_other(clml_version):
    model, _ = residual_network()
    plan = plan_of(model, target="adreno-740", clml_version=clml_version)
    convolutions = {node.name for node in model.graph.node if node.op_type == "Conv"}
    picture, *launches = [step for step in plan.steps if convolutions & set(step.nodes)]
    assert picture.arguments[: picture.reads] == (plan.inputs[0].tensor,) and not picture.flops
    assert len(launches) == len(convolutions)
    for launch in launches:
        tensors = [plan.tensors[index] for index in launch.arguments]
        assert all(tensor.texture for tensor in tensors if len(tensor.shape) == 4)
    assert "image2d_t" in "".join(plan.programs)


@pytest.mark.parametrize(("batch", "precision"), [(1, "fp16"), (3, "fp32")])
def test_ragged_channels_and_batches(batch, precision, driver):
    model, feeds = residual_network(batch)
    assert_matches_reference(model, feeds, device=driver, precision=precision, **TEXTURES_ONLY)


def test_padding_lanes_never_reach_a_result(default_driver):
    net = Network()
    x = net.input(2, 3, 4, 5)
    # The lanes that pad these hold log(0), which no weight of zero could cancel.
    parts = [net.op("Log", net.op("Abs", net.conv(x, 3, channels))) for channels in (2, 5)]
    joined = net.op("Concat", *parts, axis=1)
    outputs = (
        net.conv(joined, 7, 3),
        net.op("Softmax", joined, axis=1),
        net.op("ReduceMax", joined, [1]),
        net.op("Flatten", joined),
    )
    assert_matches_reference(net.model(*outputs), net.feeds, device=default_driver, **TEXTURES_ONLY)


def test_a_tensor_over_the_image_limit_stays_a_buffer(default_driver):
    net = Network()
    wide = net.conv(net.input(1, 4, 2, 70), 4, 4)
    narrow = net.conv(wide, 4, 4, strides=[1, 2])
    model = net.model(net.conv(narrow, 4, 4))
    target = replace(named_target("adreno-740"), max_image_side=64, clml_version=0)
    tensors = plan_of(model, target=target).tensors
    assert all(
        max(each.texture.width, each.texture.height) < 64 for each in tensors if each.texture
    )
    scopes = {tensor.name: tensor.scope for tensor in tensors}
    assert (scopes[wide], scopes[narrow]) == ("global", "global.texture")
    assert_matches_reference(model, net.feeds, target=target, device=default_driver)


WRITTEN = """
!t = tensor<2x5x3x2xf32>
!a = tensor<2x5x3x2xf32, #device.placement<opencl, "global.texture-weight">>
!b = tensor<2x5x3x2xf32, #device.placement<opencl, "global.texture-nhwc">>
!c = tensor<2x5x3x2xf32, #device.placement<opencl, "global.texture", block 3 by 4>>
!d = tensor<2x5x3x2xf32, #device.placement<opencl, "global">>
func.func @main(%x: !t {graph.name = "x"}) -> (!t {graph.name = "y"}) {
  %a = graph.softmax %x axis 0 : (!t) -> !a as "a"
  %b = graph.softmax %a axis 1 : (!a) -> !b as "b"
  %c = graph.softmax %b axis 2 : (!b) -> !c as "c"
  %d = graph.softmax %c axis 3 : (!c) -> !d as "d"
  %w = graph.constant [1.0, 2.0, -3.0, 4.0] : tensor<2x2xf32>
  %y = graph.matmul %d, %w : (!d, tensor<2x2xf32>) -> !t
  func.return %y : !t
}
"""


@pytest.mark.parametrize("target", ["cpu", "adreno-740"])
def test_scopes_written_in_the_ir_are_honoured(target, default_driver):
    module = Parser(new_context(), WRITTEN).parse_module()
    scopes = {tensor.name: tensor.scope for tensor in plan_of(module, target=target).tensors}
    assert [scopes.get(name) for name in "dcba"] == list(SCOPES)
    feeds = {"x": Network().random(2, 5, 3, 2, scale=3)}
    with clmlc.InferenceSession(module, target=target, device=default_driver) as session:
        assert_close(session.run(None, feeds), evaluated(module, feeds))
