"""A draft whose every value is also known at several other sizes of the inputs.

The sizes that recipes see are the largest. Another run is dropped once a node cannot take it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from clmlc.tools.random_graphs.case import Array, Case, Invalid
from clmlc.tools.random_graphs.draft import Draft, Shape, Value, require

RUNS = 6
"""Besides the one at the largest sizes."""
_FEWEST_RUNS = 3
_UNDEFINED_IF_EMPTY = re.compile("Conv|Pool|Reduce(?!Sum)|Norm|Resize|Pad|Arg|TopK|Gemm|MatMul|ND")
"""ONNX Runtime crashes on some of these, and leaves the result of others unwritten."""


class Varying(int):
    """A size that is another in some run."""

    others: dict[int, int]

    @classmethod
    def of(cls, size: int, others: dict[int, int]) -> Self | int:
        if all(other == size for other in others.values()):
            return size
        made = cls(size)
        made.others = others
        return made


def size_in(run: int, size: int) -> int:
    return size.others.get(run, int(size)) if isinstance(size, Varying) else size


@dataclass(frozen=True, eq=False)
class VariableValue(Value):
    others: dict[int, Value]
    live: set[int]
    """The draft's own set of the runs that are left."""

    @property
    def shape(self) -> Shape:
        return tuple(
            Varying.of(size, {run: self.others[run].shape[axis] for run in self.live})
            for axis, size in enumerate(self.array.shape)
        )

    @property
    def numbers(self) -> Array:
        return np.concatenate([self.array, *(self.others[run].array for run in self.live)], None)


def _in(run: int, value: Value) -> Value:
    return value.others[run] if isinstance(value, VariableValue) else value


class VariableDraft(Draft):
    def __init__(self, seed: int, half: bool) -> None:
        super().__init__(seed, half)
        self._live = set(range(RUNS))
        self._other_feeds: dict[str, dict[int, Value]] = {}
        self._may_be_empty = self.chance(0.1)

    def varying(self, largest: int, step: int = 1) -> int:
        """A size whose runs have it at 1, odd, and anywhere up to `largest`, times `step`."""
        sizes = [self.random.randint(1, largest) for _ in range(RUNS)]
        sizes[0], sizes[1] = 1, min(sizes[1] | 1, largest)
        sizes[2] = self.one_of(1, 2, 3, largest) if largest > 2 else sizes[2]
        sizes[3] = self.random.randint((largest + 1) // 2, largest)
        if self._may_be_empty and self.chance(0.6):
            sizes[4] = 0
        return Varying.of(largest * step, {run: size * step for run, size in enumerate(sizes)})

    def shortest(self, size: int) -> int:
        sizes = [size, *filter(None, (size_in(run, size) for run in self._live))]
        return int(min(sizes) if self.chance(0.8) else self.one_of(*sizes))

    def require_shape(self, x: Value, holds: Callable[[Shape], object]) -> None:
        super().require_shape(x, holds)
        self._drop({run for run in self._live if not holds(_in(run, x).shape)})

    def fresh(self, shape: Sequence[int], make: Callable[[Shape], Array], constant: bool) -> Value:
        if not any(isinstance(size, Varying) for size in shape):
            return super().fresh(shape, make, constant)
        value = self.input(make(tuple(map(int, shape))))
        arrays = {run: make(tuple(size_in(run, x) for x in shape)) for run in sorted(self._live)}
        others = {run: replace(value, array=x, shadow=x) for run, x in arrays.items()}
        self._other_feeds[value.name] = others
        return VariableValue(value.name, value.array, value.shadow, True, others, self._live)

    def has_type(self, value: Value, shape: Sequence[int], dtype: DTypeLike) -> bool:
        return super().has_type(value, shape, dtype) and all(
            _in(run, value).shape == tuple(size_in(run, size) for size in shape)
            for run in self._live
        )

    def results_of(self, case: Case, operands: list[Value], rounds: bool) -> list[Value]:
        results = super().results_of(case, operands, rounds)
        if not any(isinstance(value, VariableValue) for value in operands):
            return results
        others: dict[int, list[Value]] = {}
        for run in sorted(self._live):
            given = [_in(run, value) for value in operands]
            try:
                if _UNDEFINED_IF_EMPTY.search(case.nodes[0].op_type):
                    require(0 not in given[0].shape[case.nodes[0].op_type == "Conv" :])
                    require("Mul" not in case.nodes[0].op_type or given[1].array.size)
                found = super().results_of(case, given, rounds)
                require(all(a.rank == b.rank for a, b in zip(found, results, strict=True)))
                others[run] = found
            except Invalid:
                self._drop({run})
        return [
            VariableValue(
                x.name, x.array, x.shadow, x.exact, {n: others[n][i] for n in others}, self._live
            )
            for i, x in enumerate(results)
        ]

    def attempt(self, recipe: Callable[[Any], object]) -> None:
        live, count = set(self._live), len(self.nodes)
        super().attempt(recipe)
        if len(self.nodes) == count:
            self._live |= live

    def finish(self) -> Case:
        case = super().finish()
        runs: list[Any] = [case.feeds]
        for run in sorted(self._live):
            own = {
                name: others[run].array
                for name, others in self._other_feeds.items()
                if run in others
            }
            runs.append({name: own.get(name, array) for name, array in case.feeds.items()})
        self.random.shuffle(runs)
        return replace(case, feeds=runs[0], other_feeds=runs[1:], names_axes=self.chance(0.6))

    def _drop(self, runs: set[int]) -> None:
        """Mostly it is the node that goes instead, so that small sizes reach the graph's end."""
        if runs:
            require(len(self._live - runs) >= _FEWEST_RUNS and self.chance(0.5))
            self._live -= runs
