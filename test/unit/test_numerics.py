"""The contract for numerics, from a model to its results."""

import copy
from functools import partial
from itertools import product

import numpy as np
import onnx
import pytest
from onnx_text import normal, parse
from support import assert_close, reference_outputs, require_driver

import clmlc
from clmlc import pipelines
from clmlc.dialects.sizes import Symbol
from clmlc.lowering.onnx.importer import import_model
from clmlc.target import named_target
from clmlc.tools.cli import main

f32 = np.float32
ONES = np.ones((32, 32, 3, 3), f32)
TARGETS = ("auto", "adreno-740")
OFFLOAD = {"min_region_flops": 0}


@pytest.fixture(params=TARGETS)
def where(request, driver):
    return {"device": driver, "target": request.param, **OFFLOAD}


@pytest.fixture(params=[*product(["Intel", "Portable", "variable"], TARGETS)], ids="-".join)
def run(request, default_driver):
    """With fixed sizes on each driver, and with variable ones on the default."""
    way, target = request.param
    device = default_driver if way == "variable" else require_driver(way)
    return partial(outputs_of, varies=way == "variable", device=device, target=target, **OFFLOAD)


def outputs_of(model, feeds, varies=False, **keywords):
    if varies:
        model = with_open_axes(model)
    with clmlc.InferenceSession(model, **keywords) as session:
        assert (session.executable_for(feeds).compiled.sizing is not None) == varies
        return session.run(None, feeds)


def with_open_axes(model):
    model = copy.deepcopy(model)
    for each in model.graph.input:
        for axis in each.type.tensor_type.shape.dim:
            axis.dim_param = f"n{axis.dim_value}"
    return model


def model_of(statements, outputs, feeds, **constants):
    """Each of the `outputs` is a name, after its element type unless that is float."""
    inputs = ", ".join(
        f"{'float' if x.dtype == f32 else x.dtype.name}{list(x.shape)} {name}"
        for name, x in feeds.items()
    )
    results = ", ".join("{}[] {}".format(*["float", *each.split()][-2:]) for each in outputs)
    return parse(f"g ({inputs}) => ({results}) {{ {statements} }}", **constants)


def check(statements, outputs, feeds, run, **constants):
    model = model_of(statements, outputs, feeds, **constants)
    assert_close(run(model, feeds), reference_outputs(model, feeds))


def compute_ir(model, shapes=None, **options):
    module = import_model(model, shapes or {})
    pipelines.lower(module, "compute", pipelines.Options(named_target("cpu"), **options))
    return str(module)


def holed_mask():
    mask = np.ones((1, 32, 16, 16), f32)
    mask[..., 3:12, 5:14] = 0
    return mask


def test_products_round_before_the_sums_that_magnifying_ops_read(run):
    x = np.arange(256, dtype=f32).reshape(16, 16) / f32(127.5) - 1
    moved = "Add(transposed{0}, c)"
    readers = {
        "uint8 cast": "Cast<to=2>({})",
        "floor": "Floor({})",
        "ceil": "Ceil({})",
        "remainder": "Mod<fmod=1>({}, one)",
        "bool equal": "Equal({}, levels)",
        "bool less": "Less({}, levels)",
        "uint8 codes": "QuantizeLinear({}, two)",
    }
    # Each reader has a product of its own, or one would protect the others.
    statements = [
        f"scaled{i} = Mul(x{i}, c) transposed{i} = Transpose(scaled{i}) sum{i} = {moved.format(i)} "
        f"{name.split()[-1]} = {reader.format(f'sum{i}')}"
        for i, (name, reader) in enumerate(readers.items())
    ]
    feeds = {f"x{i}": x for i in range(len(readers))}
    feeds["levels"] = np.arange(256, dtype=f32).reshape(16, 16).T
    constants = {"c": f32(127.5), "one": f32(1), "two": f32(2)}
    check(" ".join(statements), readers, feeds, run, **constants)


