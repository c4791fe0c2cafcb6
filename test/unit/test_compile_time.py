"""What makes compilation quick: streaming, the cache of kernels, and building ahead."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from networks import image_network
from onnx_text import normal, parse
from support import assert_close, assert_matches_reference

import clmlc
from clmlc import pipelines
from clmlc._compiling import driver as compilation
from clmlc._compiling.onnx_model import OnnxModel
from clmlc._compiling.symbols import with_symbols
from clmlc.lowering.emit import program
from clmlc.lowering.emit.plan import emit_plan
from clmlc.lowering.to_opencl import kernel_cache, lower
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.execution import parallel_build
from clmlc.runtime.memory.weights import Weights
from clmlc.runtime.programs.building import Programs
from clmlc.target import named_target

PATIENCE = 120
"""Seconds after which a test gives up on a thread. Only a failure waits for so long."""


@pytest.fixture
def device(default_driver):
    return select_device()


@pytest.fixture
def generated(monkeypatch, tmp_path, device):
    """The names of the kernels that miss the cache, which starts empty and keeps every kernel."""
    monkeypatch.setenv("CLMLC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "_SMALLEST_BYTES", 0)
    names, generate = [], lower.generate
    monkeypatch.setattr(lower, "generate", lambda *a: names.append(a[1]) or generate(*a))
    return names


def comparable(plan):
    return replace(plan, constants=list(plan.constants))


def layers(*shapes, seed=0, rows=5):
    """A layer for each shape of weights. None reads another's result, so each is one kernel."""
    inputs = ", ".join(f"float[{rows}, {k}] x{i}" for i, (k, _) in enumerate(shapes))
    outputs = ", ".join(f"float[{rows}, {n}] y{i}" for i, (_, n) in enumerate(shapes))
    nodes = " ".join(f"p{i} = MatMul(x{i}, w{i}) y{i} = Tanh(p{i})" for i in range(len(shapes)))
    weights = {f"w{i}": normal(*shape, seed=seed) for i, shape in enumerate(shapes)}
    return parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **weights)


def check_layers(device, *shapes, seed=0):
    feeds = {f"x{i}": normal(5, depth) for i, (depth, _) in enumerate(shapes)}
    assert_matches_reference(layers(*shapes, seed=seed), feeds, device=device)


@pytest.mark.parametrize("target", ["cpu", "adreno-740"])
@pytest.mark.parametrize("varies", [False, True])
def test_passes_streaming_and_the_cache_give_one_plan(generated, monkeypatch, target, varies):
    monkeypatch.setattr(program, "_PROGRAM_BYTES", 8000)
    model = image_network()
    shapes = {model.graph.input[0].name: (2, 3, 9, 12)}
    variable = with_symbols(OnnxModel(model).signature, shapes, roomy=False) if varies else None
    module = compilation.import_at(model, shapes, {}, variable)
    pipelines.lower(module, "opencl", pipelines.Options(named_target(target)))
    expected, count = emit_plan(module), len(generated)
    assert (expected.sizing is not None) == varies
    for _ in ("cold", "warm"):
        announced = []
        options = compilation.CompileOptions(named_target(target), on_program=announced.append)
        plan = compilation.compile_model(model, shapes, {}, options, variable)
        assert comparable(plan) == comparable(expected)
        assert tuple(announced) == plan.programs
        assert len(generated) == 2 * count


def test_another_model_reuses_a_kernel_under_its_own_name(generated, device):
    check_layers(device, (8, 24), (24, 16))
    assert len(generated) == 2
    check_layers(device, (24, 16), (16, 7), seed=1)
    assert generated[2:] == ["matmul_tanh_1"]


def test_a_damaged_kernel_is_generated_again(generated, device, tmp_path):
    clmlc.compile(layers((8, 24)), device=device)
    (entry,) = tmp_path.glob("kernel-*")
    entry.write_bytes(entry.read_bytes().replace(b" * ", b" + "))
    check_layers(device, (8, 24), seed=1)
    assert len(generated) == 2


def test_the_driver_builds_while_later_kernels_are_generated(generated, monkeypatch, device):
    monkeypatch.setattr(program, "_PROGRAM_BYTES", 1)
    built, first_is_built = [], threading.Event()
    build, generate = Programs._from_source, lower.generate

    def counted_build(programs, key, source):
        result = build(programs, key, source)
        built.append(key)
        first_is_built.set()
        return result

    def patient_generate(*arguments):
        assert not generated or first_is_built.wait(PATIENCE)
        return generate(*arguments)

    monkeypatch.setattr(Programs, "_from_source", counted_build)
    monkeypatch.setattr(lower, "generate", patient_generate)
    check_layers(device, (8, 24), (24, 16))
    assert len(built) == len(set(built)) == 2
    assert not any(thread.name == "clmlc-build" for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("owner", "step"),
    [(lower, "generate"), (Programs, "_from_source"), (Weights, "upload"), (Weights, "share")],
    ids=["generating", "building", "uploading", "sharing"],
)
def test_ready_shapes_run_during_a_compilation(generated, monkeypatch, device, owner, step):
    session = clmlc.InferenceSession(
        layers((8, 24), rows="N"), device=device, shapes={"x0": (5, 8)}
    )

    def run(rows):
        x = normal(rows, 8)
        assert_close(session.run(None, {"x0": x}), [np.tanh(x @ normal(8, 24))])

    reached, released, original = threading.Event(), threading.Event(), getattr(owner, step)

    def held_up(*arguments):
        reached.set()
        assert released.wait(2 * PATIENCE)
        return original(*arguments)

    monkeypatch.setattr(owner, step, held_up)
    with ThreadPoolExecutor(2) as pool:
        try:
            compiling = pool.submit(run, 7)
            assert reached.wait(PATIENCE)
            pool.submit(run, 5).result(PATIENCE)
            assert not compiling.done()
        finally:
            released.set()
        compiling.result()


def test_pocl_compiles_a_later_plan_before_its_first_run(driver, monkeypatch, tmp_path):
    """A run holds the session's lock, and PoCL compiles each kernel at its first launch."""
    device = select_device(driver)
    monkeypatch.setenv("CLMLC_CACHE_DIR", str(tmp_path))
    session = clmlc.InferenceSession(
        layers((8, 24), rows="N"), device=device, shapes={"x0": (5, 8)}
    )
    launched, run = [], parallel_build.Executable.run
    monkeypatch.setattr(parallel_build.Executable, "run", lambda *a: launched.append(a) or run(*a))
    plan = session.plan_for({"x0": normal(7, 8)})
    assert len(launched) == (len(plan.steps) if driver == "Portable" else 0)
