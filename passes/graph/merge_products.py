"""Makes one product of several that multiply the same input by weights of their own."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from clmlc._common.contents import derived
from clmlc.dialects import graph, primitives
from clmlc.dialects.primitives.base import resized
from clmlc.dialects.provenance import ORIGIN, inherit
from clmlc.dialects.tensors import shape_of
from clmlc.passes.graph.deduplicate import erase_unused
from clmlc.passes.graph.rewriting import Rewrite, producer

_Product = graph.MatmulOp | graph.QuantizedMatmulOp
_WHOLE_VECTORS = 16
"""Each part of a merged result starts at a multiple of this, so that its readers load vectors."""


@dataclass(frozen=True)
class MergeProducts(ModulePass):
    """Merges the products that share an input, such as queries, keys and values, into one launch.

    One with a bias stays apart, since the bias would need a launch in place of an epilogue.
    """

    name = "graph-merge-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in list(op.walk_blocks()):
            siblings: dict[Hashable, list[_Product]] = defaultdict(list)
            for each in block.ops:
                if isinstance(each, _Product) and _can_merge(each):
                    notes = frozenset(_notes(each).items())
                    siblings[each.operands[0], each.primitive, notes].append(each)
            for products in siblings.values():
                if len(products) > 1:
                    _merge(block, products)
            erase_unused(block)


def _can_merge(op: _Product) -> bool:
    weights = map(_constant, op.operands[1:])
    if not all(weights) or producer(op.result, type(op)) is None or 0 in shape_of(op.operands[1]):
        return False
    is_matrix = isinstance(op, graph.QuantizedMatmulOp) or len(shape_of(op.operands[1])) == 2
    is_whole = shape_of(op.result)[-1] % _WHOLE_VECTORS == 0
    return is_matrix and is_whole and not any(_wants_it_alone(x.operation) for x in op.result.uses)


def _constant(value: SSAValue) -> graph.ConstantOp | None:
    """Zero points are often one number, broadcast."""
    broadcast = producer(value, graph.BroadcastOp)
    return producer(broadcast.operands[0] if broadcast else value, graph.ConstantOp)


def _wants_it_alone(user: Operation) -> bool:
    if isinstance(user, graph.ElementwiseOp) and user.function == "add":
        return any(graph.constant_array(each) is not None for each in user.inputs)
    return isinstance(user, func.ReturnOp)


def _merge(block: Block, products: Sequence[_Product]) -> None:
    first, rewrite = products[0], Rewrite()
    axis = 0 if isinstance(first, graph.QuantizedMatmulOp) else 1
    columns = zip(*(each.operands[1:] for each in products), strict=True)
    weights = [_joined(rewrite, values, axis) for values in columns]
    merged = rewrite.apply(first.primitive, first.operands[0], *weights)
    rewrite.ops[-1].attributes.update(_notes(first))
    inherit(rewrite.ops[-1], *products)
    block.insert_ops_before(rewrite.ops, first)
    start = 0
    for product in products:
        *rows, width = shape = shape_of(product.result)
        place = primitives.Slice(shape, (*[0] * len(rows), start), (1,) * len(shape))
        part = graph.create_op(place, merged)
        part.attributes.update(product.attributes)
        block.insert_op_before(part, product)
        product.result.replace_all_uses_with(part.result)
        start += width


def _joined(rewrite: Rewrite, values: Sequence[SSAValue], axis: int) -> SSAValue:
    sources = [cast(graph.ConstantOp, _constant(each)) for each in values]
    if all(prod(shape_of(x.result)) == 1 and x.digest == sources[0].digest for x in sources):
        shape = resized(shape_of(values[0]), axis, sum(shape_of(x)[axis] for x in values))
        return rewrite.apply(primitives.Broadcast(shape), sources[0].result)
    pairs = zip(sources, values, strict=True)
    arrays = [np.broadcast_to(each.value.data.view, shape_of(value)) for each, value in pairs]
    joined = rewrite.constant(
        derived(arrays, ("join", axis), partial(np.concatenate, arrays, axis))
    )
    for source in sources:
        rewrite.ops[-1].attributes.update(_notes(source))
    return joined


def _notes(op: Operation) -> dict[str, Attribute]:
    return {name: each for name, each in op.attributes.items() if name != ORIGIN}
