"""The commands, given an artifact that has state."""

from functools import partial

import numpy as np
import onnx
import pytest
from cli_support import invoke, succeed
from decoders import HEADS, SIZE, decoder, fed_back, step_inputs
from support import assert_close, reference_outputs

SHAPES = ("--shape", "input_ids=1x1..8", "--shape", "attention_mask=1x1..40")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, default_driver):
    """The artifact, and what `compile` printed. Exporters may leave a head's size open."""
    folder, model = tmp_path_factory.mktemp("state"), decoder(grouped=True)
    for past in model.graph.input[2:]:
        past.type.tensor_type.shape.dim[3].dim_param = "head_size"
    onnx.save(model, folder / "decoder.onnx")
    artifact = folder / "decoder.clmlc"
    outcome = succeed(
        "compile", folder / "decoder.onnx", "--state", "auto", *SHAPES, "-o", artifact
    )
    return artifact, outcome.out


def test_tables_and_errors_name_one_of_the_caches_that_are_alike(compiled):
    artifact, table = compiled
    assert f"past_key=1x{HEADS}x1..39x{SIZE} (and 1 more)" in table
    refusal = invoke("run", artifact, "--shape", "input_ids=1x9")
    assert f"'past_key' [1, {HEADS}, 0, {SIZE}] (and 1 more)" in refusal.err
    assert "past_value" not in table + refusal.err


def test_a_run_starts_afresh_or_from_the_state_in_its_inputs(compiled, tmp_path):
    expected = fed_back(partial(reference_outputs, decoder(grouped=True)), (5, 1))
    state = {"past_key": expected[0][1], "past_value": expected[0][2]}
    feeds = step_inputs(0, 5), step_inputs(5, 1) | state
    for given, (logits, *_) in zip(feeds, expected, strict=True):
        np.savez(tmp_path / "in.npz", **given)
        succeed("run", compiled[0], "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npy")
        assert_close([np.load(tmp_path / "out.npy")], [logits])
    # The mask fits only one length of the state, so each of these runs starts from that.
    words = compiled[0], "--inputs", tmp_path / "in.npz", "--runs", "2", "--format", "json"
    assert succeed("bench", *words).json["runs"] == 2
    assert succeed("profile", *words).json["rows"]


def test_random_inputs_suit_an_empty_cache(compiled):
    outcome = succeed("bench", compiled[0], "--runs", "2")
    assert "input_ids=1x8, attention_mask=1x8" in outcome.err


def test_what_cannot_follow_state_is_refused(compiled, tmp_path):
    for command, *words in (["check"], ["profile", "--dump", tmp_path / "dump"], ["explain"]):
        outcome = invoke(command, compiled[0], *words)
        assert (outcome.status, "the .onnx" in outcome.err) == (1, True), outcome
