"""Quotients and square roots on a simulated device whose own are as wrong as OpenCL allows."""

from functools import partial

import numpy as np
import pytest
from kernel_harness import Table, run_tables
from onnx_text import parse
from support import assert_close, reference_outputs

import clmlc
from clmlc.lowering.emit import c_functions


@pytest.fixture
def skew(monkeypatch):
    """Moves the device's finite float quotients and roots by so many units in the last place."""
    expression = c_functions.expression

    def skewed(ulps, function, type_, *rest):
        text = expression(function, type_, *rest)
        if function not in ("div", "sqrt") or type_.dtype != np.float32:
            return text
        return f"isnormal({text}) ? as_{type_}(as_{type_.signed}({text}) + {ulps}) : ({text})"

    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
    return lambda ulps: monkeypatch.setattr(c_functions, "expression", partial(skewed, ulps))


def hard_operands():
    """Any bits at all, then special values, whole quotients and squares, and near-ties."""
    random = np.random.default_rng(0)
    a, b = random.integers(0, 2**32, (2, 1 << 18), np.uint32).view(np.float32)
    special = np.array([0, -0.0, 1, -1, np.inf, np.nan, 1 - 2**-24, 4 - 2**-22], np.float32)
    whole = np.arange(1, 4097, dtype=np.float32)
    divisors = random.uniform(1, 2, 1 << 16).astype(np.float32)
    halfway = (random.integers(2**23, 2**24, 1 << 16) + 0.5) / 2**23
    parts = [
        (a, b),
        (special.repeat(8), np.tile(special, 8)),
        (whole * whole[::-1], whole),
        (whole * whole, whole),
        (halfway * divisors, divisors),
        (halfway * halfway, divisors),
    ]
    return [np.concatenate(each, dtype=np.float32) for each in zip(*parts, strict=True)]


@pytest.mark.parametrize(("ulps", "lanes"), [(-3, 4), (3, 1)])
def test_every_normal_result_is_correctly_rounded(ulps, lanes, skew, driver):
    skew(ulps)
    a, b = hard_operands()
    table = Table([a, b], lanes)
    for name in ("exact_div", "div"):
        table.add(np.float32, lambda k, a, b, name=name: k.apply(name, a, b))
    table.add(np.float32, lambda k, a, b: k.apply("exact_sqrt", a))
    ((quotient, plain, root),) = run_tables([table], driver, "adreno-740")
    with np.errstate(all="ignore"):
        true_quotient, true_root = a / b, np.sqrt(a)
        subnormal = [(x != 0) & (np.abs(x) < 2.0**-126) for x in (a, b, true_quotient)]
    kept = ~np.any(subnormal, axis=0)
    assert (plain != true_quotient).mean() > 0.5
    np.testing.assert_array_equal(quotient[kept], true_quotient[kept])
    np.testing.assert_array_equal(root[kept], true_root[kept])


@pytest.mark.parametrize("ulps", [-2, 2])
def test_rounded_quotients_are_right(ulps, skew, default_driver):
    skew(ulps)
    model = parse(
        """g (float[1, 4, 8, 8] x, float[1, 4, 8, 8] d) => (
            float[] floor, float[] ceil, int32[] cast, uint8[] codes, float[] root, float[] mean) {
          q = Div(x, d) floor = Floor(q) ceil = Ceil(q) cast = Cast<to=6>(q)
          codes = QuantizeLinear(x, step)
          squares = Mul(x, x) r = Sqrt(squares) root = Floor(r)
          m = AveragePool<kernel_shape=[3, 1]>(x) mean = Floor(m)
        }""",
        step=np.float32(14),
    )
    x = np.arange(256, dtype=np.float32).reshape(1, 4, 8, 8) * 7
    feeds = {"x": x, "d": np.full_like(x, 7)}
    with clmlc.InferenceSession(model, target="adreno-740", min_region_flops=0) as session:
        assert_close(session.run(None, feeds), reference_outputs(model, feeds))
