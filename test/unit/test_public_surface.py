"""What a release offered stays: names, keywords, commands, flags, passes and C declarations."""

import json
import subprocess

import numpy as np
import pytest
from onnx_text import parse
from support import FIXTURES, run_python
from surface import REQUIRES, describe

import clmlc

RELEASES = sorted(FIXTURES.glob("release-*"))
CASE = RELEASES[0] / "cases" / "handwritten"
RELU = "g (float[4] x) => (float[4] y) { y = Relu (x) }"


def test_nothing_released_is_gone_or_changed(tmp_path, default_driver):
    lists = (release / "surface.txt" for release in RELEASES)
    released = {fact for path in lists for fact in path.read_text().splitlines()}
    today = set(describe(tmp_path))
    broken = [f"no longer: {fact}" for fact in released - today if REQUIRES not in fact]
    # A requirement may be dropped, but nothing that was released may gain one.
    demands = (fact for fact in today - released if REQUIRES in fact)
    broken += [f"now: {fact}" for fact in demands if fact.partition(REQUIRES)[0] in released]
    assert not broken, "\n".join(sorted(broken))


def test_the_runner_keeps_its_flags_and_variables(runner, default_driver, tmp_path, monkeypatch):
    def run(*words):
        command = [runner, CASE / "model.clmlc", tmp_path, tmp_path / "out", *words]
        return subprocess.run(command, capture_output=True, text=True)

    np.save(tmp_path / "input_0.npy", np.zeros(4, np.float32))
    flags = ["--device", "cpu", "--target", "cpu:fp32", "--runs", "2", "--no-clml", "--clml-tune"]
    result = run(*flags, "--profile", tmp_path / "profile.json", "--cache", tmp_path / "cache")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "profile.json").exists()
    assert run("--clml", tmp_path / "absent.so", "--help").returncode == 0
    assert run("--no-such-flag").returncode == 2
    assert run("--opencl", tmp_path / "absent.so").returncode == 1
    monkeypatch.setenv("CLMLC_OPENCL", str(tmp_path / "absent.so"))
    assert run().returncode == 1


def test_what_remote_devices_added_stays(runner, default_driver, tmp_path):
    """test_remote.py has CLMLC_RUNNER and the CLMLC_REMOTE_ variables."""
    added = {"clmlc devices --device takes 1", "clmlc check --profile takes 1"}
    assert added <= set(describe(tmp_path))
    listed = json.loads(subprocess.check_output([runner, "--devices", "--device", "cpu"]))
    assert (listed["format"], listed["version"]) == ("clmlc-devices", 1)
    assert {"machine", "cores", "cpuinfo", "caches"} <= listed["processor"].keys()
    assert {"index", "platform", "name", "driver_version"} <= listed["devices"][0].keys()


def test_the_environment_variables_keep_their_meaning(default_driver, tmp_path, monkeypatch):
    """test_released_files.py has CLMLC_TUNING_DIR."""
    for limit, is_used in (("0", False), ("16", True)):
        monkeypatch.setenv("CLMLC_CACHE_DIR", str(tmp_path / limit))
        monkeypatch.setenv("CLMLC_CACHE_MIB", limit)
        clmlc.InferenceSession(parse(RELU), device=default_driver).close()
        assert any((tmp_path / limit).glob("*")) == is_used
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(clmlc.Error, match="no such platform"):
        clmlc.InferenceSession(parse(RELU))


PLUGIN = """
from clmlc.passes.device.backend import Compiled, ExternalBackend

class Seven(ExternalBackend):
    name, priority = "seven", 20
    def refusal(self, op, target): return None
    def repays(self, flops, copied_elements): return True
    def compile(self, function, target): return Compiled(bytes([7]))

def prepare(call, context):
    assert (call.backend, context.host_fallback) == ("seven", True)
    return lambda inputs: [inputs[0] + call.payload[0]]
"""


def test_the_entry_point_groups_keep_their_names(default_driver, tmp_path):
    metadata = tmp_path / "seven-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: seven\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[clmlc.backends]\nseven = seven:Seven\n[clmlc.executors]\nseven = seven:prepare\n"
    )
    (tmp_path / "seven.py").write_text(PLUGIN)
    code = """if True:
        import sys
        sys.path.append(sys.argv[1])
        import clmlc, onnx_text
        session = clmlc.InferenceSession(onnx_text.parse(sys.argv[2]))
        print(session.run(None, {"x": [-1, 0, 1, 2]})[0].tolist())
    """
    assert run_python(code, tmp_path, RELU).stdout.strip() == "[6.0, 7.0, 8.0, 9.0]"
