"""Named pipelines, stopping and resuming, and the registry of passes."""

import importlib
import inspect
import io
import pkgutil
import sys
from dataclasses import dataclass, field
from functools import partial

import cli_support
import numpy as np
import pytest
from cli_support import save_convnet
from support import assert_close, reference_outputs
from xdsl.dialects import test
from xdsl.passes import ModulePass

import clmlc
from clmlc import pipelines
from clmlc._ir.text import to_text
from clmlc.dialects.graph import ConstantOp
from clmlc.tools import opt
from clmlc.universe import UNIVERSE

invoke = partial(cli_support.invoke, main=opt.main)
succeed = partial(cli_support.succeed, main=opt.main)

SHAPE = "--shape=x=1x4x6x6"
FEEDS = {"x": np.random.default_rng(1).standard_normal((1, 4, 6, 6), np.float32)}


@pytest.fixture
def model(tmp_path):
    return save_convnet(tmp_path / "net.onnx")


@pytest.mark.parametrize(
    ("target", "precision"), [("cpu", "fp32"), ("adreno-740", "fp16"), ("gpu", "fp32")]
)
def test_ir_printed_after_any_level_compiles_to_the_same(model, target, precision, default_driver):
    keywords = {"precision": precision, "min_region_flops": 0}
    direct = clmlc.compile(model, target, shapes={"x": (1, 4, 6, 6)}, **keywords)
    with clmlc.InferenceSession(direct) as session:
        expected = session.run(None, FEEDS)
    assert_close(expected, reference_outputs(model, FEEDS), precision)

    source = model
    for level in pipelines.LEVELS:
        path = model.with_name(f"{level}.mlir")
        pipeline = f"to-{level}{{target={target} precision={precision} min-region-flops=0}}"
        shape = [SHAPE] if source == model else []
        succeed(source, *shape, "-p", pipeline, "-o", path)
        ir = pipelines.load_ir(path)
        assert pipelines.level_of(ir) == level
        assert to_text(ir).strip() == path.read_text().strip()
        resumed = clmlc.compile(path, target, **keywords)
        assert resumed.variants[0].plan.programs == direct.variants[0].plan.programs
        with clmlc.InferenceSession(resumed) as session:
            np.testing.assert_array_equal(session.run(None, FEEDS), expected)
        source = path


@pytest.mark.parametrize("level", ["device", "compute", "opencl"])
def test_without_a_mark_the_level_is_told_from_the_ops(model, tmp_path, level):
    pipeline = f"to-{level}{{target=adreno-740 min-region-flops=0}}"
    succeed(model, SHAPE, "-p", pipeline, "-o", tmp_path / "ir.mlir")
    ir = pipelines.load_ir(tmp_path / "ir.mlir")
    del ir.attributes["clmlc.level"]
    assert pipelines.level_of(ir) == level


@pytest.mark.parametrize("option", ["--target=mali", "--precision=fp16"])
def test_placed_ir_refuses_options_that_come_too_late(model, tmp_path, option):
    succeed(model, SHAPE, "-p", "to-device", "--target=gpu", "-o", tmp_path / "ir.mlir")
    outcome = invoke(tmp_path / "ir.mlir", "-p", "to-compute", option)
    assert "past the device level, for gpu in fp32" in outcome.err


