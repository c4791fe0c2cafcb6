"""Finds tensors far larger than what they are made from, as attention's scores and masks are.

Their memory would grow with the square of a length. Once that matters, they are never stored whole.
"""

from functools import lru_cache

from clmlc.dialects.sizes import Symbol, evaluate, symbols_of, typical
from clmlc.passes.compute.dataflow import Dataflow, FlowTensor
from clmlc.passes.compute.form import Form
from clmlc.passes.compute.patterns import loop_loads

MAX_STORED_BYTES = 128 << 20
_GROWTH = 32
_LARGEST_BATCH = 16
_LONG = 1 << 14
"""A variable length is taken to be this, where its range allows."""


def bulges(flow: Dataflow) -> list[FlowTensor]:
    """In order. Products with weights widen by design, and are not counted."""
    origins: dict[FlowTensor, int] = {}
    for node in flow.nodes:
        result = node.results[0]
        if not node.is_free or result.pinned:
            continue
        summed = [node.tensors[position] for position in _summed(node.form)]
        if any(tensor.constant is not None for tensor in summed):
            continue
        inherited = [origins[tensor] for tensor in node.inputs if tensor in origins]
        sources = summed or (() if inherited else node.inputs)
        origin = max([1, *inherited, *(_long(x.size) for x in sources if x not in origins)])
        has_grown = _long(result.size) > origin * (2 if inherited else _GROWTH)
        if has_grown and (inherited or is_quadratic(result) or is_outsized(result)):
            origins[result] = origin
    return list(origins)


@lru_cache(1024)
def _summed(form: Form) -> list[int]:
    return [form.names.index(load.tensor) for load, _ in loop_loads(form.body.stages[0])]


def stored_bytes(tensor: FlowTensor) -> int:
    return tensor.size * tensor.dtype.itemsize


def is_outsized(tensor: FlowTensor) -> bool:
    return typical(stored_bytes(tensor)) > MAX_STORED_BYTES


def is_quadratic(tensor: FlowTensor) -> bool:
    return bool(symbols_of(tensor.shape)) and _long(tensor.size) >= _LONG * _LONG // 2


@lru_cache(1024)
def _long(size: int) -> int:
    def value(symbol: Symbol) -> int:
        is_batch = symbol.typical < _LARGEST_BATCH
        return symbol.typical if is_batch else min(max(symbol.typical, _LONG), symbol.high)

    return evaluate(size, {symbol: value(symbol) for symbol in symbols_of([size])})
