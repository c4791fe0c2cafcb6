"""Ops whose inputs change size: one plan serves them all, and matches ONNX Runtime."""

import numpy as np
import pytest
from onnx_text import normal, parse
from support import assert_close, reference_outputs

import clmlc
from clmlc.runtime.resizing import numbers_for, plan_at


def check(model, *shapes, precision="fp32", **keywords):
    """Each of `shapes` is that of the one input, or lists those of all. Gives the plan."""
    names = [each.name for each in model.graph.input]
    executables = set()
    with clmlc.InferenceSession(model, precision=precision, **keywords) as session:
        for shape in shapes:
            listed = shape if isinstance(shape, list) else [shape]
            feeds = {name: normal(*each) for name, each in zip(names, listed, strict=True)}
            executable = session.executable_for(feeds)
            executable.poison()
            assert_close(session.run(None, feeds), reference_outputs(model, feeds), precision)
            executables.add(executable)
            assert session._open().variable_failure is None
    assert len(executables) == 1, executable.compiled.fixed_sizes
    return executable.compiled


def integers(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(
    ("target", "precision"), [("auto", "fp32"), ("adreno-740", "fp16")], ids=["cpu", "fp16"]
)
def test_resize_to_the_shape_of_another_tensor(target, precision, default_driver):
    model = parse(
        """f (float[1, 4, h, w] x, float[1, 4, tall, wide] like) => (a, b, c) {
            sizes = Shape(like)
            a = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(
                x, , , sizes)
            b = Resize<nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(
                x, , , sizes)
            c = Resize(x, , , sizes)
        }"""
    )
    pairs = [((6, 7), (10, 13)), ((9, 14), (1, 6)), ((1, 1), (5, 3)), ((3, 1500), (3, 2900))]
    shapes = [[(1, 4, *sides) for sides in pair] for pair in pairs]
    check(model, *shapes, target=target, precision=precision)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_windows_with_gaps_between_them_are_centred(mode, default_driver):
    model = parse(
        f"""f (float[1, 2, h, w] x) => (y) {{
            y = LpPool<auto_pad = "{mode}", kernel_shape = [1, 2], strides = [4, 5]>(x)
        }}"""
    )
    check(model, (1, 2, 8, 10), (1, 2, 7, 14), (1, 2, 1, 1), (1, 2, 10, 23))


def test_resize_by_fractional_scales(default_driver):
    model = parse(
        """f (float[1, 2, h, w] x) => (a, b, c) {
            a = Resize<mode = "linear">(x, , exact)
            b = Resize<mode = "cubic">(x, , rounded)
            c = Resize(x, , whole)
        }""",
        exact=np.float32([1, 1, 0.5, 1.5]),
        rounded=np.float32([1, 1, 0.6, 4 / 3]),
        whole=np.float32([1, 1, 2, 3]),
    )
    check(model, (1, 2, 7, 9), (1, 2, 40, 33), (1, 2, 2, 3), (1, 2, 5, 10))


def test_resize_of_fixed_axes_in_a_variable_batch(default_driver):
    model = parse(
        """f (float[n, 2, 6, 6] x) => (y) {
            y = Resize<nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(
                x, , scales)
        }""",
        scales=np.float32([1, 1, 0.5, 1.5]),
    )
    check(model, (2, 2, 6, 6), (3, 2, 6, 6), shapes={"x": ["1..3", 2, 6, 6]})


def test_pools_do_not_tell_odd_sizes_from_even(default_driver):
    model = parse(
        """f (float[1, 3, h, w] x) => (a, b, c) {
            a = AveragePool<kernel_shape = [3, 2], strides = [3, 2]>(x)
            b = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)
            c = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1,
                            count_include_pad = 1, pads = [1, 1, 1, 1]>(x)
        }"""
    )
    check(model, (1, 3, 12, 20), (1, 3, 13, 11), (1, 3, 3, 2), (1, 3, 8, 41))


@pytest.mark.parametrize("target", ["auto", "gpu"])
def test_ranking_along_a_variable_axis(target, default_driver):
    model = parse(
        """f (float[1, n] x) => (a, b, c, d, e) {
            length = Shape<start = 1>(x)
            k = Min(length, most)
            a, b = TopK(x, k)
            c, d = TopK<largest = 0>(x, two)
            e = ArgMax<axis = 1, select_last_index = 1>(x)
        }""",
        most=integers(20),
        two=integers(2),
    )
    check(model, (1, 700), (1, 2), (1, 19), (1, 21), (1, 3001), target=target)


def test_cutting_a_variable_axis(default_driver):
    model = parse(
        """f (float[2, n] x) => (a, b, c, d, e) {
            a, b = Split<axis = 1, num_outputs = 2>(x)
            c = CumSum<exclusive = 1>(x, one)
            d = CenterCropPad<axes = [1]>(x, six)
            rows = SplitToSequence(x)
            e = ConcatFromSequence<axis = 1>(rows)
        }""",
        one=np.int64(1),
        six=integers(6),
    )
    check(model, (2, 9), (2, 2), (2, 12), (2, 3))


def test_cropping_or_padding_two_axes(default_driver):
    model = parse("f (float[h, w, 3] x) => (y) { y = CenterCropPad(x, to) }", to=integers(10, 7, 3))
    check(model, (20, 10, 3), (4, 9, 3), (11, 2, 3))


def test_a_gpu_group_over_a_short_range(default_driver):
    model = parse("f (float[3, n, 5] x) => (y) { y = Softmax<axis = 1>(x) }")
    check(model, (3, 2, 5), (3, 4, 5), target="gpu", shapes={"x": [3, "2..4", 5]})


def test_many_variable_axes(default_driver):
    """Their typical sizes make more elements than a kernel could index."""
    model = parse("f (float[a, b, c, d, e, f] x) => (y) { y = Transpose(x) }")
    check(model, (2, 3, 2, 4, 2, 3), (1, 2, 5, 1, 3, 2))


def test_a_fixed_slice_of_a_variable_tensor(default_driver):
    model = parse(
        "f (float[n, 24] x) => (y) { y = Slice(x, start, end) }", start=integers(1), end=integers(4)
    )
    check(model, (9, 24), (4, 24), shapes={"x": ["4..9", 24]})


def test_axes_of_unrelated_names_that_must_be_equal(default_driver):
    model = parse(
        """f (float[a, b] x, float[c, d] y, float[e] scale) => (p, q) {
            p = Einsum<equation = "ij,jk->ik">(x, y)
            q = LayerNormalization(x, scale)
        }"""
    )
    check(model, [(3, 5), (5, 7), (5,)], [(1, 18), (18, 2), (18,)])


def test_a_mean_takes_no_guard(default_driver):
    model = parse("f (float[1, 4, h, w] x) => (y) { y = GlobalAveragePool(x) }")
    assert not check(model, (1, 4, 3, 5), (1, 4, 70, 90)).sizing.guards


def test_an_axis_that_is_never_stored_must_fit_32_bits(default_driver):
    model = parse(
        """f (float[n, 1] x, float[1, m] y) => (total) {
            grid = Mul(x, y)
            flat = Reshape(grid, all)
            total = ReduceMax(flat)
        }""",
        all=integers(-1),
    )
    with clmlc.InferenceSession(model) as session:
        session.run(None, {"x": normal(3, 1), "y": normal(1, 5)})
        with pytest.raises(clmlc.Error, match="2,147,483,647"):
            session.run(None, {"x": normal(50_000, 1), "y": normal(1, 50_000)})


def test_a_product_of_more_terms_than_32_bits_count(default_driver):
    """It is compiled for one core, and kernels work out how many they now have."""
    weights = normal(33, 37)
    model = parse(
        "f (float[1, n, 1] x) => (y) { z = Expand(x, row) y = MatMul(z, w) }",
        w=weights,
        row=integers(33),
    )
    with clmlc.InferenceSession(model) as session:
        for length in (3, 1_800_000):
            x = normal(1, length, 1)
            (y,) = session.run(None, {"x": x})
            assert_close(y[:, ::997], x[:, ::997] * weights.sum(0))


def test_work_is_linear_where_rows_merge_the_batch_and_the_length():
    model = parse(
        """g (float[batch, length, 256] x) => (float[batch, length, 256] y) {
            rows = Reshape(x, flat)
            product = Gemm(rows, w)
            shape = Shape(x)
            whole = Reshape(product, shape)
            y = LayerNormalization(whole, gain)
        }""",
        flat=[-1, 256],
        w=normal(256, 256),
        gain=normal(256),
    )
    shapes = {"x": (range(1, 3), range(2, 4097), 256)}
    (variant,) = clmlc.compile(model, "cpu", shapes=shapes).variants
    plan = variant.plan
    numbers = numbers_for(plan, plan.sizing, [(2, 4096, 256)])
    flops = sum(step.flops for step in plan_at(plan, plan.sizing, numbers, plan).steps)
    assert flops < 1.2 * 2 * (2 * 4096) * 256 * 256
