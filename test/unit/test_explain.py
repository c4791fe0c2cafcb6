"""clmlc explain."""

import json

import onnx
import pytest
from networks import Network, residual_network

import clmlc
from clmlc.tools.cli import main
from clmlc.tools.explanation import explain


@pytest.fixture
def model_path(tmp_path):
    net = Network()
    x = net.conv(net.input(1, 4, 8, 8), 4, 8, name="first")
    x = net.op("Clip", net.op("Identity", x, name="identity"), -1.0, 1.0, name="clip")
    x = net.conv(x, 8, 8, group=2, name="grouped")
    x = net.op("Mul", net.op("Relu", net.op("Sin", x, name="sin"), name="relu"), 1e6, name="mul")
    onnx.save(net.model(x), tmp_path / "model.onnx")
    return str(tmp_path / "model.onnx")


def test_json_gives_every_node_its_place_and_reasons(model_path, capsys):
    options = ["--target", "adreno-740", "--clml-version", "1", "--precision", "fp16"]
    assert main(["explain", model_path, *options, "--format", "json"]) == 0
    report = json.loads(capsys.readouterr().out)
    nodes = {node["name"]: node for node in report["nodes"]}
    assert [(name, node["op"], node["backend"]) for name, node in nodes.items()] == [
        ("first", "Conv", "clml"),
        ("identity", "Identity", "folded"),
        ("clip", "Clip", "opencl"),
        ("grouped", "Conv", "opencl"),
        ("sin", "Sin", "opencl"),
        ("relu", "Relu", "opencl"),
        ("mul", "Mul", "opencl"),
    ]
    assert nodes["clip"]["scope"].startswith("global.texture")
    assert "Clip needs CLML version 2" in nodes["clip"]["reason"]
    assert "ungrouped or depthwise" in nodes["grouped"]["reason"]
    assert "too small" in nodes["relu"]["reason"]
    assert "overflows half" in nodes["mul"]["reason"]
    assert "in a buffer: outputs" in nodes["mul"]["reason"]
    assert report["totals"]["regions"]["clml"] == 1
    assert report["totals"]["copies"]["between_regions"] == 2


def test_the_table_states_what_follows_from_the_target_once(model_path, capsys):
    assert main(["explain", model_path, "--target", "mali"]) == 0
    text = capsys.readouterr().out
    assert text.count("CLML is off") == text.count("does not use textures") == 1
    assert "nodes:   6 opencl, 1 folded" in text


def test_no_copy_stands_between_convolutions():
    report = explain(residual_network()[0], target="adreno-740", clml_version=0)
    assert all(
        node.scope.startswith("global.texture") for node in report.nodes if node.op == "Conv"
    )
    assert report.totals["copies"]["between_scopes"] == 1  # Of the picture, into its texture.
    assert report.totals["memory"]["image_bytes"] > 0


def test_a_compiled_model_is_refused(model_path):
    with pytest.raises(clmlc.Error, match="a compiled model has no reasons"):
        explain(clmlc.compile(model_path, "cpu"))
