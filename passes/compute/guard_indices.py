"""Kernels count in 32 bits. A runtime checks stored tensors, and this pass those fused away."""

from collections.abc import Iterator
from dataclasses import dataclass

from clmlc.dialects.compute.body import Body
from clmlc.dialects.compute.index import Derived, Index
from clmlc.dialects.primitives.base import MAX_TENSOR_ELEMENTS
from clmlc.dialects.sizes import least, most, typical
from clmlc.errors import Error
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass


@dataclass(frozen=True)
class GuardIndices(DataflowPass):
    """Adds a guard for each count that a variable size could take beyond 32 bits."""

    name = "compute-guard-indices"

    def transform(self, flow: Dataflow) -> None:
        stored = {each.size for node in flow.nodes for each in node.tensors}
        distinct = {node.form: node for node in flow.nodes}
        counts = {count: node for form, node in distinct.items() for count in _counts(form.body)}
        for count, node in counts.items():
            if most(count) <= MAX_TENSOR_ELEMENTS or any(least(x - count) >= 0 for x in stored):
                continue
            if typical(count) > MAX_TENSOR_ELEMENTS:
                raise Error(
                    f"{node.description}: a loop or an index reaches {typical(count):,}, but "
                    "kernels count in 32 bits; use a smaller batch or input"
                )
            flow.assume(MAX_TENSOR_ELEMENTS - count, node)


def _counts(body: Body) -> Iterator[int]:
    """The lengths of loops, and the dividends. Other indices are no greater than one axis."""
    for stage in body.stages:
        reduced = (axis for node in stage.reductions for axis in node.over)
        yield from (axis.extent for axis in (*stage.axes, *reduced))
        indices = dict.fromkeys(index for node in stage.nodes for index in node.indices)
        for store in stage.stores:
            indices |= dict.fromkeys((*store.index, *store.conditions))
        for index in indices:
            yield from _dividends(index)


def _dividends(index: Index) -> Iterator[int]:
    for atom in index.terms:
        if isinstance(atom, Derived):
            if atom.kind != "clamp":
                yield atom.operand.high
            yield from _dividends(atom.operand)
