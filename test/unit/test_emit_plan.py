"""Plans emitted from small modules: ports, constants, regions, programs and round trips."""

from dataclasses import replace

import numpy as np
import pytest
from kernel_harness import run_plan
from support import assert_close
from xdsl.parser import Parser

import clmlc
from clmlc import pipelines
from clmlc._common.storage import Block
from clmlc._ir.text import new_context, to_text
from clmlc.dialects.device import set_target
from clmlc.lowering.emit.plan import emit_plan
from clmlc.lowering.emit.tensor_table import to_blocks
from clmlc.lowering.to_compute.pipeline import compute_passes
from clmlc.lowering.to_opencl.pipeline import opencl_passes
from clmlc.runtime.plan import Check
from clmlc.target import named_target

ALIASES = """
func.func @main(%x: tensor<6xf32> {graph.name = "x */ \\22"})
    -> (tensor<6xf32>, tensor<2x3xf32>, tensor<1x2xi32>, tensor<6xf32>, tensor<6xf32>,
        tensor<3x2xf32>, tensor<0x2xf32>) {
  %x_view = compute.view %x : tensor<6xf32> to tensor<2x3xf32>
  %known = graph.constant [4, 5] : tensor<2xi32>
  %known_view = compute.view %known : tensor<2xi32> to tensor<1x2xi32>
  %sum = graph.scan add %x axis 0 : (tensor<6xf32>) -> tensor<6xf32>
  %sum_view = compute.view %sum : tensor<6xf32> to tensor<3x2xf32>
  %none = graph.constant [] : tensor<0x2xf32>
  %none_sum = graph.scan add %none axis 0 : (tensor<0x2xf32>) -> tensor<0x2xf32>
  func.return %x, %x_view, %known_view, %sum, %sum, %sum_view, %none_sum
    : tensor<6xf32>, tensor<2x3xf32>, tensor<1x2xi32>, tensor<6xf32>, tensor<6xf32>,
      tensor<3x2xf32>, tensor<0x2xf32>
}
"""

REGIONS = """
func.func @main(%x: tensor<4xf32>, %bad: tensor<1xi1>)
    -> (tensor<4xf32> {graph.name = "y"}, tensor<1xi1> {graph.check = "it is bad"}) {
  %a = graph.scan add %x axis 0 : (tensor<4xf32>) -> tensor<4xf32> as "hidden"
  %b = graph.scan add %a axis 0 : (tensor<4xf32>) -> tensor<4xf32> as "b"
  %c = func.call @part(%b) : (tensor<4xf32>) -> tensor<4xf32>
  %y = device.call "host"(%c) payload [7] : tensor<1xui8> : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y, %bad : tensor<4xf32>, tensor<1xi1>
}
func.func private @part(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {device.backend = "clml", device.min_version = 3 : i64} {
  %y = graph.scan mul %x axis 0 : (tensor<4xf32>) -> tensor<4xf32> from CumProd "n\\C3\\A9" as "c"
  func.return %y : tensor<4xf32>
}
"""

TEXTURES = """
#texture = #device.placement<opencl, "global.texture">
func.func @main(%x: tensor<1x5x1x2xf32>) -> tensor<1x5x1x2xf32> {
  %known = graph.constant [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]
    : tensor<1x5x1x2xf32, #texture>
  %sum = graph.elementwise add %x, %known
    : (tensor<1x5x1x2xf32>, tensor<1x5x1x2xf32, #texture>) -> tensor<1x5x1x2xf32>
  func.return %sum : tensor<1x5x1x2xf32>
}
"""


def parse(text):
    return Parser(new_context(), text).parse_module()


def lowered(text, target="cpu"):
    module = parse(text)
    set_target(module, named_target(target))
    pipelines.run(module, [*compute_passes(), *opencl_passes()])
    module.verify()
    return module