def test_weights_follow_printed_ir_through_the_cache(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CLMLC_CACHE_DIR", str(tmp_path / "cache"))

    def piped(data, *words):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return succeed(*words).out.encode()

    text = tmp_path / "ir.mlir"
    text.write_bytes(piped(piped(model.read_bytes(), SHAPE, "-p", "to-graph"), "-p", "to-compute"))
    with clmlc.InferenceSession(text) as session:
        assert_close(session.run(None, FEEDS)[0], reference_outputs(model, FEEDS)[0])
    for entry in (tmp_path / "cache").glob("constant-*"):
        entry.write_bytes(entry.read_bytes()[::-1])
    with pytest.raises(clmlc.Error, match=r"weights file .* is missing"):
        pipelines.load_ir(text)


def test_weights_can_travel_apart_from_the_text(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    text, weights = tmp_path / "ir.mlir", tmp_path / "weights.npz"
    text.write_text(succeed(model, SHAPE, "-p", "to-graph", "--save-weights", weights).out)
    with pytest.raises(clmlc.Error, match=r"weights file .* is missing"):
        pipelines.load_ir(text)
    succeed(text, "--weights", weights, "-o", text)
    arrays = [op.array for op in pipelines.load_ir(text).walk() if isinstance(op, ConstantOp)]
    assert (8, 4, 3, 3) in [array.shape for array in arrays]


@dataclass(frozen=True)
class RecordDialects(ModulePass):
    name = "record-dialects"
    seen: set = field(default_factory=set)

    def apply(self, ctx, op):
        self.seen.update(each.dialect_name() for each in op.walk())


class AddForeignOp(ModulePass):
    name = "add-foreign-op"

    def apply(self, ctx, op):
        op.body.block.add_op(test.TestOp())


def test_a_users_pass_runs_at_its_level(model):
    early, late = RecordDialects(), RecordDialects()
    extra_passes = {"graph": [early], "compute": [late]}
    clmlc.compile(model, "cpu", shapes={"x": (1, 4, 6, 6)}, extra_passes=extra_passes)
    assert early.seen == {"builtin", "func", "graph"}
    assert "compute" in late.seen


@pytest.mark.parametrize(
    ("level", "message"),
    [("device", "'test.op' op: is not legal at the device level"), ("gpu", "unknown level")],
)
def test_a_users_pass_is_checked(model, level, message):
    with pytest.raises(clmlc.Error, match=message):
        extra_passes = {level: [AddForeignOp()]}
        clmlc.compile(model, "cpu", shapes={"x": (1, 4, 6, 6)}, extra_passes=extra_passes)


@pytest.mark.parametrize("passes", [AddForeignOp(), [AddForeignOp]], ids=["no list", "a class"])
def test_a_users_passes_are_a_list_of_instances(model, passes):
    with pytest.raises(clmlc.Error, match="must be a list such as"):
        clmlc.compile(model, "cpu", shapes={"x": (1, 4, 6, 6)}, extra_passes={"graph": passes})


def test_every_pass_is_registered_under_its_name():
    defined = {}
    for package in ("clmlc.passes", "clmlc.lowering"):
        for found in pkgutil.walk_packages(
            importlib.import_module(package).__path__, f"{package}."
        ):
            for value in vars(importlib.import_module(found.name)).values():
                is_pass = inspect.isclass(value) and issubclass(value, ModulePass)
                if is_pass and value.__module__ == found.name and hasattr(value, "name"):
                    defined[value.name] = value
    registered = {name: factory() for name, factory in UNIVERSE.all_passes.items()}
    assert [name for name in defined if registered.get(name) is not defined[name]] == []
    assert list(registered) == [module_pass.name for module_pass in registered.values()]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-p", "to-mars"], "to-mars"),
        (["-p", "to-device{"], "--list-passes"),
        (["-p", "to-device{colour=red}"], "colour"),
        (["-p", "to-device{target=abacus}"], "unknown target"),
        (["-p", "to-device{precision=fp8}"], "fp8"),
        (["--load-pass", "absent.py"], "absent.py"),
        (["-f", "mlir"], "--shape is for ONNX"),
    ],
)
def test_a_users_error_is_one_short_message(model, words, message):
    outcome = invoke(model, SHAPE, *words)
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80", "not UTF-8"),
        (b"module {" * 2000, "nested too deeply"),
        (b"func.func @main(%x: tensor<?xf32>) { func.return }", "static shape"),
    ],
    ids=["binary", "deep", "dynamic"],
)
def test_unusable_text_is_refused(tmp_path, content, message):
    path = tmp_path / "ir.mlir"
    path.write_bytes(content)
    assert message in invoke(path, "-p", "to-graph").err
    with pytest.raises(clmlc.Error, match=message):
        clmlc.compile(path, "cpu")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "ir.mlir"
    path.write_text("// café\nfunc.func @main() {\n  func.return\n}\n", encoding, newline="\r\n")
    assert "func.func @main()" in succeed(path).out
