"""Every scalar function and cast, on every dtype, as a scalar and as a vector."""

import itertools

import numpy as np
import pytest
from kernel_harness import Table, run_tables

from clmlc.dialects.dtypes import BFLOAT16, arithmetic_dtype, kind_of
from clmlc.dialects.functions import FUNCTIONS

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
HALVES = [np.dtype("float16"), BFLOAT16]
DTYPES = [np.dtype(bool), *INTEGERS, *HALVES, np.dtype("float32"), np.dtype("float64")]


def edge_values(dtype):
    """Sixteen values, so that their pairs fill whole vectors."""
    if kind_of(dtype) == "b":
        return np.arange(16) % 3 == 0
    if kind_of(dtype) == "f":
        values = [0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3.5, 0.3, 7.7, -200.2, 3e9, 1e19]
        with np.errstate(over="ignore"):
            return np.array([*values, np.inf, -np.inf, np.nan]).astype(dtype)
    limits, bits = np.iinfo(dtype), 8 * dtype.itemsize
    small = np.array([0, 1, -1, 2, 3, -7, 100, -100, bits - 1, bits, bits + 1, 77]).astype(dtype)
    large = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    return np.concatenate([small, large])


def operands_of(dtype):
    values = edge_values(dtype)
    return [np.repeat(values, 16), np.tile(values, 16), np.resize(values[:13], 256)]


def expected_cast(x, dtype):
    if kind_of(x.dtype) == "f" and dtype.kind in "iu":
        wide = np.dtype("int32" if dtype.itemsize < 4 or dtype == np.int32 else "int64")
        least, end = np.iinfo(wide).min, 2**64 if dtype == np.uint64 else np.iinfo(wide).max + 1
        whole = [int(value) if least < value < end else least for value in x.astype(float).tolist()]
        return np.array([value % 2**64 for value in whole], np.uint64).astype(dtype)
    return (x.astype(np.float32) if dtype in HALVES else x).astype(dtype)


def cases_of(dtype, a, b, c):
    """Each is a name, an expression for the kernel builder, and the expected value."""
    wide = [array.astype(arithmetic_dtype(dtype)) for array in (a, b, c)]
    for name, function in FUNCTIONS.items():
        is_costly_repeat = dtype in HALVES and function.cost > 2  # The float32 code runs.
        if not function.takes(dtype) or name == "select" or is_costly_repeat:
            continue
        if (arity := function.arity) > len(wide):
            continue  # test_dot_products.py has the operands for it.
        expected = function.evaluate(*wide[:arity]).astype(bool if function.returns_bool else dtype)
        yield name, lambda k, *x, name=name, arity=arity: k.apply(name, *x[:arity]), expected

    def select(k, a, b, c):
        return k.apply("select", k.apply("ne", a, b), c, a)

    yield "select", select, np.where(a != b, c, a)
    for name, position in itertools.product(
        ("div", "rem", "shl", "shr", "max", "min"), (0, 2, 4, 15)
    ):
        if kind_of(dtype) in FUNCTIONS[name].kinds and (name, kind_of(dtype)) != ("rem", "f"):
            known = wide[1][position]

            def with_constant(k, a, b, c, name=name, known=known):
                return k.apply(name, a, k.constant(known, dtype))

            expected = FUNCTIONS[name].evaluate(wide[0], np.full_like(wide[0], known))
            yield f"{name} by {known}", with_constant, expected.astype(dtype)
    for other in DTYPES:
        yield f"cast to {other}", lambda k, a, *_, to=other: k.cast(a, to), expected_cast(a, other)
    if kind_of(dtype) != "b":
        bits = np.dtype(f"int{8 * dtype.itemsize}")

        def flip_sign(k, a, b, c):
            sign = k.constant(np.iinfo(bits).min, bits)
            return k.bitcast(k.apply("xor", k.bitcast(a, dtype, bits), sign), bits, dtype)

        yield "bitcast", flip_sign, (a.view(bits) ^ np.iinfo(bits).min).view(dtype)


def agree(actual, expected):
    if kind_of(expected.dtype) != "f":
        return actual == expected
    tolerance = {2: 0, 4: 2e-6, 8: 1e-14}[expected.itemsize]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return np.isclose(actual, expected, rtol=tolerance, atol=1e-36, equal_nan=True)


def table_of(dtype, lanes):
    table = Table(operands_of(dtype), lanes)
    with np.errstate(all="ignore"):
        cases = list(cases_of(dtype, *table.inputs))
    for _, expression, expected in cases:
        table.add(expected.dtype, expression)
    return table, cases


def check(dtypes_and_lanes, driver, target):
    tables, wanted = zip(*(table_of(*each) for each in dtypes_and_lanes), strict=True)
    failures = []
    for table, cases, results in zip(
        tables, wanted, run_tables(tables, driver, target), strict=True
    ):
        for (name, _, expected), actual in zip(cases, results, strict=True):
            for at in np.flatnonzero(~agree(actual, expected))[:1]:
                operands = ", ".join(str(array[at]) for array in table.inputs)
                failures.append(
                    f"{table.inputs[0].dtype} x {table.lanes}: {name}({operands}) "
                    f"is {actual[at]}, not {expected[at]}"
                )
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("lanes", [1, 8])
def test_every_function_and_cast_on_every_dtype(driver, lanes):
    check([(dtype, lanes) for dtype in DTYPES], driver, "cpu")


def test_code_for_gpus_has_the_same_meaning(default_driver):
    dtypes = [np.dtype(bool), np.dtype("int8"), *HALVES, np.dtype("float32")]
    check([(dtype, 4) for dtype in dtypes], default_driver, "adreno-740")


def test_a_large_lane_does_not_disturb_its_neighbours(driver):
    x = np.resize(np.float32([1e-13, -3e-22, 4e-6, 1e20, 0.5]), 32)
    x[:8] = 0.25
    table = Table([x], 8)
    for name in ("sin", "cos", "tan"):
        table.add(np.float32, lambda k, x, name=name: k.apply(name, x))
    expected = [function(x.astype(np.float64)) for function in (np.sin, np.cos, np.tan)]
    np.testing.assert_allclose(run_tables([table], driver)[0], expected, rtol=2e-6)
