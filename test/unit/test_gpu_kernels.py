"""GPU schedules: right on the CPU drivers, and within each target's limits."""

import re
from functools import cache
from itertools import islice, takewhile
from math import prod

import gpu_layers
import numpy as np
import pytest
from networks import Network
from onnx_text import normal, parse
from support import assert_close, assert_matches_reference, reference_outputs, require_driver

import clmlc
from clmlc import pipelines
from clmlc.dialects import compute, opencl
from clmlc.dialects.compute.staging import local_bytes
from clmlc.dialects.tensors import shape_of
from clmlc.lowering.kernels.generate import generate
from clmlc.lowering.onnx.importer import import_model
from clmlc.passes.compute import schedule
from clmlc.passes.compute.winograd import cost
from clmlc.runtime.devices import probe
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.devices.targets import build_options
from clmlc.runtime.instructions.half_arithmetic import HALF_ARITHMETIC
from clmlc.runtime.instructions.half_conversions import HALF_CONVERSIONS
from clmlc.runtime.instructions.spelling import SELF_TEST_ITEMS
from clmlc.target import named_target


@pytest.mark.parametrize("target", ["adreno-740", "mali", "gpu", "nvidia"])
def test_every_family_is_right(default_driver, target):
    model, feeds = gpu_layers.every_family()
    assert_matches_reference(model, feeds, device=default_driver, target=target, clml_version=0)


def test_candidates_for_tuning_are_right_too(default_driver, monkeypatch):
    chosen = gpu_layers.choose_later_candidates(monkeypatch, seed=1)
    model, feeds = gpu_layers.every_family()
    assert_matches_reference(model, feeds, device=default_driver, target="nvidia")
    assert any(each.staged and each.prefetch and each.team > 1 for each in chosen)


@pytest.mark.parametrize("channels", [32, 45])
def test_a_team_shares_channels_inside_the_taps_of_a_padded_texture(driver, channels, monkeypatch):
    def with_a_team(problem, every=schedule.candidates):
        if not problem.is_contraction:
            return every(problem)
        assert problem.reduced[-1].extent == channels
        return (each for each in every(problem) if each.team == 4 and each.strip)

    monkeypatch.setattr(schedule, "candidates", with_a_team)
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    model = parse(
        f"g (float[2, {channels}, 5, 6] x) => (y) {{ y = Conv<pads = [2, 1, 1, 2]>(x, w) }}",
        w=normal(10, channels, 3, 3),
    )
    feeds = {"x": normal(2, channels, 5, 6)}
    assert_matches_reference(model, feeds, device=driver, target="adreno-740", clml_version=0)


def test_staging_from_half_storage(driver, monkeypatch):
    chosen = gpu_layers.choose_later_candidates(monkeypatch, seed=2)
    net = Network()
    model = net.model(net.conv(net.conv(net.input(1, 3, 13, 11), 3, 24), 24, 21))
    assert_matches_reference(model, net.feeds, device=driver, target="gpu", precision="fp16")
    assert sum(each.staged > 0 for each in chosen) == 2


@pytest.mark.parametrize(
    ("target", "precision"),
    [("adreno-740", "fp32"), ("adreno-740", "fp16"), ("mali", "fp16-compute"), ("nvidia", "fp32")],
)
def test_winograd_is_right(default_driver, monkeypatch, target, precision):
    taken = []

    def largest(conv, target):
        taken.append(conv.transforms(target)[-1])
        return taken[-1]

    monkeypatch.setattr(cost, "best_transforms", largest)
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    net = Network()
    first = net.op("Relu", net.conv(net.input(2, 6, 9, 7), 6, 10, pads=[2, 0, 0, 1]))
    model = net.model(net.op("Add", net.conv(first, 10, 10), first))
    options = {"target": target, "precision": precision, "clml_version": 0}
    assert_matches_reference(model, net.feeds, device=default_driver, **options)
    assert len(taken) == 2


def test_winograd_in_half_arithmetic_has_the_range_of_halves(default_driver, monkeypatch):
    monkeypatch.setattr(cost, "best_transforms", lambda conv, target: conv.transforms(target)[0])
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    net = Network()
    large = net.input(value=50_000 + net.random(1, 8, 6, 6, scale=1000))
    model = net.model(net.op("Conv", large, net.random(8, 8, 3, 3, scale=0.01)))
    assert_matches_reference(model, net.feeds, target="mali", precision="fp16-compute")


