"""The compute level and the kernel generator on CPU targets, against ONNX Runtime."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest
from arbitrary_choices import choose_arbitrarily
from layers import FAMILIES, build, transformer
from networks import Network, lowered, with_open_axes
from onnx import TensorProto
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc
from clmlc.dialects.compute import KernelOp
from clmlc.passes.compute.winograd import cost
from clmlc.passes.compute.winograd.transforms import F2, F4
from clmlc.target import named_target

CPUS = ("cpu", "cpu-avx512", "cpu-neon")


def kernels(model, target="cpu-avx512"):
    module = lowered(model, "compute", target)
    return [op.kernel for op in module.walk() if isinstance(op, KernelOp)]


@pytest.mark.parametrize("family", FAMILIES)
def test_fused_layers_are_right_on_each_driver(family, driver):
    assert_matches_reference(*build(family), device=driver)


@pytest.mark.parametrize("local_bytes", [0, 1 << 18])
def test_each_chunk_is_a_work_group_if_local_memory_holds_its_scratch(local_bytes, driver):
    net = Network()
    x = net.conv(net.op("Relu", net.conv(net.input(1, 8, 96, 96), 8, 48, size=1)), 48, 48, group=48)
    model = net.model(net.conv(x, 48, 8, size=1))
    target = replace(named_target("cpu"), compute_units=2, local_memory_bytes=local_bytes)
    with clmlc.InferenceSession(model, target=target, device=driver) as session:
        assert_close(session.run(None, net.feeds), reference_outputs(model, net.feeds))
        (launch,) = session.plan_for(net.feeds).steps
    assert (launch.global_size[0] > 2) == bool(local_bytes)


def test_chunks_shrink_to_fit_local_memory_where_that_costs_little():
    net = Network()
    model = net.model(net.conv(net.conv(net.input(1, 32, 128, 128), 32, 32), 32, 32))
    target = replace(named_target("cpu-avx512"), compute_units=2, local_memory_bytes=1 << 18)
    assert all(x.global_size[0] > 2 for x in clmlc.compile(model, target).variants[0].plan.steps)


def test_local_memory_does_not_sway_a_group_whose_scratch_varies():
    net = Network()
    x = net.input(1, 8, 64)
    scores = net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))
    model = with_open_axes(net.model(net.op("MatMul", net.op("Softmax", scores), x)), None, "n")
    target = replace(named_target("cpu-avx512"), compute_units=2)
    modules = (
        clmlc.compile(
            model, replace(target, local_memory_bytes=n), shapes={"input0": "1x2..999x64"}
        )
        for n in (0, 1 << 18)
    )
    without, with_room = (each.variants[0].plan.programs for each in modules)
    assert without == with_room


@pytest.mark.parametrize("seed", range(8))
def test_results_do_not_depend_on_any_choice(seed, default_driver, monkeypatch):
    choose_arbitrarily(monkeypatch, random.Random(seed))
    target = replace(named_target(CPUS[seed % 3]), compute_units=3, l2_bytes=1 << 13)
    target = replace(target, local_memory_bytes=0) if seed >= 4 else target
    assert_matches_reference(*build(FAMILIES[seed % 4]), target=target)


@pytest.mark.parametrize(("transform", "bound"), [(F2, 1e-6), (F4, 1e-5)], ids=["F2", "F4"])
def test_winograd_stays_far_inside_the_tolerance(transform, bound, default_driver, monkeypatch):
    monkeypatch.setattr(cost, "best_transforms", lambda *_: (transform, transform))
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    net = Network()
    model = net.model(net.conv(net.op("Relu", net.input(2, 256, 9, 10)), 256, 20))
    assert any(len(stage.stores) == transform.inputs**2 for stage in stages(model))
    (actual,) = clmlc.InferenceSession(model).run(None, net.feeds)
    (expected,) = reference_outputs(model, net.feeds)
    assert np.abs(actual - expected).max() < bound * np.abs(expected).max()


def test_a_padded_copy_of_every_other_scalar_is_right(driver):
    """Intel's runtime crashes on AMD processors if it may vectorise this loop."""
    net, settings = Network(), {"strides": [2, 3], "dilations": [2, 1], "pads": [0, 0, 3, 2]}
    column = net.op("Slice", net.input(2, 1, 6, 2), [0], [2], [-1], [2])
    model = net.model(net.op("Conv", column, net.random(5, 1, 4, 1), net.random(5), **settings))
    assert_matches_reference(model, net.feeds, device=driver)