def test_what_cancels_is_zero_for_signs_roots_logarithms_and_divisors(run):
    readers = {"sign": "Sign", "root": "Sqrt", "log": "Log", "inverse": "Reciprocal"}
    x = normal(8, 16)
    statements = [
        f"p{name} = Mul(x{name}, c) d{name} = Sub(p{name}, rounded) {name} = {op}(d{name})"
        for name, op in readers.items()
    ]
    feeds = {f"x{name}": x for name in readers} | {"rounded": x * f32(1.3)}
    check(" ".join(statements), readers, feeds, run, c=f32(1.3))


def test_large_angles_are_the_true_quotients(run):
    position = np.arange(30000, 30032, dtype=f32).reshape(32, 1)
    statements = """
        a = Div(p, lengths) y = Cos(a)
        turns = Div(q, seven) b = MatMul(turns, lengths) z = Sin(b)"""
    lengths = np.geomspace(1.1, 9, 16, dtype=f32).reshape(1, 16)
    feeds = {"p": position, "q": position}
    check(statements, "yz", feeds, run, lengths=lengths, seven=f32(7))


@pytest.mark.parametrize("lowest", [-3.4e38, -1e4])
def test_a_masked_row_has_a_softmax(lowest, run):
    mask = np.zeros((6, 24), f32)
    mask[::2] = lowest
    statements = """
        a = Add(p, mask) b = Div(a, t) c = Transpose(b) y = Softmax<axis=0>(c)
        d = Add(q, mask) e = Mul(d, u) peak = ReduceMax(e, last) f = Sub(e, peak) z = Exp(f)"""
    feeds = {"p": normal(6, 24), "q": normal(6, 24), "mask": mask}
    check(statements, "yz", feeds, run, t=f32(1.3), u=f32(0.7), last=[1])


def test_huge_scaled_products_have_a_softmax(run):
    feeds = {"q": normal(8, 4) * f32(1e12), "k": normal(4, 16)}
    check("s = MatMul(q, k) a = Div(s, t) y = Softmax(a)", "y", feeds, run, t=f32(1.3))


def test_half_weights_keep_their_precision_before_a_small_scale(run):
    half = np.float16
    feeds = {"x": (normal(1, 8, 6, 8) * 3000).astype(half)}
    statements = """
        a = MatMul(x, m) y = Mul(a, small)
        b = Conv(x, w) z = BatchNormalization(b, scales, zeros, zeros, ones)"""
    constants = {
        "m": (normal(8, 8) / 300).astype(half),
        "w": (normal(4, 8, 1, 1) / 300).astype(half),
        "small": half(2**-14),
        "scales": np.full(4, 2**-14, half),
        "zeros": np.zeros(4, half),
        "ones": np.ones(4, half),
    }
    check(statements, ["float16 y", "float16 z"], feeds, run, **constants)


def test_a_scale_stays_out_of_weights_whose_result_is_rounded(run):
    x = np.random.default_rng(0).integers(0, 256, (1, 1, 12, 12)).astype(f32)
    w = np.ones((4, 1, 3, 3), f32)
    check("s = Conv(x, w) a = Div(s, n) y = Floor(a)", "y", {"x": x}, run, w=w, n=f32(9))


def test_convolutions_of_masks_keep_their_zeros(run):
    statements = """
        a = Conv<pads=[1, 1, 1, 1]>(p, w) b = Clip(a, zero, one)
        c = Conv<pads=[1, 1, 1, 1]>(b, w) y = Equal(c, zero)
        d = Conv<pads=[1, 1, 1, 1]>(q, w) e = Add(d, tiny) z = Div(d, e)"""
    feeds = {"p": holed_mask(), "q": holed_mask()}
    constants = {"w": ONES, "zero": f32(0), "one": f32(1), "tiny": f32(1e-8)}
    check(statements, ["bool y", "z"], feeds, run, **constants)