@pytest.mark.parametrize("target", ["adreno-740", "mali", "nvidia-sm80"])
def test_every_family_is_right_in_half_arithmetic(default_driver, target):
    model, feeds = gpu_layers.every_family()
    options = {"target": target, "precision": "fp16-compute", "clml_version": 0}
    assert_matches_reference(model, feeds, device=default_driver, **options)


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(
    ("instruction", "right", "wrong"),
    [(HALF_CONVERSIONS, "_rte(value)", "_rtz(value)"), (HALF_ARITHMETIC, ") + as_", ") - as_")],
    ids=["conversions", "arithmetic"],
)
def test_a_drivers_own_halves_pass_their_self_test(instruction, right, wrong):
    device, source = select_device(require_driver("Intel")), instruction.spellings[0].source
    settings = build_options(device), str(SELF_TEST_ITEMS)
    probe.run_self_test(device, source + instruction.self_test, *settings)
    with pytest.raises(SystemExit, match="wrong results"):
        probe.run_self_test(device, source.replace(right, wrong) + instruction.self_test, *settings)


def test_a_long_sum_in_half_arithmetic_keeps_its_small_terms(driver):
    """One accumulator of halves would stop at 2,048."""
    net = Network()
    rows = net.input(value=np.ones((1, 6000, 2, 3), np.float32))
    model = net.model(net.op("Conv", rows, np.ones((8, 6000, 1, 1), np.float32)))
    options = {"target": "adreno-740", "precision": "fp16-compute", "clml_version": 0}
    with clmlc.InferenceSession(model, device=driver, **options) as session:
        assert "clmlc_half_mad_4(" in "".join(session.plan_for(net.feeds).programs)
        np.testing.assert_array_equal(session.run(None, net.feeds)[0], 6000)


@pytest.mark.parametrize(
    "options",
    [{"precision": "fp16"}, {"target": "cpu"}, {"math": "strict"}, {"pins": {"dense": "fp32"}}],
)
def test_half_arithmetic_stays_away_from_what_has_not_asked_for_it(options):
    net = Network()
    model = net.model(net.op("MatMul", net.input(32, 64), net.random(64, 32), name="dense"))
    asked = {"target": "mali", "precision": "fp16-compute"}
    for keywords in (asked, asked | options):
        programs = clmlc.compile(model, **keywords).variants[0].plan.programs
        assert ("half_mad" in "".join(programs)) == (keywords is asked)


def test_work_groups_without_barriers_are_whole_waves(default_driver):
    net = Network()
    model = net.model(net.conv(net.conv(net.input(1, 24, 14, 14), 24, 24, group=24), 24, 20))
    module = clmlc.compile(model, "adreno-740", clml_version=0)
    launches = module.variants[0].plan.steps
    assert all(each.local_size[0] % 64 == 0 for each in launches)
    assert "get_global_id" in "".join(module.variants[0].plan.programs)
    with clmlc.InferenceSession(module, device=default_driver) as session:
        assert_close(session.run(None, net.feeds), reference_outputs(model, net.feeds))


@pytest.mark.parametrize("target", ["adreno-740", "nvidia-sm80"])
def test_siblings_and_a_squeeze_excite_share_launches(default_driver, target):
    net = Network()
    x = net.conv(net.input(1, 4, 9, 9), 4, 16)
    squeezed = net.op("Relu", net.conv(net.op("GlobalAveragePool", x), 16, 4, size=1))
    gate = net.op("Sigmoid", net.conv(squeezed, 4, 16, size=1))
    y = net.conv(net.op("Mul", x, gate, name="scale"), 16, 16, size=1, name="project")
    ends = []
    for name, width in (("left", 16), ("right", 32)):
        z = net.conv(y, 16, width, size=1, name=name)
        ends.append(net.conv(net.op("Mul", z, net.op("Sigmoid", z)), width, 5))
    model = net.model(*ends)
    with clmlc.InferenceSession(model, target=target, precision="fp16", clml_version=0) as session:
        launches = [set(step.nodes) for step in session.plan_for(net.feeds).steps]
        assert_close(session.run(None, net.feeds), reference_outputs(model, net.feeds), "fp16")
    for together in ({"left", "right"}, {"scale", "project"}):
        assert any(together <= nodes for nodes in launches)


