"""Options and files as people type and keep them."""

import argparse
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli_support import ROOT, invoke, save_convnet, save_model, succeed
from support import assert_close, reference_outputs, run_python

import clmlc
from clmlc import pipelines
from clmlc.tools import opt, options
from clmlc.tools.shapes import parse_shapes
from clmlc.tools.tensor_files import read_npz

SHAPES = {"x": (1, 4, 6, 6)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_convnet("m.onnx")


def optimised(*words):
    return succeed("m.onnx", "--shape", "[1, 4, 6, 6]", *words, main=opt.main).out


@pytest.mark.parametrize(
    "text", ["[1, 3, 80]", "(1,3,80,)", "1,3,80", "1X3X80", "1 x 3 x 80", "1*3*80", " 1 3 80 "]
)
def test_shapes(text):
    shape = (1, 3, 80)
    assert parse_shapes(text) == [("", shape)]
    named = parse_shapes(f"a:0={text}, x = {text},b=c,d=[],e=")
    assert named == [("a:0", shape), ("x", shape), ("b=c,d", ()), ("e", ())]


@pytest.mark.parametrize("text", ["", "x", "x=-1", "1x1.5", "[1, 2", "x=1,,2", "1xN", "x=(1]"])
def test_malformed_shapes(text):
    with pytest.raises(argparse.ArgumentTypeError):
        parse_shapes(text)


def test_a_shape_without_a_name_is_for_the_one_open_input():
    save_model("one.onnx", "g (float[1] a, float[N] b) => (float[N] y) { y = Add (a, b) }")
    save_model("two.onnx", "g (float[N] a, float[N] b) => (float[N] y) { y = Add (a, b) }")
    assert "a=1 b=5" in succeed("compile", "one.onnx", "--target=cpu", "--shape=[5]").out
    for command in ("compile", "explain"):
        outcome = invoke(command, "two.onnx", "--target=cpu", "--shape=5")
        assert outcome.status == 1 and "one of 'a', 'b'" in outcome.err


def test_numbers():
    texts = ["1e6", "1E+06", "1_000_000", "1000000.0", "0.1e7"]
    assert {options.natural(text) for text in texts} == {10**6}
    assert options.natural("9007199254740993") == 2**53 + 1
    for text in ("1.5", "1e-3", "-1", "inf", "1.000", "1,000", "1e999999999"):
        with pytest.raises(argparse.ArgumentTypeError):
            options.natural(text)


def test_names_and_numbers_mean_the_same_everywhere():
    usual = {"precision": "fp16", "min_region_flops": 1000, "pins": {"Relu": "opencl,fp32"}}
    typed = {"precision": "FP16", "min_region_flops": 1e3, "pins": {"Relu": "OpenCL, FP32"}}
    expected = clmlc.compile("m.onnx", "adreno-740", shapes=SHAPES, **usual).to_bytes()
    for target in ("Adreno-740", "ADRENO_740:Fp16", "Adreno 740"):
        assert clmlc.compile("m.onnx", target, shapes=SHAPES, **typed).to_bytes() == expected
    words = ["--target=Adreno-740", "--precision=FP16", "--min-region-flops=1e3"]
    succeed("compile", "m.onnx", "--shape=1X4X6X6", *words, "--pin=Relu=OpenCL,FP32")
    assert Path("m.clmlc").read_bytes() == expected
    report = succeed("explain", "m.onnx", "--shape=1,4,6,6", *words, "--format=JSON").json
    assert (report["target"], report["precision"]) == ("adreno-740", "fp16")


def test_a_session_takes_names_in_any_case(default_driver):
    module = clmlc.compile("m.onnx", ["cpu", "mali:fp16"], shapes=SHAPES)
    with clmlc.InferenceSession(module, target="AUTO", precision="FP16") as session:
        assert (session.target.name, session.precision) == ("mali", "fp16")


def test_pass_options():
    expected = optimised("-p", "to-device{target=adreno-740 precision=fp16 min-region-flops=1000}")
    for words in (
        ["-p", "to-device{target=Adreno-740 precision=FP16 min-region-flops=1e3}"],
        ["-p", "to-device{min-region-flops=1e+3}", "--target=ADRENO-740", "--precision=Fp16"],
        ["-p", "to-device{min-region-flops=1.0e3}", "--target=Adreno-740:FP16"],
    ):
        assert optimised(*words) == expected
    passes = "device-set-target{target=Mali},device-lower-precision{precision=FP16}"
    assert optimised("-p", passes) == optimised("-p", passes.lower())


@pytest.mark.parametrize("level", pipelines.LEVELS)
def test_ir_of_each_level_round_trips_and_compiles(level, default_driver):
    passes = f"to-{level}{{target=adreno-740 min-region-flops=0}}"
    optimised("-p", passes, "--verify-roundtrip", "-o", "M.MLIR")
    succeed("compile", "M.MLIR")
    feeds = {"x": np.random.default_rng(0).standard_normal(SHAPES["x"], np.float32)}
    with clmlc.InferenceSession("M.clmlc") as session:
        assert_close(session.run(None, feeds), reference_outputs("m.onnx", feeds))
    assert "fixed" in invoke("compile", "M.MLIR", "--shape=x=1x4x6x6").err


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_npz_is_an_error_or_reads_right(method):
    array, path = np.arange(6, dtype=np.float32), Path("in.npz")
    with zipfile.ZipFile(path, "w", method) as archive, archive.open("x.npy", "w") as entry:
        np.save(entry, array)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for tail in (b"", *(bytes([whole[at] ^ bits]) + whole[at + 1 :] for bits in (1, 0x7F))):
            path.write_bytes(whole[:at] + tail)
            try:
                np.testing.assert_array_equal(read_npz(path)["x"], array)
            except clmlc.Error as error:
                assert "in.npz is not a readable" in str(error)


def test_a_checkout_without_links_says_what_is_wrong(tmp_path):
    package = tmp_path / "clmlc"
    package.mkdir()
    shutil.copy(ROOT / "src" / "clmlc" / "__init__.py", package)
    shutil.copy(ROOT / "src" / "clmlc" / "errors.py", package)
    (package / "runtime").write_text("../../runtime")
    assert "core.symlinks" in run_python("import clmlc", check=False, PYTHONPATH=tmp_path).stderr
