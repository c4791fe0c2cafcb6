"""Models of which a part cannot be kernels."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_text import normal, parse
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc
from clmlc.errors import HostFallbackWarning
from clmlc.runtime.plan import Call, Launch

pytestmark = pytest.mark.usefixtures("default_driver")

POSITIVES = """g (float[12] x) => (float[?] kept, float[12] y) {
    zero = Constant<value = float {0}>()
    [test] positive = Greater(x, zero)
    [find] places = NonZero(positive)
    [pick] row = Gather(x, places)
    [flat] kept = Squeeze(row, first)
    [total] sum = ReduceSum<keepdims = 0>(kept)
    [scale] y = Mul(x, sum)
}"""

TWO_STAGE_DETECTOR = """g (float[1, 3, 16, 16] image) => (float[?, 4] found, float[?, 5] classes) {
    [backbone] features = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, stem)
    cells = Reshape(features, as_cells)
    rows = Transpose<perm = [0, 2, 1]>(cells)
    offsets, logits, rest = Split<axis = 2>(rows, parts)
    boxes = Add(offsets, anchors)
    column = Transpose<perm = [0, 2, 1]>(logits)
    scores = Sigmoid(column)
    [nms] selected = NonMaxSuppression(boxes, scores, most, overlap, threshold)
    which = Gather<axis = 1>(selected, last)
    all_boxes = Squeeze(boxes, first)
    found = Gather(all_boxes, which)
    count = Shape(which)
    images = ConstantOfShape<value = int64[1] {0}>(count)
    crops = RoiAlign<output_height = 4, output_width = 4, sampling_ratio = 2>(
        features, found, images)
    [head] hidden = Conv(crops, head)
    active = Relu(hidden)
    flat = Flatten(active)
    [classify] votes = MatMul(flat, classifier)
    classes = Softmax(votes)
}"""


def positives():
    return parse(POSITIVES, first=np.int64([0]))


def detector():
    corners = np.stack(np.meshgrid(range(8), range(8)), -1).reshape(1, 64, 2)
    return parse(
        TWO_STAGE_DETECTOR,
        stem=normal(32, 3, 3, 3) / 8,
        head=normal(64, 32, 3, 3) / 16,
        classifier=normal(256, 5) / 16,
        anchors=np.float32(np.concatenate([corners - 2, corners + 2], -1)),
        as_cells=np.int64([1, 32, 64]),
        parts=np.int64([4, 1, 27]),
        most=np.int64([50]),
        overlap=np.float32([0.3]),
        threshold=np.float32([0.6]),
        last=np.int64(2),
        first=np.int64([0]),
    )


def nodes_of(steps, kind):
    return {node for step in steps if isinstance(step, kind) for node in step.nodes}


def test_values_return_to_the_device_once_their_shapes_are_static():
    with pytest.warns(HostFallbackWarning, match=r"'find' \(NonZero\).*depends on data"):
        session = clmlc.InferenceSession(positives())
    for x in (normal(12), normal(12, seed=1), -np.ones(12, np.float32)):
        assert_close(session.run(None, {"x": x}), reference_outputs(positives(), {"x": x}))
    steps = session.plan_for({"x": x}).steps
    assert nodes_of(steps, Call) == {"find", "pick", "flat", "total"}
    assert nodes_of(steps, Launch) >= {"test", "scale"}


def test_without_fallback_the_error_names_every_node_and_its_reason():
    with pytest.raises(clmlc.Error, match="host_fallback is off") as raised:
        clmlc.InferenceSession(positives(), host_fallback=False)
    assert "'find' (NonZero): the shape of its result depends on data" in str(raised.value)
    assert "'pick' (Gather), 'flat' (Squeeze), 'total' (ReduceSum): it follows" in str(raised.value)


@pytest.mark.filterwarnings("ignore:these nodes run on the host")
def test_a_two_stage_detector_runs_whole_with_its_head_on_the_device():
    session = clmlc.InferenceSession(detector(), profile=True)
    counts = set()
    for image in (np.zeros((1, 3, 16, 16), np.float32), normal(1, 3, 16, 16)):
        outputs = session.run(None, {"image": image})
        assert_close(outputs, reference_outputs(detector(), {"image": image}))
        counts.add(len(outputs[0]))
    assert min(counts) == 0 < max(counts)
    rows = session.last_profile.rows
    in_kernels = {node for row in rows if row.kind == "kernel" for node in row.nodes}
    assert in_kernels >= {"backbone", "head", "classify"}
    assert any(row.kind == "call" and row.nodes == ("nms",) for row in rows)


def test_what_is_known_at_compile_time_needs_no_host():
    model = parse(
        """g (float[3, 4] x) => (float[3] column, float[5, 3] joined, float[3, 2] kept, bool has,
                                 int64[1, 2] places, int64 length) {
            columns = SplitToSequence<axis = 1, keepdims = 0>(x)
            column = SequenceAt(columns, last)
            longer = SequenceInsert(columns, column)
            length = SequenceLength(longer)
            maybe = Optional(longer)
            has = OptionalHasElement(maybe)
            surely = OptionalGetElement(maybe)
            joined = ConcatFromSequence<axis = 0, new_axis = 1>(surely)
            kept = Compress<axis = 1>(x, mask)
            places = NonZero(mask)
        }""",
        last=np.int64(-1),
        mask=np.array([False, True, True]),
    )
    assert_matches_reference(model, {"x": normal(3, 4)}, host_fallback=False)


@pytest.mark.filterwarnings("ignore:these nodes run on the host")
def test_sequences_optionals_and_strings_are_inputs_and_outputs():
    model = parse(
        """g (seq(float[?]) items, optional(float[2]) maybe, string[?] words, float[2] x)
        => (seq(float[?]) longer, seq(float[2]) pair, bool has, string[?] loud) {
        doubled = Add(x, x)
        longer = SequenceInsert(items, doubled)
        pair = SequenceConstruct(x, doubled)
        has = OptionalHasElement(maybe)
        mark = Constant<value_string = "!">()
        loud = StringConcat(words, mark)
    }""",
        opset=20,
    )
    session = clmlc.InferenceSession(model)
    for items, maybe in (([normal(3), normal(1)], normal(2)), ([], None)):
        words = np.array(["\u00e9t\u00e9", ""], object)
        feeds = {"items": items, "maybe": maybe, "words": words, "x": normal(2)}
        longer, pair, has, loud = session.run(None, feeds)
        assert_close(longer, [*items, 2 * normal(2)])
        assert_close(pair, [normal(2), 2 * normal(2)])
        assert (has.item(), loud.tolist()) == (maybe is not None, ["\u00e9t\u00e9!", "!"])


@pytest.mark.filterwarnings("ignore:these nodes run on the host")
def test_equal_random_nodes_are_neither_merged_nor_folded():
    session = clmlc.InferenceSession(
        parse("""g () => (float[64] y) {
        a = RandomNormal<shape = [64]>()
        b = RandomNormal<shape = [64]>()
        y = Sub(a, b)
    }""")
    )
    (first,), (second,) = session.run(None, {}), session.run(None, {})
    assert first.all()
    assert (first != second).all()


def test_pinned_nodes_run_on_the_host_without_counting_as_fallback():
    model = parse(
        """g (float[1, 2, 5, 5] x) => (float[1, 3, 3, 3] y) {
            [before] a = Tanh(x)
            [conv] b = Conv(a, w)
            [narrow] c = Cast<to = 10>(b)
            [after] y = Cast<to = 1>(c)
        }""",
        w=normal(3, 2, 3, 3),
    )
    feeds, pins = {"x": normal(1, 2, 5, 5)}, {"conv": "host", "narrow": "host"}
    session = clmlc.InferenceSession(model, pins=pins, host_fallback=False)
    assert_close(session.run(None, feeds), reference_outputs(model, feeds), "fp16")
    assert nodes_of(session.plan_for(feeds).steps, Call) >= {"conv", "narrow"}


@pytest.mark.filterwarnings("ignore:these nodes run on the host")
def test_a_failure_on_the_host_names_its_node_and_spares_the_session():
    session = clmlc.InferenceSession(
        parse("""g (float[3] x) => (int64[1, 2] y) {
        places = NonZero(x)
        shape = Constant<value_ints = [1, 2]>()
        [fit] y = Reshape(places, shape)
    }""")
    )
    with pytest.raises(clmlc.Error, match=r"node 'fit' \(Reshape\)"):
        session.run(None, {"x": np.float32([1, 1, 1])})
    assert session.run(None, {"x": np.float32([1, 0, 1])})[0].tolist() == [[0, 2]]


def test_a_stored_version_1_region_runs_without_the_compiler():
    """The artifact holds POSITIVES, compiled for `cpu` with `scale` pinned to the host."""
    script = """if True:
        import sys, numpy as np, clmlc
        kept, y = clmlc.InferenceSession(sys.argv[1]).run(None, {"x": np.float32([2, -1] * 6)})
        print(len(kept), y[:2].tolist(), "xdsl" in sys.modules)
    """
    artifact = Path(__file__).parents[1] / "fixtures" / "host-region-v1.clmlc"
    result = subprocess.run(
        [sys.executable, "-c", script, artifact], capture_output=True, text=True
    )
    assert result.stdout == "6 [24.0, -12.0] False\n", result.stderr
    assert "HostFallbackWarning" in result.stderr