def test_tiny_exponentials_reach_logarithms_roots_and_quotients(run):
    x = normal(3, 16) - 92
    statements = """
        a = Exp(p) b = MatMul(a, w) y = Log(b)
        c = Exp(q) z = Sqrt(c)
        d = Exp(r) e = ReduceSum(d, last) u = Div(d, e)
        f = Softmax(s) v = Log(f)"""
    scores = np.concatenate([x, np.zeros((3, 1), f32)], 1)
    feeds = {"p": x, "q": x, "r": x, "s": scores}
    w = np.abs(normal(16, 4))
    model = model_of(statements, "yzuv", feeds, w=w, last=[1])
    powers = np.exp(x.astype(np.float64))
    expected = np.log(powers @ w), np.sqrt(powers), powers / powers.sum(1, keepdims=True), scores
    assert_close(run(model, feeds), [each.astype(f32) for each in expected])


@pytest.mark.parametrize("target", ["auto", "adreno-740", "nvidia"])
@pytest.mark.parametrize("varies", [False, True])
def test_long_sums_of_like_terms_are_accurate(target, varies, driver):
    value = f32(0.9)
    shapes = {"image": (1, 16, 173, 173), "columns": (30011, 16), "rows": (32, 30011)}
    feeds = {name: np.full(shape, value) for name, shape in shapes.items()}
    statements = """
        a = GlobalAveragePool(image)
        b = AveragePool<kernel_shape=[171, 172]>(image)
        c = ReduceSum(columns, first)
        d = MatMul(rows, columns)
        e = Conv(image, w)"""
    model = model_of(statements, "abcde", feeds, first=[0], w=np.ones((4, 16, 43, 173), f32))
    exact = value, value, 30011.0 * value, 30011.0 * value**2, 16 * 43 * 173.0 * value
    outputs = outputs_of(model, feeds, varies, device=driver, target=target)
    for actual, expected in zip(outputs, exact, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=4e-5)


@pytest.mark.parametrize("target", ["auto", "adreno-740", "nvidia"])
def test_sums_that_were_compiled_while_short_are_accurate_at_any_length(target, driver):
    model = parse("""
        g (float[1, 16, h, w] x, float[48, n] p, float[n, 32] q) => (float[] a, float[] b) {
            a = GlobalAveragePool(x) b = MatMul(p, q)
        }""")
    sizes = [(20, 24, 40), (1, 1, 1), (736, 736, 30011), (70001, 3, 513), (2, 70001, 1024)]
    plans = set()
    with clmlc.InferenceSession(model, device=driver, target=target) as session:
        for h, w, n in sizes:
            shapes = {"x": (1, 16, h, w), "p": (48, n), "q": (n, 32)}
            # The ramp shows a term that is left out or taken twice.
            feeds = {name: np.full(shape, f32(0.9)) for name, shape in shapes.items()}
            feeds["q"][:, 0] = np.arange(n)
            x, p, q = (each.astype(np.float64) for each in feeds.values())
            mean, product = session.run(None, feeds)
            np.testing.assert_allclose(mean, x.mean((2, 3), keepdims=True), rtol=4e-5)
            np.testing.assert_allclose(product, p @ q, rtol=1e-5)
            plans.add(id(session.executable_for(feeds)))
    assert len(plans) == 1


def test_a_running_phase_is_summed_in_order(default_driver):
    feeds = {"x": np.abs(normal(1, 20000))}
    check("a = CumSum(x, last) y = Sin(a)", "y", feeds, partial(outputs_of, target="gpu"), last=1)


def test_networks_keep_their_fast_forms_away_from_magnifying_ops():
    statements = """
        a = Conv<pads=[1, 1, 1, 1]>(x, w, bias) b = LeakyRelu(a) c = Softplus(b) d = Div(c, three)
        e = Conv(d, v, bias) y = ArgMax<axis=1>(e)"""
    constants = {"w": normal(32, 32, 3, 3), "v": normal(32, 32, 1, 1), "bias": normal(32)}
    model = model_of(statements, ["int64 y"], {"x": holed_mask()}, three=f32(3), **constants)
    default, strict = compute_ir(model), compute_ir(model, math="strict")
    assert (default.count("direct_mul"), default.count("exact_")) == (1, 0)
    assert strict.count("direct_mul") == 2
    assert "exact_exp" in strict and "exact_div" in strict


