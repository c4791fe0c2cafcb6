"""`clmlc check` on models that quantise their activations."""

import numpy as np
import onnx
import pytest
from cli_support import invoke, save_model, succeed
from onnx import numpy_helper
from onnx_text import normal, parse
from quantised_models import QdqBuilder
from support import reference_outputs

import clmlc
from clmlc.tools.checking.quantised_graph import with_unsigned_weights

pytestmark = pytest.mark.usefixtures("default_driver")


def chain():
    """Its sum of two tensors is full of ties, which later layers spread."""
    builder = QdqBuilder(np.int8)
    x = builder.coded("x", 0.03)
    y = builder.node("Add", builder.layer("Conv", x, (16, 16, 1, 1), scale=0.03), x, scale=0.06)
    for _ in range(2):
        y = builder.layer("Conv", y, (16, 16, 3, 3), scale=0.05, pads=[1, 1, 1, 1])
    return builder.model((1, 16, 12, 12), y)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    onnx.save(chain(), path := tmp_path_factory.mktemp("check") / "chain.onnx")
    return path


@pytest.mark.parametrize("target", ["auto", "adreno-740:fp16"])
def test_a_healthy_model_passes_node_by_node(model, target):
    findings = succeed("check", model, "--target", target, "--all", "--format", "json").json
    assert findings["ok"] and all(step["ok"] for step in findings["steps"])
    assert findings["node_by_node"] or "fp16" in target


def test_a_tolerance_that_is_asked_for_holds(model):
    assert invoke("check", model, "--tolerance", "1e-4").status == 1


@pytest.mark.parametrize(("position", "change"), [(1, lambda x: x * 1.03), (2, lambda x: x + 1)])
def test_a_slightly_wrong_quantiser_is_found(model, tmp_path, position, change):
    wrong = chain()
    node = [each for each in wrong.graph.node if each.op_type == "QuantizeLinear"][-2]
    (old,) = (each for each in wrong.graph.initializer if each.name == node.input[position])
    value = np.asarray(change(numpy_helper.to_array(old)))
    wrong.graph.initializer.append(numpy_helper.from_array(value, "changed"))
    node.input[position] = "changed"
    clmlc.compile(wrong, "gpu").save(artifact := tmp_path / "wrong.clmlc")
    outcome = invoke("check", artifact, "--onnx", model, "--format", "json")
    assert outcome.status == 1
    assert outcome.json["first_divergence"]["value"] == node.output[0]


def test_a_dynamic_model_is_judged_by_its_floats(tmp_path):
    text = """g (float[8, 32] x) => (float[8, 32] y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero) real = Cast<to=1>(sums) y = Mul(real, scale) }"""
    weights = np.int8(normal(32, 32) * 30)
    model = save_model(tmp_path / "right.onnx", text, {"w": weights})
    assert succeed("check", model, "--all", "--format", "json").json["steps"]
    weights[5, 7] += 40
    clmlc.compile(parse(text, w=weights)).save(artifact := tmp_path / "wrong.clmlc")
    assert invoke("check", artifact, "--onnx", model).status == 1


def test_the_reference_gets_weights_that_cannot_saturate():
    text = "g (uint8[1, 2] x) => (int32[1, 2] y) { y = MatMulInteger(x, w) }"
    model = with_unsigned_weights(parse(text, w=np.int8([[127, -128], [127, -128]])))
    (y,) = reference_outputs(model, {"x": np.uint8([[255, 255]])})
    assert y.tolist() == [[510 * 127, 510 * -128]]
    assert numpy_helper.to_array(model.graph.initializer[-2]).tolist() == [[255, 0], [255, 0]]
