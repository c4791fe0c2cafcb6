"""Passes work on equal layers once, and layers that only look equal keep what sets them apart."""

import numpy as np
import pytest
from onnx_text import normal, parse
from support import assert_matches_reference

import clmlc
from clmlc.passes.compute import layouts, repeats
from clmlc.passes.compute.grouping.cpu_cost import CpuCosts

LAYER = """
  p{i} = MatMul(x{i}, w{i})
  t{i} = Transpose(p{i})
  s{i} = MatMul(p{i}, t{i})
  m{i} = Mul(s{i}, scale{i})
  a{i} = Softmax(m{i})
  v{i} = MatMul(a{i}, p{i})
  x{j} = Add(v{i}, {other}{i})
"""


def stack(scales, others=None, outputs=(), rows=12):
    count = len(scales)
    others = others or "x" * count
    nodes = "".join(LAYER.format(i=i, j=i + 1, other=others[i]) for i in range(count))
    weights = {f"w{i}": normal(32, 32, seed=i) / 8 for i in range(count)}
    weights |= {f"scale{i}": np.array(scale, np.float32) for i, scale in enumerate(scales)}
    results = ", ".join(f"float[?, ?] {name}" for name in (f"x{count}", *outputs))
    return parse(f"g (float[{rows}, 32] x0) => ({results}) {{ {nodes} }}", **weights)


def nearly_equal_layers(rows=12):
    """They differ in a scalar, in which tensors are the same one, and in what escapes."""
    return stack([0.5, 0.5, 0.25, 0.5, 0.5, 0.5, 0.5], "xxxpxxx", ["m4", "t5"], rows)


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")


@pytest.mark.parametrize(("owner", "name"), [(layouts, "_choose"), (CpuCosts, "costs")])
def test_more_layers_are_no_more_work(monkeypatch, owner, name):
    calls, work = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(0) or work(*arguments))
    counts = []
    for layers in (5, 10):
        calls.clear()
        clmlc.compile(stack([0.5] * layers), target="cpu")
        counts.append(len(calls))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("target", ["cpu", "adreno-740"])
@pytest.mark.parametrize("rows", [12, range(2, 41)])
def test_sharing_changes_nothing(monkeypatch, target, rows):
    def plan():
        module = clmlc.compile(nearly_equal_layers("n"), target=target, shapes={"x0": (rows, 32)})
        found = module.variants[0].plan
        return found.programs, found.steps, found.tensors

    shared = plan()
    monkeypatch.setattr(repeats.Repeats, "once", lambda self, work, near=(): work)
    assert plan() == shared


def test_nearly_equal_layers_are_right(default_driver):
    assert_matches_reference(nearly_equal_layers(), {"x0": normal(12, 32)})