def test_a_mean_over_variable_axes_magnifies_nothing():
    model = parse("""
        g (float[1, 4, h, w] x) => (float[] y) {
            a = Sigmoid(x) y = GlobalAveragePool(a)
        }""")
    h, w = (Symbol(name, 1, 1000, 96).size for name in "hw")
    text = compute_ir(model, {"x": (1, 4, h, w)})
    assert "sigmoid" in text and "exact_" not in text


@pytest.mark.parametrize("quotient", ["Div(x, other)", "AveragePool<kernel_shape=[3, 3]>(x)"])
def test_clml_gets_no_quotient_that_is_rounded_and_nothing_in_strict_math(quotient):
    def offloads(reader, **options):
        feeds = {"x": holed_mask(), "other": holed_mask()}
        model = model_of(f"a = {quotient} y = {reader}(a)", "y", feeds)
        module = import_model(model, {})
        pipelines.lower(
            module, "device", pipelines.Options(named_target("adreno-740"), **OFFLOAD, **options)
        )
        return any(op.dialect_name() == "clml" for op in module.walk())

    assert offloads("Erf")
    assert not offloads("Floor") and not offloads("Erf", math="strict")


def strict_case():
    feeds = {"x": normal(64), "mask": holed_mask(), "small": normal(64) / 4 - 90}
    feeds["mask"][0, 0, 0, 0] = np.inf
    statements = """
        a = Mul(x, c) y = Add(a, c) z = Div(x, c)
        u = Conv<pads=[1, 1, 1, 1]>(mask, w) v = Exp(small)"""
    return model_of(statements, "yzuv", feeds, c=f32(1.3), w=ONES), feeds


def assert_strict(outputs, model, feeds):
    for actual, expected in zip(outputs[:3], reference_outputs(model, feeds), strict=False):
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_allclose(outputs[3], np.exp(feeds["small"].astype(np.float64)), rtol=1e-4)


def test_strict_math_changes_no_bit_even_after_a_default_session(where):
    model, feeds = strict_case()
    with clmlc.InferenceSession(model, **where) as session:
        assert not np.array_equal(session.run(["z"], feeds)[0], feeds["x"] / f32(1.3))
    with clmlc.InferenceSession(model, math="strict", **where) as session:
        assert_strict(session.run(None, feeds), model, feeds)


@pytest.mark.parametrize("level", pipelines.LEVELS)
def test_textual_ir_stays_strict(level, default_driver, tmp_path):
    model, feeds = strict_case()
    module = import_model(model, {})
    pipelines.lower(module, level, pipelines.Options(math="strict"))
    pipelines.save_ir(module, tmp_path / "strict.mlir")
    with clmlc.InferenceSession(tmp_path / "strict.mlir") as session:
        assert_strict(session.run(None, feeds), model, feeds)


def test_the_command_compiles_with_strict_math(default_driver, tmp_path):
    model, feeds = strict_case()
    source, artifact = str(tmp_path / "model.onnx"), str(tmp_path / "model.clmlc")
    onnx.save(model, source)
    assert main(["compile", source, "--math", "strict", "-o", artifact]) == 0
    with clmlc.InferenceSession(artifact) as session:
        assert_strict(session.run(None, feeds), model, feeds)


def test_strict_math_is_refused_once_it_is_too_late_or_misspelled():
    model, _ = strict_case()
    with pytest.raises(clmlc.Error, match="unknown math 'exact'; choose default or strict"):
        clmlc.compile(model, "cpu", math="exact")
    module = import_model(model, {})
    pipelines.lower(module, "graph")
    with pytest.raises(clmlc.Error, match="start from the model to compile with strict math"):
        clmlc.compile(module, "cpu", math="strict")
