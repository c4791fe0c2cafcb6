"""Attention skips what a causal mask hides, and never stores all its scores."""

import numpy as np
import pytest
from onnx_text import normal, parse
from support import assert_close, reference_outputs

import clmlc
from clmlc.passes.compute import bulges
from clmlc.passes.compute.grouping import outsized


def attention(length, causal=1):
    tensor = f"float[1, 2, {length}, 8]"
    node = f"y = Attention<is_causal = {causal}>(q, k, v)"
    return parse(f"g ({tensor} q, {tensor} k, {tensor} v) => (y) {{ {node} }}", opset=23)


def inputs(length):
    return {name: normal(1, 2, length, 8, seed=seed) for seed, name in enumerate("qkv")}


@pytest.mark.parametrize("target", ["auto", "adreno-740"])
@pytest.mark.parametrize("declared", [77, "n"])
def test_causal_attention(declared, target, default_driver):
    model = attention(declared)
    with clmlc.InferenceSession(model, target=target) as session:
        for length in (77, 2, 31, 200) if declared == "n" else (77,):
            feeds = inputs(length)
            session.executable_for(feeds).poison()
            assert_close(session.run(None, feeds), reference_outputs(model, feeds))


@pytest.mark.parametrize("math", ["default", "strict"])
def test_hidden_values_are_not_read_unless_math_is_strict(math, default_driver):
    feeds = inputs(64)
    feeds["v"][:, :, -1] = np.nan
    (y,) = clmlc.InferenceSession(attention(64), math=math).run(None, feeds)
    assert np.isnan(y[:, :, -1]).all()
    assert np.isnan(y[:, :, :-1]).any() == (math == "strict")


@pytest.mark.parametrize("target", ["cpu", "adreno-740"])
@pytest.mark.parametrize("causal", [0, 1])
def test_memory_is_linear_in_the_length(causal, target):
    (variant,) = clmlc.compile(attention(32768, causal), target).variants
    assert variant.plan.arena_bytes < 128 << 20


@pytest.mark.parametrize("target", ["auto", "adreno-740"])
def test_scores_that_exist_only_in_chunks(target, default_driver, monkeypatch):
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    for module in (bulges, outsized):
        monkeypatch.setattr(module, "MAX_STORED_BYTES", 1 << 20)
    model = attention("n")
    with clmlc.InferenceSession(model, target=target) as session:
        for length in (50, 701):
            feeds = inputs(length)
            assert_close(session.run(None, feeds), reference_outputs(model, feeds))
        assert session.plan_for(feeds).arena_bytes < 701 * 701 * 4
