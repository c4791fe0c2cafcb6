"""Merges neighbouring ops of one backend into regions."""

from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from clmlc.dialects.device import DEFAULT_DEVICE, backend_of
from clmlc.dialects.graph import ConstantOp
from clmlc.passes.device.annotations import (
    REGION,
    composites,
    placeable_ops,
    set_number,
    unpartitioned_functions,
)
from clmlc.passes.device.contraction import Cluster, ContractibleGraph

Composite = list[Operation]


@dataclass(frozen=True)
class MergeRegions(ModulePass):
    """Number the largest connected regions that make no cycle, and make each contiguous."""

    name = "device-merge-regions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unpartitioned_functions(op):
            for each in placeable_ops(function):
                each.attributes.pop(REGION, None)  # IR may have been through this pass before.
            if any(backend_of(each) != DEFAULT_DEVICE for each in placeable_ops(function)):
                _arrange(function, _clusters(function))


def _backend(cluster: Cluster[Composite]) -> str:
    return backend_of(cluster.items[0][0])


def _clusters(function: FuncOp) -> list[Cluster[Composite]]:
    graph = ContractibleGraph[Composite]()
    cluster_of: dict[Operation | Block, Cluster[Composite]] = {}
    for composite in composites(function):
        owners = (operand.owner for op in composite for operand in op.operands)
        cluster = graph.add(composite, [cluster_of[op] for op in owners if op in cluster_of])
        cluster_of.update(dict.fromkeys(composite, cluster))
        if _backend(cluster) == DEFAULT_DEVICE:
            continue
        # Latest first: merging with a later neighbour can only clear the way to an earlier one.
        for other in sorted(cluster.predecessors, key=lambda each: each.position, reverse=True):
            if _backend(other) == _backend(cluster):
                graph.contract(other, cluster.current())
    return graph.in_order()


def _arrange(function: FuncOp, clusters: list[Cluster[Composite]]) -> None:
    """Puts the ops in the clusters' order, each constant ahead of the first that needs it."""
    block = function.body.block
    index = {op: position for position, op in enumerate(block.ops)}
    order: dict[Operation, None] = {}
    numbers = count()
    for cluster in clusters:
        members = sorted(cluster.items, key=lambda composite: index[composite[-1]])
        ops = [op for composite in members for op in composite]
        owners = (operand.owner for op in ops for operand in op.operands)
        order.update(dict.fromkeys(op for op in owners if isinstance(op, ConstantOp)))
        order.update(dict.fromkeys(ops))
        if _backend(cluster) != DEFAULT_DEVICE:
            number = next(numbers)
            for op in ops:
                set_number(op, REGION, number)
    order.update(dict.fromkeys(index))
    for op in order:
        block.add_op(block.detach_op(op))
