"""Models with 8-bit weights and activations, from ONNX to their results on a driver."""

import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from arbitrary_choices import choose_arbitrarily
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_text import normal, parse
from quantised_models import QdqBuilder, inverted_residual, steps_apart
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc
from clmlc.dialects.graph.evaluate import evaluate
from clmlc.lowering.onnx.importer import import_model
from clmlc.passes.compute.winograd import cost
from clmlc.runtime.devices.selection import select_device
from clmlc.runtime.devices.targets import target_for
from clmlc.target import named_target

u8, s8, f32 = np.uint8, np.int8, np.float32
# Each has another form of dot product, or another kind of schedule.
TARGETS = ("cpu-avx512", "cpu", "cpu-neon", "gpu", "adreno-740")


def codes(dtype, *shape, seed=0):
    """Half of them are extreme, so that whatever can saturate does."""
    rng, limits = np.random.default_rng([seed, *shape]), np.iinfo(dtype)
    any_code = rng.integers(limits.min, limits.max + 1, shape)
    extreme = rng.choice([limits.min, limits.max], shape)
    return np.where(rng.random(shape) < 0.5, extreme, any_code).astype(dtype)


class Products:
    """A model of independent integer products. Operands whose names are given are its inputs."""

    def __init__(self):
        self.nodes, self.feeds, self.constants = [], {}, {}

    def add(self, op_type, *operands, fed=(0,), **attributes):
        names = [f"v{len(self.nodes)}_{position}" for position in range(len(operands))]
        for position, (name, array) in enumerate(zip(names, operands, strict=True)):
            (self.feeds if position in fed else self.constants)[name] = np.asarray(array)
        self.nodes.append(helper.make_node(op_type, names, [f"y{len(self.nodes)}"], **attributes))

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in self.nodes]
        weights = [numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        graph = helper.make_graph(self.nodes, "products", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


@pytest.fixture(scope="module")
def products():
    """ONNX Runtime saturates on some processors, so ONNX's own evaluator is the reference."""
    case, padded = Products(), {"pads": [1, 1, 1, 1]}
    add, image = case.add, codes(u8, 1, 8, 5, 4)
    add("ConvInteger", codes(u8, 1, 3, 7, 6), codes(s8, 5, 3, 3, 3), u8(7), s8(0), **padded)
    add("ConvInteger", image, codes(u8, 6, 4, 3, 1), u8(255), u8(3), group=2, strides=[2, 1])
    add("ConvInteger", image.view(s8), codes(s8, 8, 1, 3, 3), s8(-128), s8(0), group=8, **padded)
    add("ConvInteger", image, codes(u8, 8, 1, 2, 2), u8(9), u8(250), group=8, fed=(0, 2))
    add("ConvInteger", image, codes(s8, 3, 8, 1, 1), u8(1), s8(5), fed=range(4), **padded)
    add("MatMulInteger", codes(u8, 3, 24), codes(s8, 24, 17), u8(0), s8(0))
    add("MatMulInteger", codes(u8, 3, 24), codes(s8, 24, 16) // 2, u8(200), s8(0), fed=(0, 2))
    add("MatMulInteger", codes(s8, 2, 3, 7), codes(u8, 7, 5), s8(127), codes(u8, 5))
    add("MatMulInteger", codes(u8, 2, 3, 6), codes(u8, 2, 6, 5), u8(4), u8(90), fed=range(4))
    add("MatMulInteger", codes(s8, 4, 1), codes(s8, 1, 4), s8(-3), s8(0))
    model = case.model()
    return model, case.feeds, ReferenceEvaluator(model).run(None, case.feeds)


def test_the_primitives_are_exact(products):
    model, feeds, expected = products
    assert_close(evaluate(import_model(model), list(feeds.values())), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_no_sum_saturates(products, default_driver, target):
    model, feeds, expected = products
    with clmlc.InferenceSession(model, target=target) as session:
        assert_close(session.run(None, feeds), expected)


@pytest.mark.parametrize(("peak", "function"), [(64, "dot4_pairs"), (65, "dot4_halves")])
def test_without_vnni_the_weights_choose_the_form(driver, monkeypatch, peak, function):
    case = Products()
    weights = np.tile(s8([[peak, -peak, 127], [peak, -peak, -128]]), (8, 8))
    case.add("MatMulInteger", np.full((2, 16), 255, u8), weights)
    with clmlc.InferenceSession(case.model(), device=driver, target="cpu") as session:
        (sums,) = session.run(None, case.feeds)
        assert f"clmlc_{function}_8(" in "".join(session.plan_for(case.feeds).programs)
    np.testing.assert_array_equal(sums, np.tile(255 * weights.sum(0), (2, 1)))


@pytest.mark.parametrize("tile", [2, 4])
def test_winograd_in_integers_is_exact(driver, monkeypatch, tile):
    """The last two would overflow F(4, 3): one in its weights, and one in its sums."""
    case, padded, taken = Products(), {"pads": [1, 1, 1, 1]}, []
    add = partial(case.add, "ConvInteger")
    add(codes(u8, 2, 6, 9, 7), codes(s8, 11, 6, 3, 3), u8(0), **padded)
    add(codes(s8, 1, 5, 8, 11), codes(s8, 8, 5, 3, 3), s8(127))
    add(codes(u8, 1, 16, 5, 5), codes(s8, 8, 16, 3, 3), u8(100), fed=(0, 2), **padded)
    add(codes(u8, 1, 8, 5, 5), codes(u8, 8, 8, 3, 3), u8(0), u8(0))
    add(np.full((1, 128, 6, 6), 255, u8), np.full((8, 128, 3, 3), -128, s8))

    def largest(conv, target):
        taken.append(
            [x for x in conv.transforms(target) if x[0].outputs == x[1].outputs <= tile][-1]
        )
        return taken[-1]

    monkeypatch.setattr(cost, "best_transforms", largest)
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    with clmlc.InferenceSession(model := case.model(), device=driver, target="cpu") as session:
        assert_close(session.run(None, case.feeds), ReferenceEvaluator(model).run(None, case.feeds))
    assert [pair[0].outputs for pair in taken] == [tile, tile, tile, 2, 2]


def test_a_quantiser_rounds_ties_to_even_and_saturates(driver):
    text = """g (float[n] x) => (uint8[n] odd, int8[n] low) {
        odd = QuantizeLinear(x, scale, three) low = QuantizeLinear(x, scale, lowest) }"""
    model = parse(text, scale=f32(0.5), three=u8(3), lowest=s8(-128))
    x = np.concatenate([np.arange(-600, 600) / 4, [np.inf, -np.inf, 3e38, -1e10]]).astype(f32)
    with clmlc.InferenceSession(model, device=driver) as session:
        odd, low = session.run(None, {"x": x})
    steps = np.rint(x.astype(np.float64) * 2)
    np.testing.assert_array_equal(odd, np.clip(steps + 3, 0, 255))
    np.testing.assert_array_equal(low, np.clip(steps - 128, -128, 127))


@pytest.mark.parametrize(
    ("target", "dtype", "precision"),
    [
        ("auto", s8, "fp32"),
        ("cpu", u8, "fp32"),
        ("cpu-neon", u8, "fp32"),
        ("gpu", u8, "fp32"),
        ("adreno-740", s8, "fp16"),
    ],
)
def test_a_qdq_network_stays_in_bytes(default_driver, target, dtype, precision):
    model, feeds, step = inverted_residual(dtype)
    with clmlc.InferenceSession(model, target=target, precision=precision) as session:
        (y,), plan = session.run(None, feeds), session.plan_for(feeds)
    assert steps_apart(y, *reference_outputs(model, feeds), step) <= 1
    ports = {port.tensor for port in (*plan.inputs, *plan.outputs)}
    floats = [x for n, x in enumerate(plan.tensors) if n not in ports and "float" in str(x.dtype)]
    assert max(np.prod(each.shape) for each in floats) < feeds["x"].size


def test_signs_follow_the_target():
    model, _, _ = inverted_residual(u8)
    target = replace(named_target("gpu"), features=("dot4_ss",))
    source = "".join(clmlc.compile(model, target).variants[0].plan.programs)
    assert "dot4_ss" in source and "dot4_us" not in source


def test_results_do_not_depend_on_the_cost_models(default_driver, monkeypatch):
    model, feeds, step = inverted_residual(u8, side=9)
    choose_arbitrarily(monkeypatch, random.Random(0))
    with clmlc.InferenceSession(model, target="cpu-avx512") as session:
        assert steps_apart(*session.run(None, feeds), *reference_outputs(model, feeds), step) <= 1


def test_strict_math_takes_the_models_own_steps():
    model, _, _ = inverted_residual(u8)
    assert "dot4" not in "".join(
        clmlc.compile(model, "gpu", math="strict").variants[0].plan.programs
    )


def test_a_sum_that_could_overflow_stays_in_floats(default_driver):
    text = """g (uint8[1, 70000] x) => (float[1, 1] y) {
        a = DequantizeLinear(x, one) b = DequantizeLinear(w, one) y = MatMul(a, b) }"""
    model = parse(text, one=f32(1), w=np.full((70000, 1), 127, s8))
    with clmlc.InferenceSession(model) as session:
        (y,) = session.run(None, {"x": np.full((1, 70000), 255, u8)})
    assert_close(y, f32([[70000 * 255 * 127]]))


@pytest.mark.parametrize("target", ["auto", "gpu"])
def test_dynamic_quantisation_at_any_length(default_driver, target):
    text = """g (float[1, n, 24] x) => (float[1, n, 20] y, uint8[1, n, 24] q) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero) real = Cast<to=1>(sums) y = Mul(real, scale) }"""
    model = parse(text, w=codes(s8, 24, 20) // 2)
    with clmlc.InferenceSession(model, target=target) as session:
        for x in (normal(1, 9, 24), np.abs(normal(1, 70, 24)), np.zeros((1, 2, 24), f32)):
            assert_close(session.run(None, {"x": x}), reference_outputs(model, {"x": x}))
            assert session.executable_for({"x": x}).compiled.sizing is not None


def test_a_product_of_two_activations(default_driver):
    x, builder = normal(2, 7, 12), QdqBuilder(u8)
    rows = builder.coded("x", 0.03)
    columns = builder.node("Transpose", rows, scale=0.03, perm=[0, 2, 1])
    scores = builder.node("MatMul", rows, columns, scale=0.2)
    model = builder.model(x.shape, builder.node("MatMul", scores, rows, scale=0.5))
    with clmlc.InferenceSession(model) as session:
        (y,) = session.run(None, {"x": x})
    assert steps_apart(y, *reference_outputs(model, {"x": x}), 0.5) <= 1


def test_products_of_one_word_and_with_weights_on_the_left(default_driver):
    """Four terms are one word, and need no loop. Powers of two keep every step exact."""
    text = """g (uint8[3, 4, 4] short, uint8[3, 4, 16] long, uint8[1, 3, 64] rows)
            => (float[3, 4, 4] after_word, float[3, 4, 4] after_sum, float[1, 5, 3] left) {
        square = DequantizeLinear(w, step) tall = DequantizeLinear(t, step)
        a = DequantizeLinear(short, s, z) b = MatMul(a, square) c = QuantizeLinear(b, s, z)
        d = DequantizeLinear(c, s, z) after_word = MatMul(square, d)
        e = DequantizeLinear(long, s, z) f = MatMul(e, tall) g = QuantizeLinear(f, s, z)
        h = DequantizeLinear(g, s, z) after_sum = MatMul(h, square)
        i = DequantizeLinear(rows, s, z) columns = Transpose<perm = [0, 2, 1]>(i)
        wide = DequantizeLinear(l, step) left = MatMul(wide, columns) }"""
    weights = {"w": codes(s8, 4, 4), "t": codes(s8, 16, 4), "l": codes(s8, 5, 64)}
    model = parse(text, s=f32(2**-4), z=u8(120), step=f32(2**-9), **weights)
    shapes = {"short": (3, 4, 4), "long": (3, 4, 16), "rows": (1, 3, 64)}
    feeds = {name: codes(u8, *shape) for name, shape in shapes.items()}
    assert_matches_reference(model, feeds, target="cpu-avx512")


@pytest.mark.parametrize("target", ["auto", "cpu", "adreno-740:fp16"])
def test_weights_alone_stay_bytes(default_driver, target, tmp_path):
    text = """g (int64[3] ids) => (float[3, 128] y) {
        table = DequantizeLinear<axis=0>(t, by_row, zeros) rows = Gather(table, ids)
        floats = Tanh(rows)
        first = DequantizeLinear<axis=0>(w, by_row) mixed = Gemm<transB=1>(floats, first)
        second = DequantizeLinear<axis=0, block_size=64>(b, by_block) y = MatMul(mixed, second) }"""
    weights = {"t": codes(u8, 512, 256), "w": codes(s8, 512, 256), "b": codes(s8, 512, 128)}
    scales = {"by_row": normal(512) / 500, "by_block": normal(8, 128) / 500}
    model, feeds = (
        parse(text, 21, zeros=codes(u8, 512), **weights, **scales),
        {"ids": np.int64([5, -1, 0])},
    )
    precision = "fp16" if "fp16" in target else "fp32"
    if precision == "fp32":  # Each core has scratch of its own, so their number is pinned.
        device = select_device(default_driver)
        cpu = target_for(device) if target == "auto" else named_target(target)
        target = replace(cpu, compute_units=2)
    clmlc.compile(model, target).save(path := tmp_path / "model.clmlc")
    assert path.stat().st_size < 1.15 * model.ByteSize()
    with clmlc.InferenceSession(path) as session:
        assert_close(session.run(None, feeds), reference_outputs(model, feeds), precision)
        plan = session.plan_for(feeds)
    assert max(np.prod(x.shape) for x in plan.tensors if "float" in str(x.dtype)) < 4096
