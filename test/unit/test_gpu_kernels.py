"""GPU schedules: right on the CPU drivers, and within each target's limits."""

from functools import cache
from itertools import islice, takewhile
from math import prod

import gpu_layers
import pytest
from networks import Network
from onnx_text import normal, parse
from support import assert_matches_reference

from clmlc import pipelines
from clmlc.dialects import compute, opencl
from clmlc.dialects.compute.staging import local_bytes
from clmlc.dialects.tensors import shape_of
from clmlc.lowering.kernels.generate import generate
from clmlc.lowering.onnx.importer import import_model
from clmlc.passes.compute import schedule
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
