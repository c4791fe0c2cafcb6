"""A kernel's body: stages that each store expressions over a box of parallel axes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from clmlc.dialects.compute.formula import Expr, Load, Reduce, rewrite, same_index, walk
from clmlc.dialects.compute.index import Axis, Index, open_conditions
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.sizes import (
    Symbol,
    symbols_of,
)


@dataclass(frozen=True)
class Store:
    """Writes one element, if it is in bounds and every condition is at least 0."""

    tensor: Hashable
    index: tuple[Index, ...]
    value: Expr
    conditions: tuple[Index, ...] = ()


@dataclass(frozen=True)
class Stage:
    """Does its stores at every point of `axes`, in any order."""

    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]
    schedule: Schedule = field(default_factory=Schedule)

    @cached_property
    def nodes(self) -> tuple[Expr, ...]:
        return tuple(walk(store.value for store in self.stores))

    @cached_property
    def loads(self) -> tuple[Load, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Load))

    @cached_property
    def reductions(self) -> tuple[Reduce, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Reduce))

    @cached_property
    def outer_nodes(self) -> tuple[Expr, ...]:
        """The nodes that are evaluated once per point, rather than in a reduction's loop."""
        values = (store.value for store in self.stores)
        return tuple(walk(values, lambda node: not isinstance(node, Reduce)))

    @property
    def size(self) -> int:
        return prod(axis.extent for axis in self.axes)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        axes = (*self.axes, *(axis for node in self.reductions for axis in node.over))
        indices = {index for node in self.nodes for index in node.indices}
        indices.update(part for each in self.stores for part in (*each.index, *each.conditions))
        numbers = (*(axis.extent for axis in axes), self.schedule.groups)
        return symbols_of(numbers).union(*(index.symbols for index in indices))

    def rewritten(
        self,
        visit: Callable[[Expr], Expr] = lambda node: node,
        values: Mapping[Axis, Index] | None = None,
        axes: Iterable[Axis] | None = None,
    ) -> Stage:
        """This stage over new `axes`, with `values` for the old ones and `visit` applied."""
        values = values or {}
        results = rewrite((store.value for store in self.stores), visit, values)
        stores: list[Store] = []
        for store, value in zip(self.stores, results, strict=True):
            conditions = open_conditions(part.substitute(values) for part in store.conditions)
            if conditions is not None:
                index = tuple(part.substitute(values) for part in store.index)
                stores.append(Store(store.tensor, index, value, conditions))
        kept = self.axes if axes is None else tuple(axis for axis in axes if axis.extent != 1)
        return Stage(kept, tuple(stores), self.schedule)

    def renamed(self, names: Mapping[Hashable, Hashable]) -> Stage:
        """This stage on other tensors."""
        done: dict[Expr, Expr] = {}
        for node in self.nodes:
            operands = tuple([done[operand] for operand in node.operands])
            new = node if operands == node.operands else node.rebuilt(operands, same_index)
            if type(new) is Load and new.tensor in names:
                new = Load(names[new.tensor], new.subscripts, new.type)
            done[node] = new
        stores = (
            Store(names.get(x.tensor, x.tensor), x.index, done[x.value], x.conditions)
            for x in self.stores
        )
        return Stage(self.axes, tuple(stores), self.schedule)


@dataclass(frozen=True)
class Body:
    """Runs its stages in order at each point of `grid`.

    With one stage and no grid, the stage's schedule spreads it over work-groups. Otherwise one
    work-group does a whole grid point, and stages pass values through scratch tensors that no
    other grid point sees.
    """

    stages: tuple[Stage, ...]
    grid: tuple[Axis, ...] = ()

    def renamed(self, names: Mapping[Hashable, Hashable]) -> Body:
        return Body(tuple(stage.renamed(names) for stage in self.stages), self.grid)

    @cached_property
    def inputs(self) -> tuple[Hashable, ...]:
        """What it reads and does not write, in order of use."""
        written = {store.tensor for stage in self.stages for store in stage.stores}
        read = (load.tensor for stage in self.stages for load in stage.loads)
        return tuple(tensor for tensor in dict.fromkeys(read) if tensor not in written)

    @property
    def tensors(self) -> set[Hashable]:
        """All that it reads or writes."""
        return {each.tensor for stage in self.stages for each in (*stage.loads, *stage.stores)}

    @property
    def is_grouped(self) -> bool:
        return bool(self.grid) or len(self.stages) != 1
