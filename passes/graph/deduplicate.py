"""Common subexpressions and dead code.

xDSL's own CSE would tell equal ops apart by their provenance, and drop that of the merged ones.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from clmlc.dialects.graph import ConstantOp, GraphOp
from clmlc.dialects.provenance import ORIGIN, inherit


@dataclass(frozen=True)
class Deduplicate(ModulePass):
    """Erases unused graph ops, and merges those that compute the same thing."""

    name = "graph-deduplicate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in list(op.walk_blocks()):
            erase_unused(block)
            _merge_equal(block)


def erase_unused(block: Block) -> None:
    for op in reversed(block.ops):
        if op.results and is_trivially_dead(op):
            block.erase_op(op)


def _merge_equal(block: Block) -> None:
    known: dict[Hashable, Operation] = {}
    duplicates: dict[Operation, list[Operation]] = defaultdict(list)
    for op in block.ops:
        if isinstance(op, GraphOp | ConstantOp):
            first = known.setdefault(_key(op), op)
            if first is not op:
                duplicates[first].append(op)
                op.result.replace_all_uses_with(first.results[0])
                block.erase_op(op)
    for first, others in duplicates.items():
        inherit(first, *others)


def _key(op: Operation) -> Hashable:
    annotations = (item for item in op.attributes.items() if item[0] != ORIGIN)
    settings = frozenset((*op.properties.items(), *annotations))
    return op.name, tuple(op.operands), op.results[0].type, settings
