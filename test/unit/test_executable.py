"""Executing plans: memory, images, calls, hooks and failures."""

import gc
import time
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from numpy.testing import assert_array_equal
from plans import WEIGHTS, call_plan, chain_input, chain_plan, checked_plan, texture_plan
from support import FIXTURES

import clmlc
from clmlc._common.storage import Block
from clmlc.runtime.execution.engine import Engine
from clmlc.runtime.layouts import as_stored, row_major
from clmlc.runtime.memory.placement import images_fit_over_arena
from clmlc.runtime.plan import Port, StoredTensor
from clmlc.runtime.profiling.profile import Profile, Row

X = chain_input()


@pytest.fixture
def engine(driver):
    engine = Engine(driver)
    yield engine
    engine.close()


def run_the_body(call, context):
    return lambda inputs: context.run_body(call.bodies[0], inputs)


@pytest.mark.parametrize("shared", [True, False])
def test_outputs_may_be_inputs_constants_or_empty(engine, shared):
    assert engine.allocator.shares_memory
    engine.allocator.shares_memory = shared
    plan = chain_plan()
    empty = StoredTensor((0, 3), "int64", "arena", 0, plan.arena_bytes)
    ports = (*plan.outputs, Port("x", 0), Port("w", 1), Port("e", 6), *plan.outputs)
    executable = engine.load(replace(plan, tensors=(*plan.tensors, empty), outputs=ports))
    first = executable.run([X])
    for output in executable.run([X + 1]):
        output[...] = -1
    for outputs in (first, executable.run([X])):
        expected = [X * WEIGHTS + 3, X, WEIGHTS, np.empty((0, 3), np.int64), X * WEIGHTS + 3]
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_array_equal(actual, wanted, strict=True)


def test_a_run_allocates_nothing_on_the_device(engine, monkeypatch):
    executable = engine.load(chain_plan(rows=1 << 16))
    monkeypatch.setattr(cl, "Buffer", None)
    monkeypatch.setattr(engine.kernel_functions, "set_argument", None)
    x = chain_input(1 << 16)
    assert_array_equal(executable.run([x])[0], x * WEIGHTS + 3)


def test_plans_share_weights_until_the_last_one_goes(engine):
    one, other = engine.load(chain_plan(2)), engine.load(chain_plan(3))
    assert np.shares_memory(one.plan.constants["weights"], other.plan.constants["weights"])
    del one
    gc.collect()
    assert_array_equal(other.run([chain_input(3)])[0], chain_input(3) * WEIGHTS + 3)
    del other
    assert not engine.weights._on_device


@pytest.mark.parametrize("row_pitch", [1024, 64], ids=["aligned", "aligned only in bytes"])
def test_textures_can_be_run_read_and_written(engine, row_pitch):
    executable = engine.load(texture_plan(row_pitch))
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    seen = {}
    outputs = executable.run(
        [x], observer=lambda _, step, read: seen.update({step: read(step + 1)})
    )
    assert_array_equal(outputs[0], x * WEIGHTS[:3, None, None])
    assert_array_equal(seen[-1], x)
    assert_array_equal(seen[0], x)
    executable.write(1, -x)
    executable.run_step(1)
    assert_array_equal(executable.read(3), -outputs[0])


def test_pitch_alignment_is_in_pixels():
    assert images_fit_over_arena(texture_plan(1024), (64, 64))
    assert not images_fit_over_arena(texture_plan(64), (64, 64))
    assert not images_fit_over_arena(texture_plan(1024), None)


def test_a_blocked_layout_puts_the_block_innermost():
    value = np.arange(6, dtype=np.int8).reshape(1, 3, 2)
    tensor = StoredTensor(value.shape, "int8", "arena", block=Block(1, 2))
    assert as_stored(tensor, value).tolist() == [0, 2, 1, 3, 4, 0, 5, 0]
    assert_array_equal(row_major(tensor, as_stored(tensor, value)), value)


