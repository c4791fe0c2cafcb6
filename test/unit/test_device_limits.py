"""Devices that are stricter than those here: alignment, limits of built kernels, and int64."""

import re
from dataclasses import replace
from math import prod

import exported
import numpy as np
import plans
import pyopencl as cl
import pytest
from networks import Network, residual_network
from onnx import TensorProto
from onnx_text import parse
from support import FIXTURES, assert_close, reference_outputs

import clmlc
from clmlc.lowering.onnx.importer import import_model
from clmlc.lowering.onnx.loading import load_model
from clmlc.module import Module
from clmlc.runtime.devices.loader import loader_libraries
from clmlc.runtime.devices.requirements import plans_within
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.memory.allocator import Memory
from clmlc.runtime.memory.placement import aligned_offsets
from clmlc.runtime.plan import Launch, StoredTensor
from clmlc.runtime.programs.kernels import KernelFunctions
from clmlc.target import named_target
from clmlc.tools.export.host_drivers import _library_of


@pytest.fixture(scope="module")
def pixel_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pixel")
    drivers = (exported.NATIVE_TESTS.parents[1] / "runtime/c/src/drivers.c").read_text()
    names = re.findall(r"ENTRY\((cl\w+)\)", drivers)
    (folder / "entry_points.h").write_text("".join(f"PASS_ON({name})\n" for name in names))
    exported.succeed(
        *(exported.require_compiler("cc"), "-shared", "-fPIC", f"-I{folder}"),
        *(exported.NATIVE_TESTS / "limited_driver.c", "-ldl", "-o", folder / "libOpenCL-pixel.so"),
    )
    return folder / "libOpenCL-pixel.so"


@pytest.fixture
def run_in_c(runner, pixel_library, default_driver, tmp_path):
    def run(module, inputs, *options, **settings):
        module.save(tmp_path / "model.clmlc")
        arguments = tmp_path / "model.clmlc", inputs, tmp_path, "--opencl", pixel_library
        real = _library_of(select_device().platform)
        return exported.run(runner, *arguments, *options, REAL_DRIVER=real, **settings)

    return run


def pretend(monkeypatch, **answers):
    for name, value in answers.items():
        monkeypatch.setattr(cl.Device, name, value)


def groups_of(plan):
    steps = [step for part in plans_within(plan) for step in part.steps]
    return [prod(step.local_size) for step in steps if isinstance(step, Launch)]


def softmax_network():
    net = Network()
    return net.model(net.op("Softmax", net.input(4, 2048), name="rows")), net.feeds


@pytest.mark.parametrize(("target", "alignment"), [("cpu", 4096), ("adreno-740", 32768)])
def test_a_plan_runs_where_parts_need_more_alignment(run_in_c, monkeypatch, target, alignment):
    model, feeds = residual_network()
    target = replace(named_target(target), local_memory_bytes=0)  # Scratch then needs the arena.
    module, expected = clmlc.compile(model, target), reference_outputs(model, feeds)
    assert any(tensor.offset % alignment for tensor in module.variants[0].plan.tensors)
    assert_close(run_in_c(module, feeds.values(), ALIGNMENT=str(alignment)).outputs, expected)
    offsets, part = [], Memory.part
    monkeypatch.setattr(Memory, "part", lambda *given: offsets.append(given[1]) or part(*given))
    pretend(monkeypatch, mem_base_addr_align=8 * alignment)
    assert_close(clmlc.InferenceSession(module).run(None, feeds), expected)
    assert any(offsets)
    assert not any(offset % alignment for offset in offsets)


def test_a_released_artifact_runs_with_more_alignment(run_in_c):
    module = Module.load(FIXTURES / "artifact-v1.clmlc")
    session = clmlc.InferenceSession(module)
    feeds = {each.name: np.ones(each.shape, np.float32) for each in session.get_inputs()}
    on_plain_driver = session.run(None, feeds)
    plan = replace(module.variants[0], plan=session.plan_for(feeds))
    result = run_in_c(replace(module, variants=(plan,)), feeds.values(), ALIGNMENT="4096")
    assert_close(result.outputs, on_plain_driver)


def test_moved_tensors_that_were_apart_stay_apart():
    random = np.random.default_rng(0)
    spans = [(512 * int(at), int(size)) for at, size in random.integers(1, (60, 9000), (80, 2))]
    tensors = tuple(StoredTensor((size,), "uint8", "arena", size, at) for at, size in spans)
    plan = replace(plans.chain_plan(), tensors=tensors)
    assert all(planned == moved for planned, moved in aligned_offsets(plan, 512, None).items())
    moved = aligned_offsets(plan, 4096, None)
    assert not any(offset % 4096 for offset in moved.values())
    for at, size in spans:
        assert all(moved[at] + size <= moved[later] for later, _ in spans if at + size <= later)


