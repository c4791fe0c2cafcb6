"""Scalar expressions: what a stage computes at one point of its axes.

Expressions are immutable and interned, so equal ones are the same object. That makes common
subexpressions free, and keeps comparing and hashing a deep expression cheap.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, dataclass_transform
from typing import cast as cast_type
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from clmlc.dialects.compute.index import Axis, Index, open_conditions
from clmlc.dialects.dtypes import DType, arithmetic_dtype, extremes
from clmlc.dialects.functions import FUNCTIONS
from clmlc.dialects.sizes import (
    Size,
)

MAX_DEPTH = 160
"""Passes recurse over expressions. Fusion stays far below this, and the verifier enforces it."""

REDUCTIONS = ("add", "mul", "max", "min")

BYTE, HALF = Axis("byte", 4), Axis("half", 2)
WORD_AXES = {1: BYTE, 2: HALF}
"""The axis along which a `Word` gathers integers of each size."""

Reindex = Callable[[Index], Index]

_BY_VALUE = (str, Index, Axis, np.dtype)

_interned: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_interning = threading.Lock()


def _identify(field: Any) -> Hashable:
    """A key that holds no node or tensor. If it did, they would keep their own entries alive."""
    kind = cast_type(type[object], type(field))
    if kind is tuple:
        return tuple(map(_identify, field))
    return field if issubclass(kind, _BY_VALUE) else id(field)


@dataclass_transform(frozen_default=True, eq_default=False)
class _Interned(type):
    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        dataclass(frozen=True, eq=False)(cls)

    def __call__(cls, *fields: Any) -> Any:
        key = (cls, _identify(fields))
        with _interning:
            node = _interned.get(key)
            if node is None:
                node = _interned[key] = super().__call__(*fields)
        return node


class Expr(metaclass=_Interned):
    """A scalar. Half and bfloat16 values have the dtype float32."""

    @property
    def dtype(self) -> DType:
        return self.operands[0].dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    @property
    def indices(self) -> tuple[Index, ...]:
        return ()

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        """The same operation on other operands and indices."""
        return self

    @cached_property
    def axes(self) -> frozenset[Axis]:
        """The axes that the value depends on."""
        used = frozenset[Axis]().union(*(part.axes for part in (*self.operands, *self.indices)))
        return used.difference(self.over) if isinstance(self, Reduce | Word) else used

    @cached_property
    def depth(self) -> int:
        return 1 + max((operand.depth for operand in self.operands), default=0)


class Const(Expr):
    """A literal. It is kept as text so that NaN equals itself and -0.0 does not equal 0.0."""

    literal: str
    type: DType

    @property
    def dtype(self) -> DType:
        return self.type

    @property
    def value(self) -> bool | int | float:
        if self.type.kind == "b":
            return self.literal == "true"
        return float(self.type.type(self.literal)) if self.type.kind == "f" else int(self.literal)


class Position(Expr):
    """An index as an int32 value."""

    index: Index

    @property
    def dtype(self) -> DType:
        return np.dtype(np.int32)

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.index,)

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return Position(reindex(self.index))


class Load(Expr):
    """A tensor's element. Out of bounds it is safe, and gives an arbitrary value.

    A subscript that is an expression depends on data, and is clamped to its dimension.
    """

    tensor: Hashable
    subscripts: tuple[Index | Expr, ...]
    type: DType

    @property
    def dtype(self) -> DType:
        return self.type

    @cached_property
    def operands(self) -> tuple[Expr, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return tuple(part for part in self.subscripts if isinstance(part, Expr))

    @cached_property
    def indices(self) -> tuple[Index, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return tuple(part for part in self.subscripts if isinstance(part, Index))

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        rest = iter(operands)
        parts = (
            reindex(part) if isinstance(part, Index) else next(rest) for part in self.subscripts
        )
        return Load(self.tensor, tuple(parts), self.type)


class Apply(Expr):
    """One of the shared scalar functions."""

    function: str
    arguments: tuple[Expr, ...]

    @cached_property
    def dtype(self) -> DType:  # pyright: ignore[reportIncompatibleMethodOverride]
        returns_bool = FUNCTIONS[self.function].returns_bool
        return np.dtype(np.bool_) if returns_bool else self.arguments[-1].dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.arguments

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return Apply(self.function, operands)


class Cast(Expr):
    """A conversion. To half or bfloat16, it rounds."""

    operand: Expr
    to: DType

    @property
    def dtype(self) -> DType:
        return arithmetic_dtype(self.to)

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return Cast(operands[0], self.to)


class Bitcast(Cast):
    """The bits of a value stored as `source`, read as another dtype."""

    source: DType

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return Bitcast(operands[0], self.to, self.source)


class Where(Expr):
    """`then` where every condition is at least 0. Build it with `where`."""

    conditions: tuple[Index, ...]
    then: Expr
    otherwise: Expr

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.then, self.otherwise)

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.conditions

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return where(map(reindex, self.conditions), operands[0], operands[1])


class Reduce(Expr):
    """`body` combined over all values of some axes, in any order. Build it with `reduce`."""

    kind: str
    over: tuple[Axis, ...]
    body: Expr

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.body,)

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return Reduce(self.kind, self.over, operands[0])


class Word(Expr):
    """An int32 of the four bytes that `body` has along `BYTE`, the first one lowest. Of 16-bit
    integers, it holds the two along `HALF`; and likewise of floats, as halves, but only inside the
    kernel generator."""

    body: Expr

    @property
    def over(self) -> tuple[Axis, ...]:
        dtype = self.body.dtype
        return (HALF if dtype.kind == "f" else WORD_AXES.get(dtype.itemsize, BYTE),)

    @property
    def dtype(self) -> DType:
        return np.dtype(np.int32)

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.body,)

    def rebuilt(self, operands: tuple[Expr, ...], reindex: Reindex) -> Expr:
        return word(operands[0])


def word(body: Expr) -> Expr:
    """Choices go outside, so that a padded tensor is still loaded a word at a time."""
    (along,) = Word(body).over
    if isinstance(body, Const):
        stored = np.float16 if body.type.kind == "f" else body.type
        return const(np.full(along.extent, body.value, stored).view(np.int32)[0], np.int32)
    if isinstance(body, Where) and all(along not in part.axes for part in body.conditions):
        return Where(body.conditions, word(body.then), word(body.otherwise))
    return Word(body)


def word_axis(node: Expr) -> Axis | None:
    """If `node` is part of a word's body, the axis along which that gathers it."""
    return next((axis for axis in WORD_AXES.values() if axis in node.axes), None)


