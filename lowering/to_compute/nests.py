"""The vocabulary in which a graph op says what it computes."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.body import Body, Stage, Store
from clmlc.dialects.compute.formula import Expr
from clmlc.dialects.compute.index import Axis, Index, within
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.dtypes import DType, arithmetic_dtype
from clmlc.dialects.sizes import (
    least,
    most,
    typical,
)
from clmlc.passes.compute.dataflow import FlowTensor, Node
from clmlc.passes.compute.metadata import Metadata
from clmlc.target import Target

Point = tuple[Index, ...]

LONG_REDUCTION = 1 << 15
"""Longer reductions are done in parts, which spreads them over the device and rounds less."""
_PART = 1 << 12


def axes_for(shape: Sequence[int], prefix: str = "d") -> tuple[Axis, ...]:
    return tuple(Axis(f"{prefix}{position}", extent) for position, extent in enumerate(shape))


def point(axes: Sequence[Axis]) -> Point:
    return tuple(map(Index.of, axes))


def read(tensor: FlowTensor, subscripts: Sequence[Index | Expr]) -> Expr:
    """An element. A scalar constant is written into the formula."""
    if tensor.size == 0:
        return formula.const(0, tensor.dtype)
    if tensor.constant is not None and tensor.size == 1:
        return formula.const(tensor.constant.array.reshape(()), tensor.dtype)
    return tensor.load(subscripts)


def broadcast_index(shape: Sequence[int], index: Sequence[Index]) -> Point:
    """Where NumPy's broadcasting of `shape` finds the element for `index`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(Index.of(0) if size == 1 else i for size, i in zip(shape, trailing, strict=True))


def read_broadcast(tensor: FlowTensor, index: Sequence[Index]) -> Expr:
    return read(tensor, broadcast_index(tensor.shape, index))


class Nests:
    """Collects the kernels of one op, each of one stage."""

    def __init__(self, target: Target, may_invert: bool) -> None:
        self.may_invert = may_invert
        """Whether many divisions by one number may be products with its reciprocal."""
        self.target = target
        self.nodes: list[Node] = []

    def stage(self, axes: Sequence[Axis], store: Store, vector: Axis | None = None) -> None:
        """`vector` is the axis that is best kept in lanes, if the op has such an axis."""
        schedule = Schedule(vector.name) if vector and most(vector.extent) > 1 else Schedule()
        stage = Stage(tuple(axis for axis in axes if axis.extent != 1), (store,), schedule)
        assert isinstance(store.tensor, FlowTensor)
        self.nodes.append(Node(Body((stage,)), [store.tensor], Metadata()))

    def define(
        self, result: FlowTensor, value: Callable[[Point], Expr], vector: int | None = None
    ) -> FlowTensor:
        """Gives each element of `result` a value."""
        axes = axes_for(result.shape)
        store = Store(result, point(axes), value(point(axes)))
        self.stage(axes, store, None if vector is None else axes[vector])
        return result

    def temporary(
        self, shape: Sequence[int], dtype: DType, value: Callable[[Point], Expr]
    ) -> FlowTensor:
        return self.define(FlowTensor.fresh(shape, dtype), value)

    def padded(
        self, x: FlowTensor, low: Sequence[int], needed: Sequence[int], fill: Expr
    ) -> FlowTensor:
        """`x` with `low` elements before each spatial axis, and at least `needed` in all."""
        shape = (*x.shape[:2], *needed)
        if x.size == 0 and prod(shape) == 0:
            return x
        spare = (have - want for want, have in zip(shape, x.shape, strict=True))
        if all(before == 0 for before in low) and all(least(each) >= 0 for each in spare):
            return x

        def element(at: Point) -> Expr:
            source = (*at[:2], *(i - before for i, before in zip(at[2:], low, strict=True)))
            return formula.where(within(source, x.shape), read(x, source), fill)

        return self.temporary(shape, x.dtype, element)

    def reduction(
        self,
        kind: str,
        shape: Sequence[int],
        dimensions: Sequence[int],
        term: Callable[[Point], Expr],
    ) -> Callable[[Point], Expr]:
        """Combines `term` over some dimensions of `shape`, as a function of the others."""
        if prod(typical(shape[d]) for d in dimensions) > LONG_REDUCTION:
            parts = self._partial_results(kind, shape, dimensions, term)
            return self.reduction(kind, parts.shape, dimensions, parts.load)
        over = {d: Axis(f"r{d}", shape[d]) for d in sorted(dimensions)}

        def total(at: Point) -> Expr:
            index = tuple(Index.of(over.get(d, i)) for d, i in enumerate(at))
            return formula.reduce(kind, over.values(), term(index))

        return total

    def _partial_results(
        self,
        kind: str,
        shape: Sequence[int],
        dimensions: Sequence[int],
        term: Callable[[Point], Expr],
    ) -> FlowTensor:
        over: dict[int, Axis] = {}
        room = _PART
        for d in sorted(dimensions, reverse=True):
            over[d] = Axis(f"r{d}", min(typical(shape[d]), room))
            room //= over[d].extent

        def part(at: Point) -> Expr:
            index = tuple(
                i * over[d].extent + over[d] if d in over else i for d, i in enumerate(at)
            )
            value = term(index)
            value = formula.where(within(index, shape), value, formula.identity(kind, value.dtype))
            return formula.reduce(kind, reversed(over.values()), value)

        counts = [
            ceil_div(size, over[d].extent) if d in over else size for d, size in enumerate(shape)
        ]
        dtype = arithmetic_dtype(np.dtype(term(point(axes_for(shape))).dtype))
        return self.temporary(counts, dtype, part)
