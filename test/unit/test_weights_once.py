"""Each weight is held once: on the device, in the process and in the disk cache."""

import gc
import os
import tempfile
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx_text import normal, parse
from support import assert_close

import clmlc
from clmlc._common import mapped
from clmlc._common.contents import derived
from clmlc._compiling import driver as compilation
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.memory.weights import Weights

WIDTH = 1024
A, B = normal(WIDTH, WIDTH) / 32, normal(WIDTH, WIDTH, seed=1) / 32
BYTES = A.nbytes + B.nbytes


def two_layers():
    rows = f"float[batch, {WIDTH}]"
    text = f"g ({rows} x) => ({rows} y) {{ h = MatMul(x, a) y = Gemm<transB = 1>(h, b) }}"
    return parse(text, a=A, b=B)


def run_and_check(session, *batches):
    for batch in batches:
        x = normal(batch, WIDTH)
        assert_close(session.run(None, {"x": x}), [x @ A @ B.T])


@pytest.fixture
def device(default_driver):
    return select_device()


@pytest.fixture
def cache(monkeypatch, tmp_path, device):
    monkeypatch.setenv("CLMLC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_fixed_and_variable_plans_share_their_weights(cache, device, monkeypatch):
    uploaded, write = [], Weights._write
    monkeypatch.setattr(Weights, "_write", lambda *a: uploaded.append(a[2].nbytes) or write(*a))
    with clmlc.InferenceSession(two_layers(), device=device) as session:
        run_and_check(session, 1, 2, 3, 8, 40)
        plans = [entry.executable.compiled for entry in session._open()._entries]
    assert {plan.sizing is None for plan in plans} == {False, True}
    assert sum(uploaded) == BYTES
    for key, array in plans[0].constants.items():
        assert all(np.shares_memory(array, plan.constants[key]) for plan in plans)
    for batch in (3, 40):
        clmlc.compile(two_layers(), device=device, shapes={"x": (batch, WIDTH)})
    assert len(list(cache.glob("weight-*"))) == 2
    assert sum(entry.stat().st_size for entry in cache.iterdir()) < 1.1 * BYTES


@pytest.mark.parametrize("external", [False, True])
def test_compiling_holds_no_weight_in_memory(cache, device, tmp_path, external):
    path, shapes = tmp_path / "model.onnx", {"x": (1, WIDTH)}
    large = np.tile(A, (1, 16))
    text = f"g (float[1, {WIDTH}] x) => (float[1, ?] y) {{ y = MatMul(x, w) }}"
    onnx.save(parse(text, w=large), path, save_as_external_data=external)
    clmlc.compile(two_layers(), device=device, shapes=shapes)  # Imports the compiler.
    tracemalloc.start()
    try:
        clmlc.compile(path, device=device).save(tmp_path / "model.clmlc")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < large.nbytes / 4
    x = normal(1, WIDTH)
    with clmlc.InferenceSession(tmp_path / "model.clmlc", device=device) as session:
        assert_close(session.run(None, {"x": x}), [x @ large])


@pytest.mark.parametrize("damage", ["flip", "truncate", "remove"])
def test_a_damaged_weight_is_compiled_and_stored_again(cache, device, monkeypatch, damage):
    calls, original = [], compilation.compile_model
    monkeypatch.setattr(compilation, "compile_model", lambda *a: calls.append(a) or original(*a))

    def use():
        with clmlc.InferenceSession(two_layers(), device=device) as session:
            run_and_check(session, 2)

    use()
    entry = min(cache.glob("weight-*"))
    data = entry.read_bytes()
    entry.unlink()
    if damage != "remove":
        flipped = data[:1003] + bytes([data[1003] ^ 0x40]) + data[1004:]
        entry.write_bytes(flipped if damage == "flip" else data[:4096])
    use()
    use()
    assert len(calls) == 2
    assert entry.read_bytes() == data


def test_a_session_outlives_its_model_file_and_its_cache(cache, device, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(two_layers(), path, save_as_external_data=True, location="data")
    clmlc.compile(path, device=device, shapes={"x": (1, WIDTH)})
    with clmlc.InferenceSession(path, device=device) as session:
        run_and_check(session, 1)
        for file in (tmp_path / "data", *cache.iterdir()):
            os.truncate(file, 0)
        run_and_check(session, 1, 5)


def test_weights_stay_in_memory_without_a_temporary_folder(cache, device, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError("No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with clmlc.InferenceSession(two_layers(), device=device) as session:
        run_and_check(session, 2)


def test_what_is_derived_is_made_once_and_goes_with_its_source():
    source, made = mapped.spooled(A), []

    def doubled(view):
        return derived([view], "doubled", lambda: made.append(1) or view * 2)

    first = doubled(source)
    assert doubled(source.view()) is first and len(made) == 1
    np.testing.assert_array_equal(doubled(source.T), 2 * A.T)
    np.testing.assert_array_equal(doubled(source[512:]), 2 * A[512:])
    identity = mapped.map_of(first).identity
    source = first = None
    gc.collect()
    maps = (each for each in gc.get_objects() if type(each) is mapped.FileMap)
    assert identity not in [each.identity for each in maps]
