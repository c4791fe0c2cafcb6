"""Runs expressions built with the kernel builder, many to a program, on a real driver."""

from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from clmlc import pipelines
from clmlc.dialects import opencl
from clmlc.dialects.device import set_target
from clmlc.dialects.tensors import tensor_type
from clmlc.lowering.emit.plan import emit_plan
from clmlc.lowering.kernels.builder import KernelBuilder
from clmlc.passes.opencl.expand_math import ExpandMath
from clmlc.passes.opencl.plan_memory import PlanMemory
from clmlc.runtime.execution.engine import Engine
from clmlc.target import named_target


@dataclass
class Table:
    """One kernel. Each expression maps the builder and the loaded inputs to one output."""

    inputs: list[np.ndarray]
    lanes: int
    expressions: list = field(default_factory=list)

    def add(self, dtype, expression):
        self.expressions.append((np.dtype(dtype), expression))


def plan_of(tables, target):
    """Each table's outputs of one dtype are the rows of one tensor."""
    arrays = [array for table in tables for array in table.inputs]
    main = Block(arg_types=[tensor_type(array.shape, array.dtype) for array in arrays])
    arguments, kernels, results = iter(main.args), [], []
    for number, table in enumerate(tables):
        size = len(table.inputs[0])
        reads = [next(arguments) for _ in table.inputs]
        rows = _rows(table)
        allocations = [opencl.AllocateOp(tensor_type((len(rows[d]), size), d)) for d in rows]
        writes = [allocation.result for allocation in allocations]
        types = ([value.type for value in values] for values in (reads, writes))
        k = KernelBuilder(f"table_{number}", *types, (1,))
        base = k.index("mul", k.global_id(0), table.lanes)
        values = [k.load(buffer, base, 0, table.lanes) for buffer in k.arguments[: len(reads)]]
        for output, positions in zip(k.arguments[len(reads) :], rows.values(), strict=True):
            for row, position in enumerate(positions):
                k.store(output, base, row * size, table.expressions[position][1](k, *values))
        kernels.append(k.finish())
        launch = opencl.LaunchOp(f"table_{number}", [size // table.lanes], reads, writes)
        main.add_ops([*allocations, launch])
        results += writes
    main.add_op(func.ReturnOp(*results))
    signature = (main.arg_types, [result.type for result in results])
    module = ModuleOp([*kernels, func.FuncOp("main", signature, Region(main))])
    set_target(module, named_target(target))
    pipelines.run(module, [ExpandMath(), PlanMemory()])
    module.verify()
    return emit_plan(module)


def _rows(table):
    rows = {}
    for position, (dtype, _) in enumerate(table.expressions):
        rows.setdefault(dtype, []).append(position)
    return rows


def run_plan(plan, inputs, driver):
    return Engine(driver).load(plan).run(inputs)


def run_tables(tables, driver, target="cpu"):
    """For each table, the value of each of its expressions."""
    inputs = [array for table in tables for array in table.inputs]
    outputs = iter(run_plan(plan_of(tables, target), inputs, driver))
    results = []
    for table in tables:
        values = {}
        for positions in _rows(table).values():
            values.update(zip(positions, next(outputs), strict=True))
        results.append([values[position] for position in sorted(values)])
    return results