def test_outputs_may_alias_inputs_constants_and_each_other(default_driver):
    plan = emit_plan(lowered(ALIASES))
    x = np.arange(6, dtype=np.float32)
    sums = np.cumsum(x)
    expected = [x, x.reshape(2, 3), np.int32([[4, 5]]), sums, sums, sums.reshape(3, 2)]
    assert_close(run_plan(plan, [x], default_driver), [*expected, np.zeros((0, 2), np.float32)])
    assert [step.kernel for step in plan.steps] == ["scan_0", "copy_1"]
    assert plan.inputs[0].name == 'x */ "'
    assert plan.inputs[0].name not in plan.programs[0]


def test_regions_cover_every_step_and_name_what_crosses_their_edges():
    plan = emit_plan(lowered(REGIONS))

    def names(numbers):
        return [plan.tensors[number].name for number in numbers]

    assert [
        (each.backend, each.start, each.stop, names(each.inputs), names(each.outputs))
        for each in plan.regions
    ] == [
        ("opencl", 0, 2, ["input_0"], ["b"]),
        ("clml", 2, 3, ["b"], ["c"]),
        ("host", 3, 4, ["c"], ["y"]),
    ]
    assert (plan.regions[1].name, plan.regions[1].min_version) == ("part", 3)
    assert (plan.steps[2].nodes, plan.steps[3].payload) == (("né",), b"\x07")
    assert plan.checks == (Check(plan.inputs[1].tensor, "it is bad"),)


@pytest.mark.parametrize(("target", "programs"), [("adreno-650", [0, 0, 1]), ("mali", [0, 0, 0])])
def test_kernels_share_a_program_unless_the_target_forbids_it(target, programs):
    plan = emit_plan(lowered(REGIONS, target))
    assert [step.program for step in plan.steps[:3]] == programs
    assert sum(program.count("__kernel") for program in plan.programs) == 2
    assert all(f" {step.kernel}(" in plan.programs[step.program] for step in plan.steps[:3])


def test_a_large_model_is_cut_into_programs(monkeypatch):
    monkeypatch.setattr("clmlc.lowering.emit.program._PROGRAM_BYTES", 100)
    assert [step.program for step in emit_plan(lowered(REGIONS)).steps[:3]] == [0, 0, 1]


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    "text", [ALIASES, REGIONS, TEXTURES], ids=["aliases", "regions", "textures"]
)
def test_printed_ir_gives_the_same_plan(text, generic):
    module = lowered(text, "adreno-740")
    plan, again = emit_plan(module), emit_plan(parse(to_text(module, generic=generic)))
    assert replace(plan, constants=list(plan.constants)) == replace(
        again, constants=list(again.constants)
    )


def test_a_texture_constant_is_stored_as_padded_texels(default_driver):
    plan = emit_plan(lowered(TEXTURES, "adreno-740"))
    (texels,) = plan.constants.values()
    assert texels.tolist() == [[[0, 2, 4, 6], [1, 3, 5, 7]], [[8, 0, 0, 0], [9, 0, 0, 0]]]
    assert plan.features == ("images",)
    x = np.ones((1, 5, 1, 2), np.float32)
    expected = x + np.arange(10, dtype=np.float32).reshape(x.shape)
    assert_close(run_plan(plan, [x], default_driver), [expected])


def test_blocks_are_stored_innermost():
    blocked = to_blocks(np.arange(1, 7).reshape(3, 2), Block(0, 2))
    assert blocked.tolist() == [[[1, 3], [2, 4]], [[5, 0], [6, 0]]]


def test_doubles_are_a_required_feature():
    assert emit_plan(lowered(ALIASES.replace("f32", "f64"))).features == ("fp64",)
    assert emit_plan(lowered(ALIASES)).features == ()


def test_emission_says_which_pass_is_missing():
    module = parse(REGIONS)
    with pytest.raises(clmlc.Error, match="lower the module to the opencl level"):
        emit_plan(module)
    pipelines.run(module, opencl_passes()[:1])
    with pytest.raises(clmlc.Error, match="opencl-plan-memory"):
        emit_plan(module)
