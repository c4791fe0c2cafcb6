"""If, Loop and Scan: resolved at compile time, or driven from the host."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from onnx_text import normal, parse
from support import assert_close, assert_matches_reference, reference_outputs

import clmlc
from clmlc.errors import HostFallbackWarning
from clmlc.lowering.onnx.limits import MAX_UNROLLED_NODES
from clmlc.runtime.plan import Call, Launch

pytestmark = pytest.mark.usefixtures("default_driver")

HALVING = """g (float[4] x, int64 most) => (float[4] y, float[?] sizes) {
    start = Constant<value = bool {1}>()
    y, sizes = Loop(most, start, x) <body = b (int64 i, bool c, float[4] v)
                                             => (bool again, float[4] half, float size) {
        mixed = MatMul(v, w)
        half = local.Scaled<by = 0.5>(mixed)
        size = ReduceL1<keepdims = 0>(half)
        one = Constant<value = float {1}>()
        again = Greater(size, one)
    }>
}
<domain: "local", opset_import: ["": 18]>
Scaled <by> (a) => (b) { k = Constant<value_float: float = @by>()  b = Mul(a, k) }
"""

GROWING = """g (float[1] x, int64 trips) => (float[?] y) {
    y = Loop(trips, "", x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] longer) {
        d = Identity(c)
        sum = ReduceSum(v)
        longer = Concat<axis = 0>(v, sum)
    }>
}"""

SCAN = """g (float[3] state, float[3, n] a, float[n, 3] b)
    => (float[3] final, float[3, n] forward, float[n, 3] backward) {
    final, forward, backward = Scan(state, a, b) <
        num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1, 0], scan_output_directions = [0, 1],
        body = step (float[3] s, float[3] p, float[3] q) => (float[3] t, float[3] u, float[3] v) {
            u = Mul(s, p)
            v = Add(u, q)
            t = Tanh(v)
        }>
}"""


def halving():
    return parse(HALVING, w=np.eye(4, dtype=np.float32)[::-1])


def calls(session, feeds):
    return [step for step in session.plan_for(feeds).steps if isinstance(step, Call)]


def check_all(model, all_feeds):
    session = clmlc.InferenceSession(model, host_fallback=False)
    for feeds in all_feeds:
        assert_close(session.run(None, feeds), reference_outputs(model, feeds))
    return session


def test_conditions_on_shapes_and_counters_are_resolved_at_compile_time():
    model = parse("""g (float[n, 2] x) => (float[2] y, float[n, 2] sums) {
        rows = Shape<end = 1>(x)
        count = Squeeze(rows)
        zeros = Constant<value_floats = [0.0, 0.0]>()
        one = Constant<value_int = 1>()
        y, sums = Loop(count, "", zeros) <body = b (int64 i, bool c, float[2] sum)
                                                 => (bool d, float[2] next, float[2] seen) {
            d = Identity(c)
            row = Gather(x, i)
            late = Greater(i, one)
            next = If(late) <then_branch = t () => (float[2] p) { p = Sub(sum, row) },
                             else_branch = e () => (float[2] q) { q = Add(sum, row) }>
            seen = Neg(next)
        }>
    }""")
    feeds = {"x": normal(4, 2)}
    assert not calls(check_all(model, [feeds]), feeds)


def test_a_condition_in_the_data_picks_a_precompiled_branch():
    model = parse(
        """g (bool c, float[2, 3] x) => (float[2, 3] y) {
            chosen = If(c) <then_branch = t () => (float[2, 3] p) { p = MatMul(x, w) },
                            else_branch = e () => (float[2, 3] q) { q = Neg(x) }>
            [after] y = Relu(chosen)
        }""",
        w=normal(3, 3),
    )
    all_feeds = [{"c": np.array(c), "x": normal(2, 3)} for c in (True, False)]
    session = check_all(model, all_feeds)
    plan = session.plan_for(all_feeds[0])
    assert plan is session.plan_for(all_feeds[1]), "data must not be compiled in"
    call, after = plan.steps
    assert [type(step) for body in call.bodies for step in body.steps] == [Launch, Launch]
    assert after.nodes == ("after",)


def test_branches_may_differ_in_shape_and_an_untaken_one_may_be_invalid():
    model = parse("""g (bool c, float[n] x) => (float[?, ?] y) {
        y = If(c) <
            then_branch = t () => (float[?, ?] p) {
                square = Constant<value_ints = [2, 2]>()
                [fold] p = Reshape(x, square)
            },
            else_branch = e () => (float[?, ?] q) { q = Flatten(x) }>
    }""")
    cases = [(True, 4), (False, 4), (False, 3)]
    session = check_all(model, [{"c": np.array(c), "x": normal(n)} for c, n in cases])
    with pytest.raises(clmlc.Error, match=r"node 'fold' \(Reshape\)"):
        session.run(None, {"c": np.array(True), "x": normal(3)})


def test_a_while_loop_runs_as_long_as_its_data_says():
    cases = [(100, 50), (100, 3), (0.1, 50), (100, 0)]
    all_feeds = [{"x": normal(4) * np.float32(scale), "most": np.array(n)} for scale, n in cases]
    (call,) = calls(check_all(halving(), all_feeds), all_feeds[0])
    assert len(call.bodies) == 1


def test_without_fallback_what_follows_a_loop_of_unknown_length_is_compiled_at_run_time():
    model = halving()
    model.graph.node.append(helper.make_node("Sqrt", ["sizes"], ["roots"], "after"))
    model.graph.output[1].name = "roots"
    feeds = {"x": normal(4) * 9, "most": np.array(9)}
    session = clmlc.InferenceSession(model, host_fallback=False, profile=True)
    assert_close(session.run(None, feeds), reference_outputs(model, feeds))
    assert any(row.kind == "kernel" and "after" in row.nodes for row in session.last_profile.rows)


def test_an_artifact_runs_its_loop_without_the_compiler(tmp_path):
    clmlc.compile(halving(), target="cpu").save(tmp_path / "loop.clmlc")
    script = """if True:
        import sys, numpy as np, clmlc
        session = clmlc.InferenceSession(sys.argv[1], host_fallback=False)
        _, sizes = session.run(None, {"x": np.float32([1, 1, 2, 4]), "most": np.array(9)})
        print(sizes.tolist(), "xdsl" in sys.modules)
    """
    command = [sys.executable, "-c", script, tmp_path / "loop.clmlc"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "[4.0, 2.0, 1.0] False\n", result.stderr


def test_a_body_is_specialised_as_its_carried_shape_changes():
    check_all(parse(GROWING), [{"x": normal(1), "trips": np.array(n)} for n in (3, 0)])


def test_a_body_that_never_stops_changing_shape_moves_to_the_host_with_a_warning():
    with pytest.warns(HostFallbackWarning, match=r"\(Loop\) runs on the host"):
        assert_matches_reference(parse(GROWING), {"x": normal(1), "trips": np.array(30)})


@pytest.mark.filterwarnings("ignore:these nodes run on the host")
def test_a_loop_may_collect_a_sequence():
    model = parse("""g (float[2] x, int64 trips) => (float[?] y) {
        none = SequenceEmpty()
        last, all = Loop(trips, "", x, none) <body = b
            (int64 i, bool c, float[2] v, seq(float[2]) s)
            => (bool d, float[2] next, seq(float[2]) more) {
            d = Identity(c)
            next = Sin(v)
            more = SequenceInsert(s, next)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }""")
    assert_matches_reference(model, {"x": normal(2), "trips": np.array(20)})


@pytest.mark.parametrize(("length", "driven"), [(3, False), (MAX_UNROLLED_NODES, True)])
def test_scan_with_axes_and_directions(length, driven):
    feeds = {"state": normal(3), "a": normal(3, length) / 2, "b": normal(length, 3)}
    assert bool(calls(check_all(parse(SCAN), [feeds]), feeds)) == driven


def test_nested_loops_share_one_unrolling_budget():
    model = parse("""g (float[2] x) => (float[2] y) {
        n = Constant<value_int = 40>()
        y = Loop(n, "", x) <body = outer (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c)
            w = Loop(n, "", v) <body = inner (int64 j, bool e, float[2] p) => (bool f, float[2] q) {
                f = Identity(e)
                q = Sin(p)
            }>
        }>
    }""")
    feeds = {"x": normal(2)}
    (call,) = calls(check_all(model, [feeds]), feeds)
    assert all(isinstance(step, Launch) for step in call.bodies[0].steps)


def test_a_scan_over_nothing_keeps_its_state_and_gives_empty_outputs():
    feeds = {"state": normal(3), "a": normal(3, 0), "b": normal(0, 3)}
    outputs = clmlc.InferenceSession(parse(SCAN), host_fallback=False).run(None, feeds)
    assert_close(outputs, list(feeds.values()))


def test_a_body_that_does_not_fit_its_loop_is_refused():
    model = parse(GROWING)
    del model.graph.node[0].input[2]
    with pytest.raises(clmlc.Error, match="its body has 3 inputs and 2 outputs, but needs 2 and 2"):
        clmlc.InferenceSession(model)


def test_a_loop_that_would_collect_a_terabyte_is_refused():
    model = parse("""g (float[1000] x) => (float[?, 1000] y) {
        n = Constant<value_int = 1000000000>()
        [hoard] y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[1000] v) {
            d = Identity(c)
            v = Sin(x)
        }>
    }""")
    with pytest.raises(clmlc.Error, match=r"'hoard'.*over the limit"):
        clmlc.InferenceSession(model)