@pytest.mark.parametrize(("columns", "unroll"), [(48, 1), (32, 2)])
def test_a_tile_that_fills_the_registers_is_not_unrolled(columns, unroll):
    net = Network()
    model = net.model(net.op("MatMul", net.input(96, 100), net.random(100, columns)))
    (source,) = clmlc.compile(model, "cpu").variants[0].plan.programs
    assert re.findall(r"unroll (\d+)\n *for .* < 100;", source) == [str(unroll)]


def test_a_deep_product_fetches_ahead_once_for_each_strip(default_driver):
    net = Network()
    deep = net.conv(
        net.conv(net.input(1, 3, 9, 9), 3, 200, size=1), 200, 48, size=1, strides=[2, 1]
    )
    with clmlc.InferenceSession(model := net.model(deep), target="cpu") as session:
        assert_close(session.run(None, net.feeds), reference_outputs(model, net.feeds))
        source = "".join(session.plan_for(net.feeds).programs)
    innermost = re.findall(r"for \(int (?:(?!for \().)*?\}", source, re.DOTALL)
    fetched = set(re.findall(r"PREFETCH\(([a-z]+)\d+ \+", source))
    assert fetched == {"in"}
    assert not any("PREFETCH" in loop and "< 8;" in loop for loop in innermost)


@pytest.mark.parametrize("mode", ["half_pixel", "align_corners"])
def test_a_result_is_enlarged_a_side_at_a_time_in_whole_vectors(default_driver, mode):
    net = Network()
    small = net.conv(net.input(2, 3, 5, 7), 3, 11)
    sizes = np.array([2, 11, 37, 45])
    model = net.model(
        net.op("Resize", small, "", "", sizes, mode="linear", coordinate_transformation_mode=mode)
    )
    assert_matches_reference(model, net.feeds)
    last = stages(model)[-1]
    assert last.schedule.vector == last.axes[-1].name
    assert sum(bool(load.operands) for load in last.loads) == 2


def stages(model):
    return [stage for kernel in kernels(model) for stage in kernel.body.stages]


def test_no_kernel_only_moves_data_in_a_transformer():
    model, _ = build(transformer)
    assert all(any(stage.reductions for stage in each.body.stages) for each in kernels(model))


def test_a_long_sum_does_not_lose_its_small_terms(default_driver):
    net = Network()
    x = net.input(value=np.full(3_000_001, 0.1, np.float32))
    (total,) = clmlc.InferenceSession(net.model(net.op("ReduceSum", x))).run(None, net.feeds)
    np.testing.assert_allclose(total, 300_000.1, rtol=2e-5)


def test_a_concatenation_may_have_more_inputs_than_a_kernel_has_arguments(default_driver):
    net = Network()
    parts = [net.input(2, 1 + number % 2) for number in range(140)]
    assert_matches_reference(net.model(net.op("Concat", *parts, axis=1)), net.feeds)


def test_an_infinity_stays_under_the_taps_of_a_transposed_convolution(default_driver):
    net = Network()
    pixels = net.random(1, 1, 4, 4)
    pixels[0, 0, 1, 2] = np.inf
    y = net.op("ConvTranspose", net.input(value=pixels), net.random(1, 8, 3, 3), strides=[2, 2])
    assert_matches_reference(net.model(y), net.feeds)


def test_a_deep_product_of_two_inputs_is_packed_and_summed_in_parts(default_driver):
    net = Network()
    model = net.model(net.op("MatMul", net.input(2, 50, 2304), net.input(2, 2304, 70)))
    assert [len(stage.reductions) for stage in stages(model)] == [0, 1, 1]
    assert_matches_reference(model, net.feeds, target="cpu-avx512")


@pytest.mark.parametrize("target", ["cpu", "cpu-avx512"])
def test_vectors_of_halves_may_start_anywhere(target, driver):
    net = Network()
    x = net.op("Cast", net.input(value=net.random(40, 31).astype(np.float16)), to=TensorProto.FLOAT)
    inside = net.op("Slice", net.op("Sin", x), [0, 3], [40, 31])
    model = net.model(net.op("Cast", inside, to=TensorProto.FLOAT16))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT16
    assert_matches_reference(model, net.feeds, target=target, device=driver)
