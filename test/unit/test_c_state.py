"""State in the C library, in clmlc-run and in the example's token loop."""

import json
import runpy
from dataclasses import replace
from functools import partial

import exported
import numpy as np
import plans
import pytest
from decoders import HEADS, SIZE, WORDS, decoder, fed_back, step_inputs
from onnx_text import parse
from support import assert_close, reference_outputs

import clmlc
from clmlc.module import Module
from clmlc.runtime.artifact import writer
from clmlc.runtime.artifact.contents import Variant
from clmlc.runtime.artifact.layout import NONE, StartRecord
from clmlc.runtime.artifact.ties import tie_records

TARGETS = ["cpu", "adreno-740"]
CACHE = """g (float[b, before, 512] past, float[b, n, 512] x, int64[1] index)
    => (float[b, after, 512] present, sums, picked) {
    present = Concat<axis = 1>(past, x)
    sums = ReduceSum(present, second)
    picked = Gather(table, index)
}"""
# Its state comes from a kernel, from other state, from an input and from a constant.
RECURRENT = """g (float[n] h, float[n] c, float[n] x, float[n] last, float[1] ones)
    => (hn, y, cn, old, lastn, onesn) {
    hn = Add(h, x)
    y = Sum(c, last, ones)
    cn = Identity(h)
    old = Identity(h)
    lastn = Identity(x)
    onesn = Identity(table)
}"""
TABLE = np.ones(1, np.float32)


@pytest.fixture(scope="module")
def small_artifacts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    for name, model, shapes in (
        (
            "cache",
            parse(CACHE, second=[1], table=TABLE),
            {"x": "1..2x1..4x512", "past": "1..2x0..64x512"},
        ),
        ("recurrent", parse(RECURRENT, table=TABLE), [{"x": (2,)}, {"x": ("3..4",)}]),
    ):
        clmlc.compile(model, TARGETS, state="auto", shapes=shapes).save(folder / name)
    return folder / "cache", folder / "recurrent"


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "decoder.clmlc"
    shapes = {"input_ids": "1x1..8", "attention_mask": "1x1..40"}
    clmlc.compile(decoder(grouped=True), TARGETS, state="auto", shapes=shapes).save(path)
    return path


@pytest.mark.parametrize("target", TARGETS)
def test_the_interface_under_sanitizers(sanitized, small_artifacts, driver, target, tmp_path):
    program = sanitized / "build" / "check_state"
    environment = exported.sanitizer_environment(tmp_path, driver)
    assert exported.succeed(program, *small_artifacts, driver, target, **environment) == ""


def test_the_interface_where_memory_is_not_shared(sanitized, small_artifacts):
    program, library = sanitized / "build" / "check_state", exported.oclgrind_library()
    environment = {"CLMLC_OPENCL": str(library), "ASAN_OPTIONS": "detect_leaks=0"}
    assert exported.succeed(program, *small_artifacts, "0", "cpu", **environment) == ""


@pytest.mark.parametrize("target", TARGETS)
def test_the_runner_takes_and_gives_state_as_further_files(sanitized, artifact, target, tmp_path):
    run = partial(exported.run, sanitized / "build" / "clmlc-run", artifact)
    options = ("--target", target, "--runs", "2", "--profile", tmp_path / "profile.json")
    lengths, start, state = (5, 3, 1), 0, []
    expected = fed_back(partial(reference_outputs, decoder(grouped=True)), lengths)
    with clmlc.InferenceSession(artifact, target=target, profile=True) as session:
        for length, outputs in zip(lengths, expected, strict=True):
            feeds = step_inputs(start, length)
            result = run([*feeds.values(), *state], tmp_path, *options)
            assert_close(result.outputs, outputs)
            start, state = start + length, result.outputs[1:]
            session.run(None, feeds)
            in_c = json.loads((tmp_path / "profile.json").read_text())
            in_python = json.loads(session.last_profile.to_json())
            assert kernels_of(in_c) == kernels_of(in_python)


def kernels_of(profile):
    return [(row["name"], row["global_size"]) for row in profile["rows"] if row["kind"] == "kernel"]


