"""No command writes over a file that it was given, and an output folder holds one run."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import invoke, save_convnet, save_model, succeed

from clmlc import pipelines
from clmlc.tools import opt

X = np.ones((1, 4, 6, 6), np.float32)
SHAPE = "--shape=1x4x6x6"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load(save_convnet("m.onnx"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="data.npz", size_threshold=0)
    np.savez("in.npz", x=X)
    Path("set").mkdir()
    np.save("set/input_0.npy", X)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(*words, **keywords):
    before = contents()
    outcome = invoke(*words, **keywords)
    assert outcome.status == 1 and "would be" in outcome.err, outcome
    assert contents() == before


def aliases(name):
    os.symlink(name, "soft.npz")
    os.link(name, "hard.npz")
    return [name, Path(name).resolve(), f"absent/../{name}", "soft.npz", "hard.npz"]


@pytest.mark.parametrize("command", ["explain", "profile", "check", "bench", "run", "compile"])
@pytest.mark.parametrize("victim", ["m.onnx", "data.npz", "in.npz", "set/input_0.npy"])
def test_a_command_keeps_its_model_and_inputs(command, victim):
    option = "--value" if command == "compile" else "--inputs"
    for output in aliases(victim):
        assert_refused(command, "m.onnx", option, "x=in.npz", option, "set", "-o", output)


@pytest.mark.parametrize("option", ["-o", "--save-weights"])
@pytest.mark.parametrize("victim", ["m.onnx", "data.npz"])
def test_clml_opt_keeps_an_onnx_model(option, victim):
    for output in aliases(victim):
        assert_refused("m.onnx", SHAPE, option, output, main=opt.main)


def test_ir_is_rewritten_in_place_only_as_ir():
    succeed("m.onnx", SHAPE, "-o", "m.mlir", main=opt.main)
    Path("mine.py").write_text("")
    for words in (
        ["-t", "opencl-c", "-o", "m.mlir"],
        ["--save-weights", "m.mlir"],
        ["--save-weights", "m.mlir", "-o", "m.mlir"],
        ["--save-weights", "both", "-o", "both"],
        ["--save-weights", "m.mlir.weights.npz", "-o", "other.mlir"],
        ["-o", "m.mlir.weights.npz"],
        ["--load-pass", "mine.py", "-o", "mine.py"],
    ):
        assert_refused("m.mlir", *words, main=opt.main)
    for command in ("compile", "run", "explain"):
        assert_refused(command, "m.mlir", "-o", "m.mlir.weights.npz")
    assert_refused("check", "m.mlir", "--onnx", "m.onnx", "-o", "data.npz")
    os.symlink("m.mlir", "link.mlir")
    for name, level in (("m.mlir", "graph"), ("link.mlir", "opencl")):
        succeed(name, "-p", f"to-{level}", "-o", name, main=opt.main)
        assert pipelines.level_of(pipelines.load_ir("m.mlir")) == level


def test_dumps_profiles_and_exports_keep_their_sources(default_driver):
    succeed("profile", "m.onnx", "--dump", "dump", "-o", "p.json")
    assert_refused("profile", "p.json", "-o", "p.json")
    assert_refused("profile", "m.onnx", "--inputs", "dump/000.npz", "--dump", "dump")
    assert_refused("profile", "m.onnx", "--dump", "new", "-o", "new/manifest.json")
    assert_refused("check", "dump", "-o", "dump/000.json")
    assert_refused("check", "set", "--against", "dump", "-o", "dump/manifest.json")
    succeed("check", "dump", "-o", "dump/report.txt")
    succeed("compile", "m.onnx", SHAPE, "--target", "cpu")
    succeed("export", "m.clmlc", "-o", ".")
    os.unlink("cli/main.c")
    os.symlink("../m.clmlc", "cli/main.c")
    assert_refused("export", "m.clmlc", "-o", ".")


def test_an_output_folder_holds_one_run_and_keeps_other_files(default_driver):
    save_model("neg.onnx", "g (float[1, 4, 6, 6] x) => (float[1, 4, 6, 6] y) { y = Neg (x) }")
    stale = ["output_1.npy", "output_0.3.npy", "output_2.keys.npy"]
    kept = ["output_0.pb", "output_1.old.npy", "output_01.npy", "notes.txt"]
    for name in stale + kept:
        Path("set", name).write_bytes(b"old")
    outcome = succeed("run", "neg.onnx", "--inputs", "set", "-o", "set/")
    assert all(name in outcome.err for name in stale)
    assert set(os.listdir("set")) == {"input_0.npy", "output_0.npy", *kept}
    np.testing.assert_array_equal(np.load("set/output_0.npy"), -X)
    assert_refused("run", "neg.onnx", "--inputs", "set/output_0.npy", "-o", "set")
    os.rename("set/output_0.npy", "set/output_7.npy")
    assert_refused("run", "neg.onnx", "--inputs", "set/output_7.npy", "-o", "set")
