"""The kernels of scan, scatter and top-k, against the meanings of their primitives."""

from dataclasses import replace

import numpy as np
import pytest
from kernel_harness import run_plan
from support import assert_close, oclgrind_report
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from clmlc import pipelines
from clmlc.dialects import graph
from clmlc.dialects.device import set_target
from clmlc.dialects.dtypes import BFLOAT16
from clmlc.dialects.primitives import Scan, Scatter, TopK
from clmlc.dialects.tensors import tensor_type
from clmlc.lowering.emit.plan import emit_plan
from clmlc.lowering.to_opencl.pipeline import opencl_passes
from clmlc.target import named_target


def numbers(random, shape, dtype):
    """With many ties, and for integers the whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        pool = random.integers(limits.min, limits.max, 40, dtype, endpoint=True)
        return random.choice(np.append(pool, np.array([limits.min, limits.max], dtype)), shape)
    return (random.integers(-20, 20, shape) / 8).astype(dtype)


def small_cases():
    random = np.random.default_rng(0)
    specials = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], np.float32)
    indices = random.integers(-2, 9, 30)
    return [
        (Scan("add", 1), [numbers(random, (3, 5, 8), "float32")]),
        (Scan("mul", 0), [numbers(random, (7, 3), "int8")]),
        (Scan("add", 1), [numbers(random, (2, 1100, 3), "float16")]),
        (Scan("add", 0), [np.zeros((0, 3), np.float32)]),
        (Scatter("replace"), [random.random((7, 3)) < 0.5, indices, random.random((30, 3)) < 0.5]),
        (Scatter("max"), [specials[:7, None], indices, random.choice(specials[2:], (30, 1))]),
        (
            Scatter("add"),
            [numbers(random, (7, 70), BFLOAT16), indices, np.ones((30, 70), BFLOAT16)],
        ),
        (Scatter("mul"), [np.ones((2, 2), "int32"), indices[:0], np.ones((0, 2), "int32")]),
        (TopK(150, True), [random.choice(specials, (2, 203))]),
        (TopK(9, False), [random.choice(specials, (2, 3, 9)).astype(np.float64)]),
        (TopK(1, False), [numbers(random, (5, 131), "uint8")]),
        (TopK(70, True), [numbers(random, (1031,), "uint64")]),
        (TopK(0, True), [numbers(random, (3, 4), "int32")]),
    ]


def large_cases():
    random = np.random.default_rng(1)
    indices = random.integers(0, 300_000, 50_000, np.int32)
    data, updates = (random.standard_normal((n, 1), np.float32) for n in (300_000, 50_000))
    return [
        (Scan("add", 0), [numbers(random, (300_001,), "int64")]),
        (Scatter("add"), [data, indices, updates]),
        (TopK(1000, True), [random.standard_normal((1, 100_003), np.float32)]),
    ]


def check(cases, driver, target):
    inputs = [array for _, arrays in cases for array in arrays]
    block = Block(arg_types=[tensor_type(array.shape, array.dtype) for array in inputs])
    arguments = iter(block.args)
    ops = [graph.create_op(op, *(next(arguments) for _ in arrays)) for op, arrays in cases]
    block.add_ops([*ops, func.ReturnOp(*ops)])
    signature = (block.arg_types, [op.result.type for op in ops])
    module = ModuleOp([func.FuncOp("main", signature, Region(block))])
    set_target(module, replace(named_target(target), compute_units=3))
    pipelines.run(module, opencl_passes())
    module.verify()
    outputs = run_plan(emit_plan(module), inputs, driver)
    assert_close(outputs, [primitive.evaluate(*arrays) for primitive, arrays in cases])


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_edge_cases_and_detection_sizes(default_driver, target):
    check(small_cases() + large_cases(), default_driver, target)


@pytest.mark.thorough
def test_oclgrind_finds_no_invalid_access_or_race():
    assert oclgrind_report(__file__) == ""


if __name__ == "__main__":
    for name in ("cpu", "gpu"):
        check(small_cases(), "Oclgrind", name)
