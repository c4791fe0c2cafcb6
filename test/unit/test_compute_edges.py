"""Models and kernels at the edges of what the compute level meets."""

from dataclasses import replace

import numpy as np
import pytest
from networks import Network, lowered
from support import assert_close, assert_matches_reference, reference_outputs
from xdsl.parser import Parser

import clmlc
from clmlc import pipelines
from clmlc._ir.text import new_context
from clmlc.dialects.compute import KernelOp
from clmlc.lowering.to_compute.pipeline import compute_passes
from clmlc.passes.compute.fuse import Fuse
from clmlc.passes.compute.winograd import cost
from clmlc.passes.compute.winograd.transforms import F4
from clmlc.target import named_target


def kernels(module):
    return [op.kernel for op in module.walk() if isinstance(op, KernelOp)]


def one_kernel(stage, result, *operands):
    """A module whose `main` is one kernel, on floats of the given shapes."""
    *reads, write = (f"tensor<{shape}xf32>" for shape in (*operands, result))
    names = [f"%x{number}" for number in range(len(reads))]
    arguments = ", ".join(map("{}: {}".format, names, reads))
    declarations = " ".join(f"in{number} : {type_}" for number, type_ in enumerate(reads))
    text = f"""
        func.func @main({arguments}) -> {write} {{
          %y = compute.kernel({", ".join(names)}) {{ {declarations} out0 : {write} {stage} }}
          func.return %y : {write}
        }}"""
    return Parser(new_context(), text).parse_module()


def run(module, *arrays):
    with clmlc.InferenceSession(module) as session:
        names = [each.name for each in session.get_inputs()]
        return session.run(None, dict(zip(names, arrays, strict=True)))[0]


def shuffled(net, x):
    for shape in [(10, 21), (14, 15), (6, 35)] * 6:
        x = net.op("Reshape", net.op("Transpose", x), np.array(shape))
    return x


def test_chains_of_movements_do_not_double_their_indices_at_each_step(default_driver):
    net = Network()
    reflected = net.input(2, 9)
    for _ in range(24):
        reflected = net.op("Pad", reflected, np.array([0, 1, 0, 2]), mode="reflect")
    product = net.op("MatMul", net.input(6, 8), net.random(8, 35))
    model = net.model(reflected, shuffled(net, net.input(6, 35)), shuffled(net, product))
    assert_matches_reference(model, net.feeds)


@pytest.mark.parametrize("depth", [1 << 19, 524_309], ids=["even", "prime"])
def test_a_long_product_does_not_lose_its_small_terms(depth, default_driver):
    net = Network()
    left = net.input(value=np.full((2, depth), 0.1, np.float32))
    right = net.input(value=np.ones((depth, 4), np.float32))
    model = net.model(net.op("MatMul", left, right))
    (product,) = clmlc.InferenceSession(model).run(None, net.feeds)
    np.testing.assert_allclose(product, depth * 0.1, rtol=5e-4)


def test_the_parts_of_a_huge_product_do_not_outgrow_its_operands():
    net = Network()
    depth = 28672
    operands = (np.broadcast_to(np.float32(1), shape) for shape in [(8192, depth), (depth, 8192)])
    model = net.model(net.op("MatMul", *(net.input(value=each) for each in operands)))
    layouts = [
        x for each in kernels(lowered(model, "compute", "cpu")) for x in each.layouts.values()
    ]
    assert max(layout.size for layout in layouts) <= 8192 * depth


def test_packing_constants_leaves_a_kernel_within_its_arguments(default_driver, monkeypatch):
    monkeypatch.setattr(cost, "best_transforms", lambda *_: (F4, F4))
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    net = Network()
    x = net.conv(net.input(1, 8, 8, 8), 8, 8)
    x = net.op("Max", net.op("Min", x, net.random(1, 8, 8, 8) + 2), net.random(1, 8, 8, 8) - 2)
    model = net.model(net.op("GlobalMaxPool", net.conv(x, 8, 8, size=1)))
    assert_matches_reference(
        model, net.feeds, target=replace(named_target("cpu"), max_arguments=24)
    )


def test_lanes_along_a_sum_of_one_term_count_it_once(default_driver):
    stage = """stage [i: 3] over [j: 1] {
        schedule(vector = j, lanes = 4, split i(tile = 1))
        out0[i] = reduce add [j] (in0[i, j]) }"""
    x = np.float32([[1], [2], [3]])
    assert_close(run(one_kernel(stage, "3", "3x1"), x), x[:, 0])


def test_every_pass_leaves_a_written_schedule_alone():
    stage = """stage [i: 64, j: 64] over [k: 8192] {
        schedule(vector = j, lanes = 4, strip = k, width = 2, split j(tile = 2))
        out0[i, j] = reduce add [k] (mul(in0[i, k], in1[k, j])) }"""
    module = one_kernel(stage, "64x64", "64x8192", "8192x64")
    written = kernels(module)[0].body.stages[0].schedule
    pipelines.run(module, compute_passes())
    module.verify()
    assert kernels(module)[-1].body.stages[0].schedule == written


def test_an_index_beyond_32_bits_is_refused():
    module = one_kernel("stage [i: 4] { out0[i] = in0[mod(i * 999999999, 1000000007)] }", "4", "4")
    with pytest.raises(clmlc.Error, match="32 bits"):
        pipelines.to_plan(module)


def test_a_group_may_pad_what_it_has_padded(default_driver):
    net = Network()
    x = net.conv(net.input(1, 16, 24, 24), 16, 32, size=1)
    x = net.op("Pad", x, np.array([0, 0, 1, 1, 0, 0, 1, 1]), 0.5)
    x = net.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    model = net.model(net.op("GlobalAveragePool", x))
    module = lowered(model, "device", "cpu")
    pipelines.run(module, [each for each in compute_passes() if not isinstance(each, Fuse)])
    assert any(len(kernel.body.stages) >= 7 for kernel in kernels(module))
    assert_close(run(module, *net.feeds.values()), reference_outputs(model, net.feeds)[0])


@pytest.mark.parametrize("target", ["cpu", "gpu", "adreno-740"])
def test_an_epilogue_drops_the_phases_beyond_a_single_row(target, default_driver):
    net = Network()
    x, bias = net.input(1, 4, 1, 5), net.random(8)
    after = net.op("ConvTranspose", x, net.random(4, 8, 1, 4), bias, strides=[2, 2])
    around = net.op("ConvTranspose", x, net.random(4, 8, 3, 3), strides=[3, 3], pads=[1] * 4)
    model = net.model(net.op("Relu", after), net.op("Tanh", around))
    assert_matches_reference(model, net.feeds, target=target)


@pytest.mark.parametrize("schedule", ["vector = j", "vector = j, strip = k, width = 2"])
def test_every_pass_accepts_an_authors_names_and_strips(schedule, default_driver):
    stage = f"""stage [part: 64, j: 64] over [k: 8192] {{
        schedule({schedule})
        out0[part, j] = reduce add [k] (mul(in0[part, k], in1[k, j])) }}"""
    module = one_kernel(stage, "64x64", "64x8192", "8192x64")
    for each in compute_passes():
        pipelines.run(module, [each])
        module.verify()
    x, y = (Network().random(*shape) for shape in [(64, 8192), (8192, 64)])
    assert_close(run(module, x, y), x @ y)