def test_the_runner_describes_state_and_wants_all_of_it(runner, artifact, tmp_path):
    description = exported.succeed(runner, artifact)
    assert "state, input_3.npy and output_2.npy: past_value\n" in description
    assert "present" not in description
    inputs = [*step_inputs(3, 1).values(), np.zeros((1, HEADS, 3, SIZE), np.float32)]
    refused = exported.run(runner, artifact, inputs, tmp_path, succeeds=False)
    assert "it is for the input 'past_value'" in refused.stderr


def test_the_token_loop_decodes_as_the_reference_does(sanitized, artifact, tmp_path):
    model, prompt = decoder(grouped=True), list(range(3, 22))
    ids, past = list(prompt), np.zeros((1, HEADS, 0, SIZE), np.float32)
    for _ in range(12):
        feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}
        logits, *_ = reference_outputs(model, feeds | {"past_key": past, "past_value": past})
        ids.append(int(logits[0, -1].argmax()))
    assert len(set(ids[len(prompt) :])) > 2
    command = sanitized / "build" / "generate", artifact, 12, *prompt
    printed = exported.succeed(*command, **exported.sanitizer_environment(tmp_path))
    assert prompt + list(map(int, printed.split())) == ids


def test_a_token_copies_no_cache(artifact, tmp_path):
    fuzzing, program = runpy.run_path(str(exported.NATIVE_TESTS / "fuzz.py")), tmp_path / "count"
    fuzzing["build_on_fake_driver"](exported.require_compiler("cc"), [], "count_copies.c", program)
    copied = np.array(exported.succeed(program, artifact).split(), int)
    mask, logits = 8 * np.arange(1, 41), 4 * WORDS
    assert max((copied - mask - logits)[1:]) < 4 * HEADS * SIZE  # One position of one cache.


def test_of_the_variants_that_fit_it_takes_the_one_with_the_fewest_sizes(runner, tmp_path):
    model = parse("g (float[a, b] x) => (y) { y = Neg(x) }")
    loose = clmlc.compile(model, "cpu", shapes={"x": "1..4x1..4"})
    other = parse("g (float[a, b] x) => (y) { y = Abs(x) }")
    tight = clmlc.compile(other, "cpu", shapes={"x": "1x1..4"})
    replace(loose, variants=loose.variants + tight.variants).save(tmp_path / "model.clmlc")
    for rows, sign in ((1, 1), (2, -1)):
        x = np.ones((rows, 3), np.float32)
        assert_close(
            exported.run(runner, tmp_path / "model.clmlc", [x], tmp_path).outputs, [sign * x]
        )


def changed(**fields):
    return lambda record: [record._replace(**fields)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (changed(plan=5), "has no plan"),
        (changed(input=1), "a tied port does not exist"),
        (changed(output=1), "a tied port does not exist"),
        (changed(axis=2), "state grows along no axis"),
        (changed(axis=NONE), "a tie is malformed"),
        (changed(in_place=2), "a tie is malformed"),
        (changed(starts=()), "the first shape of state is malformed"),
        (changed(starts=(StartRecord(1, 1, 0, 0),) * 2), "the first shape of state is malformed"),
        (changed(starts=(StartRecord(1, 1, 7, 0),) * 2), "the first shape of state is malformed"),
        (lambda record: [record] * 2, "an input is tied twice"),
        (lambda record: [record] * record.plan, "variants differ in state"),
    ],
)
def test_damaged_ties_are_refused_by_both_runtimes(runner, damage, message, tmp_path, monkeypatch):
    plan, path = plans.tied_plan(), tmp_path / "model.clmlc"
    monkeypatch.setattr(writer, "tie_records", lambda *given: damage(*tie_records(*given)))
    replace(Module.from_plan(plan), variants=(Variant(plan), Variant(plan))).save(path)
    assert message in exported.run(runner, path, [], tmp_path, succeeds=False).stderr
    with pytest.raises(clmlc.Error, match="is damaged"):
        Module.load(path)
