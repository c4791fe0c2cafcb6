"""Models as exporters and ONNX Runtime's optimiser leave them."""

import numpy as np
import pytest
from onnx import load, numpy_helper, save
from onnx_text import normal, parse
from single_nodes import imported, run_in_numpy
from support import assert_close, assert_matches_reference, reference_outputs, require_onnxruntime

import clmlc

CONVOLUTIONAL = """g (float[1, 4, 9, 9] x) => (float[1, 8] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, filters, shift)
    n = BatchNormalization(c, variance, shift, shift, variance)
    r = LeakyRelu(n)
    s = Sigmoid(r)
    gated = Mul(r, s)
    p = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(gated)
    m = GlobalAveragePool(p)
    f = Flatten(m)
    d = Gemm(f, wq, shift)
    y = Selu(d)
}"""
TRANSFORMER = """g (float[1, 5, 8] x) => (float[1, 5, 8] y)
<float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    q = MatMul(x, wq)
    k = MatMul(x, wk)
    turned = Transpose<perm = [0, 2, 1]>(k)
    scores = MatMul(q, turned)
    scaled = Mul(scores, half)
    weights = Softmax(scaled)
    mixed = MatMul(weights, x)
    total = Add(mixed, x)
    n = LayerNormalization(total, variance, shift)
    wide = MatMul(n, wk)
    h = Add(wide, shift)
    d = Div(h, root)
    e = Erf(d)
    a = Add(e, one)
    m = Mul(h, a)
    y = Mul(m, half)
}"""


def quantise(path, feeds, form):
    from onnxruntime import quantization

    if form == "dynamic":
        quantization.quantize_dynamic(path, path, weight_type=quantization.QuantType.QUInt8)
        return
    batches = iter([feeds])
    reader = type("Reader", (), {"get_next": lambda self: next(batches, None)})()
    byte = quantization.QuantType.QUInt8
    quantization.quantize_static(path, path, reader, activation_type=byte, weight_type=byte)


@pytest.mark.parametrize("form", ["float", "dynamic", "static"])
@pytest.mark.parametrize("level", ["BASIC", "EXTENDED"])
@pytest.mark.parametrize("text", [CONVOLUTIONAL, TRANSFORMER], ids=["convolutional", "transformer"])
def test_a_model_that_onnx_runtime_saved_runs(text, level, form, tmp_path):
    onnxruntime = require_onnxruntime()
    weights = {"wq": normal(8, 8) / 3, "wk": normal(8, 8, seed=1) / 3, "shift": normal(8)}
    model = parse(text, filters=normal(8, 4, 3, 3) / 6, variance=abs(normal(8)) + 1, **weights)
    feeds = {
        "x": normal(*(each.dim_value for each in model.graph.input[0].type.tensor_type.shape.dim))
    }
    path, options = str(tmp_path / "model.onnx"), onnxruntime.SessionOptions()
    save(model, path)
    if form != "float":
        quantise(path, feeds, form)
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(path, options)
    saved = load(options.optimized_model_filepath)
    assert level == "BASIC" or any(node.domain == "com.microsoft" for node in saved.graph.node)
    (actual,), (expected,) = run_in_numpy(saved, feeds), reference_outputs(saved, feeds)
    if form == "float":
        assert_close(actual, expected)
    else:
        (exact,) = reference_outputs(model, feeds)
        assert abs(actual - exact).max() <= 1.5 * abs(expected - exact).max()


def test_the_last_of_a_repeated_initializer_counts():
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.float32([1, 2]))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([3, 4]), "w"))
    assert run_in_numpy(model, {"x": np.float32([0, 0])})[0].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("declared", "node", "actual"),
    [
        ("int64[2]", "Relu(x)", r"tensor\(float\)"),
        ("seq(float[2])", "Relu(x)", r"tensor\(float\)"),
        ("float[1, n]", "NonZero(x)", r"tensor\(int64\)"),
        ("float[2]", "SequenceConstruct(x)", r"seq\(tensor\(float\)\)"),
    ],
)
def test_an_output_type_that_contradicts_its_node_is_refused(declared, node, actual):
    model = parse(f"g (float[2] x) => ({declared} y) {{ [last] y = {node} }}")
    with pytest.raises(clmlc.Error, match=f"'y' is declared as .* node 'last' .* gives {actual}"):
        imported(model)


def test_a_stale_output_shape_is_harmless(default_driver):
    model = parse("g (float[2] x) => (float[7, 3] y) { y = Neg(x) }")
    with clmlc.InferenceSession(model, device=default_driver) as session:
        assert session.run(None, {"x": np.float32([1, 2])})[0].tolist() == [-1, -2]


def test_an_input_that_is_declared_as_a_scalar_takes_any_shape(default_driver):
    model = parse("g (float x) => (float y) { y = Neg(x) }")
    with clmlc.InferenceSession(model, device=default_driver) as session:
        for x in (normal(), normal(1), normal(2, 3), normal()):
            assert_close(session.run(None, {"x": x}), reference_outputs(model, {"x": np.array(x)}))


@pytest.mark.parametrize("empty", [(1, 0, 4), (0, 2, 4), (3, 2, 0)])
def test_concat_skips_an_empty_operand_whatever_its_sizes(empty, default_driver):
    model = parse("g (float[] p, float[] x) => (float[] y) { y = Concat<axis = 1>(p, x, p) }")
    x = normal(3, 5, 4)
    with clmlc.InferenceSession(model, device=default_driver) as session:
        assert_close(session.run(None, {"p": normal(*empty), "x": x}), [x])


@pytest.mark.parametrize("target", ["adreno-740", "mali"])
def test_float64_keeps_its_precision_on_a_target_that_lacks_it(target, default_driver):
    text = """g (float[3, 4] x) => (float[3, 4] y, double[3, 4] shifted) <double big = {1e9}> {
        r = Abs(x)
        wide = Cast<to = 11>(r)
        shifted = Add(wide, big)
        back = Sub(shifted, big)
        narrow = Cast<to = 1>(back)
        y = Neg(narrow)
    }"""
    with pytest.warns(clmlc.HostFallbackWarning, match="float64"):
        assert_matches_reference(
            parse(text), {"x": normal(3, 4)}, device=default_driver, target=target
        )
    with pytest.raises(clmlc.Error, match="float64"):
        clmlc.compile(parse(text), target=target, host_fallback=False)