@pytest.mark.parametrize("as_ir", [False, True])
def test_a_kernel_with_too_large_a_group_gets_a_smaller_one(default_driver, monkeypatch, as_ir):
    model, feeds = softmax_network()
    module = clmlc.compile(model, "gpu")
    assert max(groups_of(module.variants[0].plan)) > 24
    monkeypatch.setattr(KernelFunctions, "limits", lambda *_: (24, 0))
    source = import_model(load_model(model)) if as_ir else model
    session = clmlc.InferenceSession(source, target="gpu")
    assert_close(session.run(None, feeds), reference_outputs(model, feeds))
    assert max(groups_of(session.plan_for(feeds))) <= 24
    with pytest.raises(clmlc.Error, match=r"'rows' needs work-groups .* max_work_group=24"):
        clmlc.InferenceSession(module)


def test_a_branch_gets_a_smaller_group_too(default_driver, monkeypatch):
    model = parse("""g (bool c, float[4, 2048] x) => (float[4, 2048] y) {
      y = If(c) <then_branch = a () => (float[4, 2048] p) { p = Softmax(x) },
                 else_branch = b () => (float[4, 2048] q) { q = LogSoftmax(x) }> }""")
    feeds = {"c": np.array(True), "x": softmax_network()[1]["input0"]}
    monkeypatch.setattr(KernelFunctions, "limits", lambda *_: (8, 0))
    session = clmlc.InferenceSession(model, target="gpu")
    assert_close(session.run(None, feeds), reference_outputs(model, feeds))
    assert max(groups_of(session.plan_for(feeds))) <= 8


def test_a_named_target_shrinks_to_the_device(default_driver, monkeypatch):
    model, feeds = softmax_network()
    pretend(monkeypatch, max_work_group_size=16, local_mem_size=32)
    session = clmlc.InferenceSession(model, target="gpu")
    assert_close(session.run(None, feeds), reference_outputs(model, feeds))
    target = session.plan_for(feeds).target
    assert (target.max_work_group, target.local_memory_bytes) == (16, 32)


def test_a_kernel_that_never_fits_is_an_error(default_driver, monkeypatch):
    monkeypatch.setattr(KernelFunctions, "limits", lambda *_: (1024, 1 << 40))
    target = replace(named_target("gpu"), local_memory_bytes=64)
    with pytest.raises(clmlc.Error, match=f"'rows' needs {1 << 40} bytes of local memory"):
        clmlc.InferenceSession(softmax_network()[0], target=target)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"KERNEL_GROUP": "2"}, "of 'mul' needs work-groups of 4 (its limit is 2)"),
        ({"KERNEL_LOCAL_BYTES": str(1 << 40)}, f"needs {1 << 40} bytes of local memory"),
    ],
)
def test_the_runner_names_a_kernel_that_does_not_fit(run_in_c, limit, message):
    module = Module.from_plan(plans.chain_plan())
    assert message in run_in_c(module, [plans.chain_input()], succeeds=False, **limit).stderr


def test_int64_needs_an_extension_on_an_embedded_profile(run_in_c, monkeypatch):
    net = Network()
    ids = net.op("Abs", net.input(value=np.array([-3, 1 << 40])), name="magnitude")
    wide = clmlc.compile(net.model(net.op("Cast", ids, to=TensorProto.FLOAT)), "gpu")
    model, feeds = residual_network()
    narrow, expected = clmlc.compile(model, "adreno-740"), [np.float32([3, 1 << 40])]
    inputs = net.feeds.values()
    assert "needs int64" in run_in_c(wide, inputs, succeeds=False, EMBEDDED="").stderr
    assert_close(run_in_c(wide, inputs, EMBEDDED="cles_khr_int64").outputs, expected)
    assert run_in_c(narrow, feeds.values(), EMBEDDED="").outputs
    extensions = select_device().extensions.replace("cles_khr_int64", "")
    pretend(monkeypatch, profile="EMBEDDED_PROFILE", extensions=extensions)
    with pytest.raises(clmlc.Error, match=r"int64 \(first for node 'magnitude'"):
        clmlc.InferenceSession(wide)
    assert_close(clmlc.InferenceSession(narrow).run(None, feeds), reference_outputs(model, feeds))
    pretend(monkeypatch, extensions=f"{extensions} cles_khr_int64")
    assert_close(clmlc.InferenceSession(wide).run(None, net.feeds), expected)


def test_windows_takes_the_loader_that_pyopencl_has(tmp_path):
    module = str(tmp_path / "pyopencl" / "_cl.cp312-win_amd64.pyd")
    assert loader_libraries("win32", module) == ["OpenCL"]
    (tmp_path / "pyopencl.libs").mkdir()
    for name in ("msvcp140-a4c2.dll", "opencl-9c0d.dll"):
        (tmp_path / "pyopencl.libs" / name).touch()
    assert loader_libraries("win32", module) == [str(tmp_path / "pyopencl.libs/opencl-9c0d.dll")]
