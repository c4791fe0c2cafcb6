"""State that stays on the device gives what feeding each output back gives."""

from functools import partial

import numpy as np
import pytest
from decoders import HEADS, SIZE, decoder, fed_back, step_inputs
from onnx_text import normal, parse
from support import assert_close, reference_outputs

import clmlc

LENGTHS = (5, 1, 1, 1, 1)


def expected_steps(model, lengths, **keywords):
    return fed_back(partial(reference_outputs, model), lengths, **keywords)


def check_steps(session, expected, start=0, precision="fp32"):
    for logits, key, value in expected:
        batch, length, _ = logits.shape
        assert session.state.length == start
        assert_close(session.run(None, step_inputs(start, length, batch)), [logits], precision)
        assert_close(
            [session.state["past_key"], session.state["past_value"]], [key, value], precision
        )
        start += length


def plans(session):
    return [entry.variant.plan for entry in session._open()._entries]


@pytest.mark.parametrize("grouped", [False, True], ids=["plain", "grouped"])
def test_the_usual_loop_compiles_once_for_the_prompt_and_once_for_tokens(grouped, default_driver):
    model, lengths = decoder(grouped), (5, *[1] * 140)
    with clmlc.InferenceSession(model) as session:
        actual = fed_back(partial(session.run, None), lengths)
        assert len(plans(session)) == 2
    assert_close(actual, expected_steps(model, lengths))


@pytest.mark.parametrize(
    ("grouped", "target", "precision", "dtype", "batch"),
    [
        (False, "auto", "fp32", np.float32, 2),
        (False, "adreno-740", "fp16", np.float32, 1),
        (True, "auto", "fp32", np.float32, 1),
        (True, "adreno-740", "fp16", np.float16, 1),
    ],
)
def test_caches_grow_in_place(grouped, target, precision, dtype, batch, default_driver):
    model = decoder(grouped, dtype)
    expected = expected_steps(model, LENGTHS, batch=batch, dtype=dtype)
    with clmlc.InferenceSession(model, state="auto", target=target, precision=precision) as session:
        assert [each.name for each in session.get_inputs()] == ["input_ids", "attention_mask"]
        assert [each.name for each in session.get_outputs()] == ["logits"]
        check_steps(session, expected, precision=precision)
        assert [tie.in_place for tie in plans(session)[-1].ties] == [True, True]


def test_rewinding_resetting_and_outgrowing_memory(driver):
    model = decoder(grouped=True)
    expected = expected_steps(model, (5, 1, 1, 1016, 1))
    with clmlc.InferenceSession(model, state="auto", device=driver) as session:
        check_steps(session, expected[:3])
        saved = dict(session.state)
        session.state.rewind(5)
        check_steps(session, expected[1:], start=5)
        session.state.reset()
        check_steps(session, expected[:2])
        for name, value in saved.items():
            session.state[name] = value
        check_steps(session, expected[3:4], start=7)


def test_a_failed_run_leaves_the_state_as_it_was(default_driver):
    model = decoder(grouped=True)
    expected = expected_steps(model, LENGTHS)
    with clmlc.InferenceSession(model, state="auto") as session:
        check_steps(session, expected[:2])
        padded = step_inputs(6, 1)
        padded["attention_mask"][0, -1] = 0
        for feeds in (padded, step_inputs(3, 1)):
            with pytest.raises(clmlc.Error, match="as long as the state and the new tokens"):
                session.run(None, feeds)
        check_steps(session, expected[2:], start=6)


@pytest.mark.parametrize("grouped", [False, True], ids=["plain", "grouped"])
def test_an_artifact_keeps_its_state_and_has_a_variant_for_tokens(grouped, default_driver):
    model = decoder(grouped)
    shapes = {"input_ids": (1, "1..16"), "attention_mask": (1, "1..64")}
    data = clmlc.compile(model, state="auto", shapes=shapes).to_bytes()
    with clmlc.InferenceSession(data) as session:
        check_steps(session, expected_steps(model, (16, 1, 9, 16, 16, 5, 1)))
        assert session._open()._entries[-1].variant.shapes["input_ids"] == (1, 1)
        with pytest.raises(clmlc.Error, match=r"1\.\.63"):
            session.run(None, step_inputs(64, 1))


@pytest.mark.parametrize("grouped", [False, True], ids=["plain", "grouped"])
def test_an_artifact_for_single_tokens_starts_from_an_empty_cache(grouped, default_driver):
    model, shapes = decoder(grouped), {"input_ids": "1x1", "attention_mask": "1x1..4096"}
    with clmlc.InferenceSession(clmlc.compile(model, state="auto", shapes=shapes)) as session:
        check_steps(session, expected_steps(model, (1, 1, 1)))


RECURRENT = """g (float[n, 4] x, float[n, 4] h, float[n, 4] c) => (y, float[n, 4] hn, cn) {
    y = Add(x, c)
    sum = Add(x, h)
    hn = Tanh(sum)
    cn = Identity(h)
}"""


def test_recurrent_state_starts_as_zeros(driver):
    model = parse(RECURRENT)
    with clmlc.InferenceSession(model, state={"hn": "h", "cn": "c"}, device=driver) as session:
        for batch in (2, 3):
            h = c = np.zeros((batch, 4), np.float32)
            for step in range(20):  # Enough for a command buffer to be tried.
                x = normal(batch, 4, seed=step)
                y, h, c = x + c, np.tanh(x + h), h
                assert_close(session.run(None, {"x": x}), [y])
            assert_close(list(session.state.values()), [h, c])
            session.state.reset()