def const(value: Any, dtype: DTypeLike) -> Const:
    dtype = arithmetic_dtype(np.dtype(dtype))
    return Const(str(np.asarray(value).astype(dtype)[()]).lower(), dtype)


def count(size: int, dtype: DTypeLike) -> Expr:
    """A size, which may vary, as a value."""
    if type(size) is not Size:
        return const(size, dtype)
    return cast(Position(Index.of(size)), arithmetic_dtype(np.dtype(dtype)))


def apply(function: str, *arguments: Expr) -> Expr:
    return Apply(function, arguments)


def cast(operand: Expr, to: DTypeLike) -> Expr:
    return operand if operand.dtype == to else Cast(operand, np.dtype(to))


def where(conditions: Iterable[Index], then: Expr, otherwise: Expr) -> Expr:
    if isinstance(then, Where) and then.otherwise is otherwise:
        conditions, then = (*conditions, *then.conditions), then.then
    undecided = open_conditions(conditions)
    if undecided is None or then is otherwise:
        return otherwise
    return Where(undecided, then, otherwise) if undecided else then


def identity(kind: str, dtype: DType) -> Const:
    """The result of a reduction over nothing."""
    if kind in ("add", "mul"):
        return const(kind == "mul", dtype)
    lowest, highest = extremes(dtype)
    return const(lowest if kind == "max" else highest, dtype)


def reduce(kind: str, over: Iterable[Axis], body: Expr) -> Expr:
    axes = tuple(axis for axis in over if axis.extent != 1)
    if any(axis.extent == 0 for axis in axes):
        return identity(kind, body.dtype)
    return Reduce(kind, axes, body) if axes else body


def walk(roots: Iterable[Expr], enter: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
    """Each distinct node once, operands first, without descending where `enter` says no."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enter(node):
                stack.extend((operand, False) for operand in reversed(node.operands))


def same_index(index: Index) -> Index:
    return index


def rewrite(
    roots: Iterable[Expr],
    visit: Callable[[Expr], Expr] = lambda node: node,
    values: Mapping[Axis, Index] | None = None,
) -> list[Expr]:
    """Rebuilds expressions bottom up: substitutes `values` for axes, then applies `visit`."""
    roots = list(roots)
    reindex: Reindex = (lambda index: index.substitute(values)) if values else same_index
    done: dict[Expr, Expr] = {}
    for node in walk(roots):
        operands = tuple(done[operand] for operand in node.operands)
        same = operands == node.operands and not (values and node.indices)
        done[node] = visit(node if same else node.rebuilt(operands, reindex))
    return [done[root] for root in roots]


def substitute(expr: Expr, values: Mapping[Axis, Index]) -> Expr:
    return rewrite([expr], values=values)[0]


def loads(roots: Iterable[Expr]) -> list[Load]:
    return [node for node in walk(roots) if isinstance(node, Load)]


def word_products(nodes: Iterable[Expr]) -> int:
    """How many pairs of words these nodes multiply."""
    functions = (FUNCTIONS[node.function] for node in nodes if isinstance(node, Apply))
    return sum(function.arity // 2 for function in functions if function.on_words)


def sums_in_halves(node: Reduce) -> bool:
    """Whether a few of its terms at a time may be summed in half arithmetic."""
    term = node.body.then if isinstance(node.body, Where) else node.body
    return node.kind == "add" and isinstance(term, Apply) and term.function == "half_mul"


def arithmetic_cost(nodes: Iterable[Expr]) -> int:
    """Roughly how many vector instructions these nodes take, loads aside."""
    return sum(
        FUNCTIONS[node.function].cost if isinstance(node, Apply) else isinstance(node, Cast)
        for node in nodes
    )
