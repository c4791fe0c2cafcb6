"""MatMulNBits where its accuracy level lets it round the input to bytes."""

import numpy as np
import onnx
import pytest
from support import assert_close, reference_outputs

import clmlc


def product(rows, depth, columns, bits, block, has_zeros, level=4):
    """The model, and its weights in float64."""
    random, blocks = np.random.default_rng(depth), -(-depth // block)
    codes = random.integers(0, 2**bits, (columns, blocks, block), np.uint8)
    codes[0] = 2**bits - 1  # The largest sums.
    zeros = random.integers(0, 2**bits, (columns, blocks), np.uint8)
    scales = random.uniform(-0.1, 0.1, (columns, blocks)).astype(np.float32)

    def packed(array):
        array = np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, -array.shape[-1] % (8 // bits))])
        fields = array.reshape(*array.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits)
        return fields.sum(-1).astype(np.uint8)

    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19, "com.microsoft": 1]>
        g (float[{rows}, {depth}] x) => (float[{rows}, {columns}] y) {{
          y = com.microsoft.MatMulNBits
            <K = {depth}, N = {columns}, bits = {bits}, block_size = {block},
             accuracy_level = {level}>
            (x, codes, scales{", zeros" * has_zeros})
        }}""")
    arrays = {
        "codes": packed(codes),
        "scales": scales,
        **({"zeros": packed(zeros)} if has_zeros else {}),
    }
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in arrays.items()
    )
    steps = codes.astype(np.float64) - (zeros[..., None] if has_zeros else 2 ** (bits - 1))
    return model, (steps * scales[..., None]).reshape(columns, -1)[:, :depth].T


def whole_steps(rows, depth):
    """An input that rounding leaves as it is, with another step for every 32 columns."""
    random = np.random.default_rng(rows)
    steps = random.integers(-127, 128, (rows, depth))
    steps[:, ::8], steps[0] = 127, -127
    return (steps * 2.0 ** (np.arange(depth) // 32 % 5 - 8)).astype(np.float32)


@pytest.mark.parametrize(
    ("target", "rows", "depth", "columns", "bits", "block", "has_zeros"),
    [
        ("auto", 1, 96, 128, 4, 32, False),
        ("auto", 19, 200, 37, 4, 64, True),
        ("auto", 5, 128, 48, 8, 128, True),
        ("cpu", 3, 48, 9, 4, 16, False),
        ("cpu-neon", 2, 64, 16, 2, 32, True),
        ("cpu", 2, 32, 16, 2, 8, False),
        ("adreno-740", 1, 256, 70, 4, 32, False),
        ("gpu", 40, 128, 64, 8, 32, True),
    ],
)
def test_the_integer_products_are_exact(
    driver, target, rows, depth, columns, bits, block, has_zeros
):
    model, weights = product(rows, depth, columns, bits, block, has_zeros)
    x = whole_steps(rows, depth)
    (y,) = clmlc.InferenceSession(model, device=driver, target=target).run(None, {"x": x})
    np.testing.assert_allclose(y, x @ weights, atol=1e-6 * np.abs(x @ weights).max(), rtol=0)


def test_rounding_costs_what_it_does_in_onnx_runtime(default_driver):
    model, weights = product("rows", 256, 64, 4, 32, False)
    session = clmlc.InferenceSession(model)
    for rows in (3, 1, 30):
        x = np.random.default_rng(rows).standard_normal((rows, 256), np.float32)
        x[0, :32] = 0
        ours, theirs = (
            np.abs(y - x @ weights).mean()
            for (y,) in (session.run(None, {"x": x}), reference_outputs(model, {"x": x}))
        )
        assert 1e-4 < ours < 1.1 * theirs


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_other_levels_keep_the_input(default_driver, level):
    model, weights = product(2, 64, 16, 4, 32, False, level)
    x = np.random.default_rng(0).standard_normal((2, 64), np.float32)
    assert_close(clmlc.InferenceSession(model).run(None, {"x": x}), [np.float32(x @ weights)])


def test_what_is_not_finite_stays_so(default_driver):
    model, _ = product(3, 64, 16, 4, 32, False)
    x = np.ones((3, 64), np.float32)
    x[:2, 40] = np.nan, np.inf
    (y,) = clmlc.InferenceSession(model).run(None, {"x": x})
    assert np.isfinite(y).sum(1).tolist() == [0, 0, 16]


@pytest.mark.parametrize("zeros", [(False, False), (False, True)], ids=["symmetric", "mixed"])
def test_products_that_share_an_input_are_merged(default_driver, zeros):
    (model, first), (other, second) = (
        product(3, 64, columns, 4, 32, has_zeros)
        for columns, has_zeros in zip((32, 16), zeros, strict=True)
    )
    other = onnx.compose.add_prefix(other, "other_", rename_inputs=False)
    model.graph.node[0].output[0] = "first"
    joining = onnx.helper.make_node("Concat", ["first", "other_y"], ["y"], axis=1)
    model.graph.node.extend([*other.graph.node, joining])
    model.graph.initializer.extend(other.graph.initializer)
    x = whole_steps(3, 64)
    with clmlc.InferenceSession(model) as session:
        expected = (x @ np.hstack([first, second])).astype(np.float32)
        assert_close(session.run(None, {"x": x}), [expected])
        constants = session.plan_for({"x": x}).constants.values()
    assert [each.nbytes for each in constants if each.dtype == np.int32] == [48 * 64 // 2]