def test_a_failed_first_run_does_not_settle_the_sizes_of_state(default_driver):
    model = decoder(grouped=True)
    with clmlc.InferenceSession(model, state="auto") as session:
        with pytest.raises(clmlc.Error, match="as long as the state and the new tokens"):
            session.run(None, step_inputs(3, 5, batch=2))
        check_steps(session, expected_steps(model, LENGTHS[:2]))


@pytest.mark.parametrize(
    ("body", "is_cache"),
    [
        ("same = Concat<axis = 0>(past) present = Concat<axis = 1>(same, x)", True),
        ("same = Concat<axis = 1>(nothing, past) present = Concat<axis = -1>(same, x)", True),
        ("same = Cast<to = 1>(past) all = Concat<axis = 1>(same, x) present = Identity(all)", True),
        ("present = Concat<axis = 1>(x, past)", False),
        ("i = Cast<to = 6>(past) cut = Cast<to = 1>(i) present = Concat<axis = 1>(cut, x)", False),
    ],
)
def test_a_cache_is_seen_through_what_leaves_it_as_it_is(body, is_cache, default_driver):
    graph = (
        f"g (float[2, n] x, float[2, before] past) => (y, present) {{ {body} y = Neg(present) }}"
    )
    model = parse(graph, nothing=np.zeros((2, 0), np.float32))
    x, past = normal(2, 1), normal(2, 3, seed=1)
    with clmlc.InferenceSession(model, state="auto") as session:
        session.state["past"] = past
        actual = [*session.run(None, {"x": x}), session.state["past"]]
        assert_close(actual, reference_outputs(model, {"x": x, "past": past}))
        assert [tie.in_place for tie in plans(session)[0].ties] == [is_cache]


def test_a_sliding_window_is_copied_and_cannot_be_rewound(default_driver):
    model = parse(
        """g (float[1, n] x, float[1, before] past) => (y, float[1, after] present) {
            all = Concat<axis = 1>(past, x)
            present = Slice(all, start, end, axis)
            y = ReduceSum(all)
        }""",
        start=[-3],
        end=[2**31],
        axis=[1],
    )
    with clmlc.InferenceSession(model, state="auto") as session:
        sums = [session.run(None, {"x": [[step]]})[0].item() for step in range(1, 7)]
        assert sums == [1, 3, 6, 10, 14, 18]
        with pytest.raises(clmlc.Error, match="cannot be rewound"):
            session.state.rewind(1)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"h": "hn"}, "no output 'h'"),
        ({"hn": "hh"}, "no required input 'hh'"),
        ({"hn": "h", "cn": "h"}, "two outputs"),
        (["hn"], "a dictionary"),
    ],
)
def test_wrong_ties_are_refused(state, message, default_driver):
    with pytest.raises(clmlc.Error, match=message):
        clmlc.InferenceSession(parse(RECURRENT), state=state)


def test_misuse_of_state_is_refused(default_driver):
    x = normal(1, 4)
    with clmlc.InferenceSession(parse(RECURRENT), state="auto") as session:
        with pytest.raises(clmlc.Error, match="'h' is state"):
            session.run(None, {"x": x, "h": x})
        with pytest.raises(clmlc.Error, match=r"read session.state\['h'\]"):
            session.run(["hn"], {"x": x})
        with pytest.raises(clmlc.Error, match=r"expects \[n, 4\]"):
            session.state["h"] = normal(1, 5)
    stateless = clmlc.compile(parse(RECURRENT), shapes={"x": (1, 4)})
    with pytest.raises(clmlc.Error, match="compiled with no state"):
        clmlc.InferenceSession(stateless, state="auto")
    with pytest.raises(clmlc.Error, match="no output is named after an input"):
        clmlc.compile(parse("g (float[1] x) => (y) { y = Relu(x) }"), state="auto")


def test_tokens_get_their_own_plan_after_a_prompt_that_had_a_past(default_driver):
    with clmlc.InferenceSession(decoder(grouped=False), state="auto") as session:
        for name in session.state:
            session.state[name] = normal(1, HEADS, 3, SIZE)
        for length in (4, *[1] * 10):
            session.run(None, step_inputs(session.state.length, length))
        prompt, token = plans(session)
        assert token.symbol_count == prompt.symbol_count - 1


def test_a_cache_whose_head_size_is_open(default_driver):
    model = decoder(grouped=True)
    for port in (*model.graph.input[2:], *model.graph.output[1:]):
        port.type.tensor_type.shape.dim[3].dim_param = "size"
    with clmlc.InferenceSession(model, state="auto") as session:
        check_steps(session, expected_steps(model, LENGTHS))


def test_a_token_does_not_transpose_the_cache_and_appends_within_attention(default_driver):
    with clmlc.InferenceSession(decoder(grouped=True), state="auto") as session:
        for length in (5, 1):
            session.run(None, step_inputs(session.state.length, length))
        plan = session.plan_for(step_inputs(6, 1))
    caches = {port.tensor for port in plan.outputs[1:]}
    assert len([step for step in plan.steps if caches & set(step.arguments)]) == 1
    arena = (tensor for tensor in plan.tensors if tensor.storage == "arena")
    assert max(tensor.nbytes for tensor in arena) < 7 * HEADS * SIZE * 4
