"""The files that each release wrote keep opening, and keep giving the right results.

`test/release/pin.py` made them. They are never rewritten: a failure here is a broken promise.
"""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path

import exported
import numpy as np
import pytest
from support import FIXTURES, assert_close, require, stored_runs
from surface import command
from xdsl.passes import ModulePass

import clmlc
from clmlc import pipelines

pytestmark = pytest.mark.filterwarnings("ignore::clmlc.HostFallbackWarning")


def each(name, pattern, wanted=lambda path: True):
    paths = sorted(filter(wanted, FIXTURES.glob(f"release-*{pattern}")))
    assert paths, pattern
    ids = [path.relative_to(FIXTURES).as_posix() for path in paths]
    return pytest.mark.parametrize(name, paths, ids=ids)


def variant_names(artifact):
    return list(dict.fromkeys(variant.name for variant in clmlc.Module.load(artifact).variants))


def assert_right(outputs, expected, precision):
    for output, wanted in zip(outputs, expected, strict=True):
        if wanted.dtype.kind == "V":  # NumPy's files hold 8-bit floats as raw bytes.
            assert (output.shape, output.tobytes()) == (wanted.shape, wanted.tobytes())
        else:
            assert_close(output, wanted, precision)


def assert_runs(model, folder, **keywords):
    with clmlc.InferenceSession(model, **keywords) as session:
        for feeds, expected in stored_runs(folder):
            for name in feeds.keys() & session.state.keys():
                session.state[name] = feeds.pop(name)
            assert_right(session.run(None, feeds), expected, session.precision)
        return f"{session.target.name}:{session.precision}"


@each("artifact", "/cases/*/model.clmlc")
def test_every_variant_of_an_artifact_runs(artifact, default_driver):
    for name in variant_names(artifact):
        assert assert_runs(artifact, artifact.parent, target=name) == name


@each("artifact", "/cases/variants/model.clmlc")
def test_an_artifact_keeps_its_variants_and_its_fixed_value(artifact, default_driver):
    module = clmlc.Module.from_bytes(clmlc.Module.load(artifact).to_bytes())
    assert [(variant.name, variant.shapes["x"][0]) for variant in module.variants] == [
        (name, batch) for name in ("cpu:fp32", "mali:fp16", "adreno-730:fp16") for batch in (1, 3)
    ]
    feeds, _ = next(stored_runs(artifact.parent))
    with clmlc.InferenceSession(module) as session, pytest.raises(clmlc.Error, match="'shape'"):
        session.run(None, feeds | {"shape": np.int64([16, -1])})


@each("artifact", "/cases/*/model.clmlc", lambda path: "host" not in path.parent.name)
def test_the_c_runner_runs_every_variant(artifact, runner, tmp_path):
    ties = clmlc.Module.load(artifact).variants[0].plan.ties
    for name in variant_names(artifact):
        state = []
        for feeds, expected in stored_runs(artifact.parent):
            inputs = [*feeds.values(), *state]
            outputs = exported.run(runner, artifact, inputs, tmp_path, "--target", name).outputs
            assert_right(outputs[: len(expected)], expected, name.partition(":")[2])
            state = outputs[len(expected) :]
            assert len(state) == len(ties)


@each("case", "/cases/*", lambda path: path.name in ("clml", "int4"))
def test_clml_regions_still_export(case, tmp_path, capsys):
    assert command("clmlc", "export", case / "model.clmlc", "-o", tmp_path / "export") == 0
    assert re.search(r"To run \d+ CLML regions? natively", capsys.readouterr().out)


@each("path", "/cases/*/*.mlir")
def test_ir_compiles_with_its_weights_and_runs(path, default_driver):
    ir = pipelines.load_ir(path)
    if path.stem in pipelines.LEVELS:
        assert pipelines.level_of(ir) == path.stem
    assert_runs(ir, path.parent)


@each("release", "")
def test_the_ir_says_all_that_the_release_could(release):
    so_far = (x for x in FIXTURES.glob("release-*/cases/*/*.mlir") if x.parents[2] <= release)
    text = "".join(path.read_text() for path in so_far)
    patterns = json.loads((release / "vocabulary.json").read_text())
    assert patterns
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []


@each("path", "/profile.json")
def test_a_profile_is_read_whole(path, tmp_path):
    assert command("clmlc", "profile", path, "-o", tmp_path / "read.json") == 0
    stored, read = (json.loads(each.read_text()) for each in (path, tmp_path / "read.json"))
    for key in ("device", "target", "precision", "wall_ns", "programs"):
        assert read[key] == stored[key]
    for old, new in zip(stored["rows"], read["rows"], strict=True):
        assert {key: new[key] for key in old} == old
    assert command("clmlc", "profile", path, "-o", tmp_path / "page.html") == 0


@each("dump", "/dump")
def test_a_dump_reruns_compares_and_exports(dump, tmp_path, default_driver):
    assert command("clmlc", "check", dump) == 0
    assert command("clmlc", "export", dump, "-o", tmp_path / "export") == 0
    case, today = dump.parent / "cases" / "int4", tmp_path / "today"
    words = ["profile", case / "model.clmlc", "--runs", 1, "--dump", today]
    assert command("clmlc", *words, "--inputs", case / "inputs-0.npz") == 0
    assert command("clmlc", "check", dump, "--against", today) == 0
    shutil.rmtree(today)
    assert command("clmlc", *words) == 0  # Random inputs, so that the comparison has to fail.
    assert command("clmlc", "check", dump, "--against", today) == 1


def records_name(device):
    """Where version 1 of the records keeps those of `device`, a CPU under Linux."""
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    wanted = ("model", "flags", "Features", "CPU part")
    processor = "\n".join(line for line in first_core if line.startswith(wanted))
    identity = {
        "platform": device.platform.name,
        "name": device.name.strip(),
        "version": device.version,
        "driver": device.driver_version,
    }
    return hashlib.sha256(repr((identity, processor)).encode()).hexdigest()[:16] + ".json"


class KeepText(ModulePass):
    name = "keep-text"

    def apply(self, ctx, op):
        vars(self)["text"] = str(op)  # Passes are frozen.


@each("records", "/tuning/*.json")
def test_tuning_records_still_find_their_kernel(records, default_driver, tmp_path, monkeypatch):
    require(sys.platform == "linux", "the name of the records' file is known only for Linux")
    monkeypatch.setenv("CLMLC_TUNING_DIR", str(tmp_path))
    (record,) = json.loads(records.read_text())["kernels"].values()
    (schedule,) = record["schedules"]
    model, watcher = records.with_name("model.onnx"), KeepText()
    keywords = {"target": records.stem, "clml_version": 0, "device": default_driver}
    keywords["extra_passes"] = {"compute": [watcher]}

    with clmlc.InferenceSession(model, **keywords) as session:
        assert schedule not in watcher.text
        shutil.copy(records, tmp_path / records_name(session.device))
    assert_runs(model, records.parent, **keywords)
    assert schedule in watcher.text