def test_a_check_fails_one_run_only(engine):
    executable = engine.load(checked_plan())
    with pytest.raises(clmlc.Error, match="x starts below zero"):
        executable.run([X - 1000])
    assert_array_equal(executable.run([X])[0], X * WEIGHTS + 3)


def test_a_call_runs_its_body_between_kernels(engine):
    executable = engine.load(call_plan(), run_the_body)
    assert_array_equal(executable.run([X])[0], X * WEIGHTS**2 + 3)


@pytest.mark.parametrize("results", [[], [X[:1]], [X.astype(np.float64)]])
def test_a_call_must_give_what_the_plan_says(default_driver, results):
    executable = Engine(default_driver).load(call_plan(), lambda *_: lambda inputs: results)
    with pytest.raises(clmlc.Error, match=r"backend 'toy' gave .* instead of .* for 'add0'"):
        executable.run([X])


def test_a_native_region_takes_over_its_steps(engine):
    closed = []

    class Copy:
        def __init__(self, source, target):
            self.run = lambda: cl.enqueue_copy(engine.queue, target, source, byte_count=X.nbytes)
            self.close = lambda: closed.append(self)

    def provider(plan, region, memory):
        if region.backend == "clml":
            return Copy(memory[region.inputs[0]], memory[region.outputs[0]])

    executable = engine.load(call_plan(), run_the_body)
    executable.run([X])
    engine.add_region_provider(provider)
    assert_array_equal(executable.run([X])[0], X * WEIGHTS + 3)
    engine.close()
    assert len(closed) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"programs": ("kernel void scale() { oops }",)}, r"(?s)could not build.*oops"),
        ({"arena_bytes": 1 << 44}, "MiB of memory in one piece"),
        ({"features": ("teleport",)}, "lacks teleport"),
        ({"programs": ("kernel void other() {}",)}, "could not load the model.*KERNEL_NAME"),
    ],
)
def test_the_engine_works_after_a_failure(engine, change, message):
    with pytest.raises(clmlc.Error, match=message):
        engine.load(replace(chain_plan(), **change))
    assert_array_equal(engine.load(chain_plan()).run([X])[0], X * WEIGHTS + 3)


def test_a_profile_covers_the_run_without_overlap(driver):
    def executor(call, context):
        def function(inputs):
            outputs = context.run_body(call.bodies[0], inputs)
            now = time.perf_counter_ns()
            context.record(["inner"], now, time.perf_counter_ns())
            return outputs

        return function

    engine = Engine(driver, profile=True)
    executable = engine.load(call_plan(), executor)
    engine.profiler.start()
    executable.run([X])
    profile = engine.profiler.stop("device", executable.plan)()
    kernels = [(row.name, row.backend) for row in profile.rows if row.kind == "kernel"]
    assert kernels[0] == ("scale", "clml")
    assert [name for name, _ in kernels[1:]] == ["scale", "increment", "increment", "increment"]
    assert {"write x", "read y", "waiting", "toy", "inner"} <= {row.name for row in profile.rows}
    assert sum(row.duration_ns for row in profile.rows) == pytest.approx(profile.wall_ns, rel=0.1)
    assert Profile.from_json(profile.to_json()) == profile


def test_a_version_1_profile_still_reads():
    profile = Profile.from_json((FIXTURES / "profile-v1.json").read_bytes())
    assert profile.rows[0] == Row("waiting", "wait", 0, 100)
    assert (profile.rows[1].nodes, profile.rows[1].gflops) == (("conv", "relu"), 2.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[", "not a clmlc profile"),
        ('{"format": "clmlc-profile", "version": 2}', "upgrade"),
        ('{"format": "clmlc-profile", "version": 1, "device": 3}', "expected str"),
    ],
)
def test_a_bad_profile_is_refused(text, message):
    with pytest.raises(clmlc.Error, match=message):
        Profile.from_json(text)
