"""Partitioning never makes a cycle or changes a result, and its regions are maximal."""

import random

import numpy as np
import pytest
from networks import evaluated, lowered
from support import assert_close
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr

from clmlc import InferenceSession, pipelines
from clmlc._ir.verification import verify
from clmlc.dialects import graph, primitives
from clmlc.dialects.device import backend_of
from clmlc.dialects.graph.evaluate import evaluate
from clmlc.dialects.tensors import tensor_type
from clmlc.passes.device.merge_regions import MergeRegions
from clmlc.passes.device.outline_regions import OutlineRegions
from clmlc.tools.difference import difference
from clmlc.tools.random_graphs.generate import random_case

VECTOR = tensor_type((3,), np.int64)
X = np.array([1, -2, 3])


def annotated_module(steps):
    """Each step is a backend and the positions of two earlier values, whose difference it takes."""
    main = func.FuncOp("main", ([VECTOR], []))
    constant = graph.ConstantOp(X * 7)
    main.body.block.add_op(constant)
    values = [constant.result, main.args[0]]
    for backend, first, second in steps:
        op = graph.create_op(primitives.Elementwise("sub"), values[first], values[second])
        op.attributes["device.backend"] = StringAttr(backend)
        main.body.block.add_op(op)
        values.append(op.result)
    main.body.block.add_op(func.ReturnOp(*(value for value in values if not value.uses)))
    main.update_function_type()
    return ModuleOp([main])


def partitioned_calls(module):
    expected = evaluate(module, [X])
    pipelines.run(module, [MergeRegions(), OutlineRegions()])
    verify(module)  # A cycle would put a use before its definition.
    assert_close(evaluate(module, [X]), expected)
    main, *regions = module.ops
    backends = {region.sym_name.data: backend_of(region) for region in regions}
    calls = (op for op in main.body.ops if isinstance(op, func.CallOp))
    return main, {call: backends[call.callee.string_value()] for call in calls}


@pytest.mark.parametrize("seed", range(4))
def test_regions_of_random_graphs_are_acyclic_and_maximal(seed):
    rng = random.Random(seed)
    kept_apart = 0
    for _ in range(40):
        backends = rng.choices(["a", "b", "opencl"], [rng.random() for _ in range(3)], k=30)
        reach = rng.choice([3, 8, 30])
        steps = [
            (backend, *(rng.randrange(max(0, count - reach), count) for _ in range(2)))
            for count, backend in enumerate(backends, 2)
        ]
        main, calls = partitioned_calls(annotated_module(steps))
        ancestors = {}
        for op in main.body.ops:
            parents = {operand.owner for operand in op.operands} & ancestors.keys()
            indirect = set().union(*(ancestors[parent] for parent in parents))
            ancestors[op] = parents | indirect
            for parent in parents:
                if op in calls and calls.get(parent) == calls[op]:
                    assert parent in indirect, "these two regions could have been one"
                    kept_apart += 1
    assert kept_apart


def test_a_long_chain_with_side_branches_is_one_region():
    steps = []
    for position in range(1, 6000, 3):
        steps += [("opencl", position, 0), ("opencl", 1, 0), ("a", position, position + 2)]
    _, calls = partitioned_calls(annotated_module(steps))
    assert list(calls.values()) == ["a"]


def test_offloading_does_not_change_random_models():
    regions = 0
    for seed in range(60):
        case = random_case(seed)
        module = lowered(case.model, clml_version=1 + seed % 5, min_region_flops=0)
        if any(op.name == "device.call" for op in module.walk()):
            continue
        regions += len(list(module.ops)) - 1
        for actual, expected in zip(evaluated(module, case.feeds), case.expected, strict=False):
            assert difference(actual, expected).ok, f"seed {seed}"
    assert regions > 30


@pytest.mark.parametrize("seed", range(100, 104))
def test_partitioned_random_models_run(seed, default_driver):
    case = random_case(seed)
    keywords = {"target": "adreno-740", "min_region_flops": 0, "device": default_driver}
    with InferenceSession(case.model, **keywords) as session:
        for actual, expected in zip(session.run(None, case.feeds), case.expected, strict=True):
            assert difference(actual, expected).ok
