"""`clmlc.backend`, and a fixed sample of ONNX's node tests. `make conformance` runs them all."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from onnx_text import normal, parse

import clmlc
from clmlc.tools.conformance import node_tests, run_test

pytestmark = pytest.mark.usefixtures("default_driver")

PERCENT = 22
PARTS = 16
"""So that the workers can share the sample."""
KNOWN = Path(__file__).with_name("conformance_exceptions.txt")


@pytest.fixture(scope="module")
def cases():
    return {case.name: case for case in node_tests()}


def sample_of(cases):
    return [case for name, case in cases.items() if zlib.crc32(name.encode()) % 100 < PERCENT]


def test_the_sample_is_at_least_a_fifth(cases):
    assert 5 * len(sample_of(cases)) >= len(cases) > 1000


@pytest.mark.parametrize("part", range(PARTS))
def test_the_sample_passes_on_the_device_but_for_the_known_exceptions(cases, part):
    lines = (line for line in KNOWN.read_text().splitlines() if not line.startswith("#"))
    known = dict(line.split() for line in lines)
    outcomes = map(run_test, sample_of(cases)[part::PARTS])
    assert [each for each in outcomes if each.status != known.get(each.name, "device")] == []


def test_the_runner_tells_wrong_results_from_right_ones(cases):
    case = cases["test_relu"]
    ((inputs, (y,)),) = case.data_sets
    assert run_test(case).status == "device"
    for wrong in (y * 1.1, y.astype(np.float64), y[None]):
        assert run_test(replace(case, data_sets=[(inputs, [wrong])])).status == "wrong"


def test_the_backend_takes_inputs_in_every_form_and_passes_keywords_on(default_driver):
    model, x = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }"), normal(3)
    prepared = clmlc.backend.prepare(model, default_driver, target="gpu")
    assert prepared.session.target.name == "gpu"
    for inputs in (x, [x], {"x": x}):
        np.testing.assert_array_equal(prepared.run(inputs)["y"], -x)
    with pytest.raises(clmlc.Error, match="but got 2"):
        prepared.run([x, x])
    (y,) = clmlc.backend.run_node(helper.make_node("Abs", ["x"], ["y"]), [x])
    np.testing.assert_array_equal(y, np.abs(x))
    assert clmlc.backend.supports_device("CPU")
    assert not clmlc.backend.supports_device("CUDA")