def test_scattered_lanes_need_no_private_memory(default_driver):
    net = Network()
    x = net.conv(net.conv(net.input(1, 8, 9, 9), 8, 16), 16, 3, size=1)
    with clmlc.InferenceSession(model := net.model(x), target="adreno-740", clml_version=0) as run:
        assert_close(run.run(None, net.feeds), reference_outputs(model, net.feeds))
        assert not re.search(r"^ *float array", "".join(run.plan_for(net.feeds).programs), re.M)


@cache
def full_sized_kernels(name):
    """A convolution, a product, attention and a long row, up to where schedules are chosen."""
    net = Network()
    conv = net.conv(net.conv(net.input(1, 4, 56, 56), 4, 64, size=1), 64, 128)
    product = net.op("MatMul", net.input(197, 768), net.random(768, 192))
    scores = net.op("MatMul", net.input(3, 197, 64), net.input(3, 64, 197))
    attention = net.op("MatMul", net.op("Softmax", scores), net.input(3, 197, 64))
    outputs = (net.op("GlobalMaxPool", conv), product, attention)
    module = import_model(net.model(*outputs, net.op("Softmax", net.input(4, 30_000))))
    options = pipelines.Options(named_target(name), clml_version=0)
    passes = pipelines.passes_for(module, "compute", options)
    pipelines.run(module, list(takewhile(lambda each: each.name != "compute-schedule", passes)))
    return [op for op in module.walk() if isinstance(op, compute.KernelOp)]


def problems_of(op, target):
    return schedule.problems(op.kernel, schedule.constants_of(op), target)


@pytest.mark.parametrize("name", ["adreno-650", "mali", "intel-gpu", "nvidia"])
def test_candidates_are_varied_and_keep_to_the_limits(name):
    target = named_target(name)
    for op in full_sized_kernels(name):
        default = schedule.with_default_schedules(op.kernel, schedule.constants_of(op), target)
        schedules = [stage.schedule for stage in default.body.stages]
        scratch = sum(x.nbytes for tensor, x in default.layouts.items() if "tmp" in tensor)
        for position, problem in enumerate(problems_of(op, target)):
            found = list(islice(schedule.candidates(problem), 100))
            assert len(set(found)) == len(found)
            for each in found:
                tried = [*schedules[:position], each, *schedules[position + 1 :]]
                schedule.with_schedules(default, tried, target)
                assert (
                    scratch + local_bytes(problem.stage, each, target) <= target.local_memory_bytes
                )
                assert target.fast_local_memory or not each.staged
            if problem.is_contraction:
                assert len({each.items for each in found}) > 1
                assert len({tuple(split.tile for split in each.splits) for each in found}) > 1


def test_the_scheduler_knows_how_much_local_memory_the_generator_takes():
    target, kinds = named_target("nvidia"), set()
    (op,) = (x for x in full_sized_kernels("nvidia") if shape_of(x.results[0]) == (197, 192))
    default = schedule.with_default_schedules(op.kernel, frozenset(), target)
    for each in islice(schedule.candidates(problems_of(op, target)[0]), 300):
        if (kind := (each.staged > 0, each.team > 1)) not in kinds:
            kinds.add(kind)
            kernel = schedule.with_schedules(default, [each], target)
            made = generate(compute.KernelOp(kernel, op.inputs), "product", target).kernel
            arrays = [x for x in made.body.block.ops if isinstance(x, opencl.ArrayOp)]
            assert 4 * sum(x.count.data for x in arrays) == local_bytes(
                kernel.body.stages[0], each, target
            )
    assert {(True, True), (False, True)} <= kinds


def test_adreno_products_have_16_to_32_outputs_for_each_work_item():
    target = named_target("adreno-740")
    problems = [x for op in full_sized_kernels(target.name) for x in problems_of(op, target)]
    chosen = [next(schedule.candidates(x)) for x in problems if x.is_contraction]
    assert len(chosen) == 5
    for each in chosen:
        assert each.lanes == 4 and 16 <= 4 * prod(split.tile for split in each.splits) <= 32
