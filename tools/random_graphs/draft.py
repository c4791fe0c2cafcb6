"""A graph under construction, in which every value is known and well conditioned.

Each node runs in ONNX Runtime as it is added, once on the true operands and once on shadows
that carry simulated rounding errors. A node that amplifies those errors is rejected, so a
mismatch in the finished graph is a bug and not noise.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, helper

from clmlc.tools.difference import HALF_TOLERANCE, difference
from clmlc.tools.random_graphs.case import Array, Case, Invalid

Shape = tuple[int, ...]

_OPSETS = (11, 13, 14, 17, 18, 19, 21, 22, 23)
_MAX_ELEMENTS = 60_000
_MAGNITUDES = (1e-3, 1e4)
_SINGLE_NOISE, _HALF_NOISE = 1e-6, 3e-4
_SAFETY_FACTOR = 4


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    array: Array
    shadow: Array
    exact: bool
    """Whether every correct implementation gives these very numbers, ties and all."""

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def numbers(self) -> Array:
        """All that it ever holds."""
        return self.array

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.numbers).all())


def filled(value: Value) -> bool:
    """Whether `value` has an axis, and something along it."""
    return value.rank > 0 and value.array.size > 0


def require(condition: object) -> None:
    """Gives up the current recipe unless `condition` holds."""
    if not condition:
        raise Invalid


def _magnitude(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


class Draft:
    def __init__(self, seed: int, half: bool) -> None:
        self.random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self.half = half
        self.opset = self.random.choice(_OPSETS)
        self.with_specials = self.chance(0.2)
        self.nodes: list[NodeProto] = []
        self.values: list[Value] = []
        self._feeds: dict[str, Array] = {}
        self._constants: dict[str, Array] = {}

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def axis(self, rank: int) -> int:
        """Any axis, counted from either end."""
        require(rank)
        return self.random.randrange(-rank, rank)

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        """Mostly the newest value, which makes chains; sometimes an older, which makes forks."""
        suitable = [value for value in self.values if suits(value)]
        require(suitable)
        return suitable[-1] if self.chance(0.7) else self.random.choice(suitable)

    def data(self, shape: Sequence[int], dtype: DTypeLike, specials: bool = False) -> Array:
        dtype = np.dtype(dtype)
        require(math.prod(shape) <= _MAX_ELEMENTS)
        if dtype.kind == "b":
            return np.asarray(self._numbers.random(shape) < 0.5)
        if dtype.kind in "iu":
            return np.asarray(self._numbers.integers(-9 * (dtype.kind == "i"), 10, shape, dtype))
        numbers = np.asarray(self._numbers.normal(0, 1.5, shape))
        if self.chance(0.4):  # Halves make ties and zeros.
            numbers = np.asarray(np.round(numbers * 2) / 2)
        if specials and numbers.size:
            edges = self._numbers.choice([np.nan, np.inf, -np.inf, -0.0, 100.0, -100.0], 4)
            numbers.flat[self._numbers.integers(numbers.size, size=4)] = edges
        return numbers.astype(np.float16 if self.half else dtype).astype(dtype)

    def input(self, array: Array) -> Value:
        name = f"x{len(self._feeds)}"
        self._feeds[name] = array
        return Value(name, array, array, exact=True)

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> Value:
        name, array = f"c{len(self._constants)}", np.array(value, dtype)
        self._constants[name] = array
        if self.half and array.dtype.kind == "f":
            stored = array.astype(np.float16).astype(dtype)
            return Value(name, array, stored, np.array_equal(array, stored, equal_nan=True))
        return Value(name, array, array, exact=True)

    def weights(self, shape: Sequence[int], dtype: DTypeLike, fan_in: int = 1) -> Value:
        """Mostly a constant, scaled so that sums of `fan_in` products stay near one."""
        scale = 2 ** math.ceil(math.log(max(fan_in, 1), 4)) if np.dtype(dtype).kind == "f" else 0

        def make(sizes: Shape) -> Array:
            array = self.data(sizes, dtype)
            return np.asarray(array / scale, dtype) if scale else array

        return self.fresh(shape, make, constant=not self.chance(0.15))

    def fresh(self, shape: Sequence[int], make: Callable[[Shape], Array], constant: bool) -> Value:
        """A new constant or input, whose numbers `make` gives for a shape."""
        array = make(tuple(shape))
        return self.constant(array, array.dtype) if constant else self.input(array)

    def has_type(self, value: Value, shape: Sequence[int], dtype: DTypeLike) -> bool:
        return (value.shape, value.dtype) == (tuple(shape), dtype)

    def shortest(self, size: int) -> int:
        """The size by which to choose places along an axis, should that axis vary."""
        return size

    def require_shape(self, x: Value, holds: Callable[[Shape], object]) -> None:
        require(holds(x.shape))

    def operand(self, shape: Sequence[int], dtype: DTypeLike) -> Value:
        """A value that the graph has, which closes a diamond, or else a new input or constant."""
        same = [each for each in self.values if self.has_type(each, shape, dtype)]
        if same and self.chance(0.7):
            return self.random.choice(same)
        specials = self.with_specials and self.chance(0.3)
        return self.fresh(shape, lambda n: self.data(n, dtype, specials), not self.chance(0.5))

    def add(
        self, op_type: str, *inputs: Value | None, rounds: bool = True, **settings: Any
    ) -> Value:
        """Adds a node. `rounds` is false for one that only selects or moves numbers."""
        return self.add_many(op_type, inputs, 1, rounds, settings)[0]

    def add_many(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        outputs: int,
        rounds: bool,
        settings: dict[str, Any],
    ) -> list[Value]:
        name = f"{op_type.lower()}{len(self.nodes)}"
        names = [name + "'" * position for position in range(outputs)]
        sources = [value.name if value else "" for value in inputs]
        node = helper.make_node(op_type, sources, names, name, **settings)
        operands = [value for value in inputs if value]
        results = self.results_of(Case(self.opset, [node], {}, {}, names), operands, rounds)
        self.nodes.append(node)
        # Arithmetic on shapes is a means, and no place for the graph to go on from.
        known = {value.name for value in self.values} | self._feeds.keys()
        if op_type not in ("Shape", "Size") and not known.isdisjoint(sources):
            self.values += results
        return results

    def results_of(self, case: Case, operands: list[Value], rounds: bool) -> list[Value]:
        """Runs a case of one node."""
        feeds = {value.name: value.array for value in operands}
        shadows = {value.name: value.shadow for value in operands}
        arrays, noisy = replace(case, feeds=feeds).reference([feeds, shadows])
        results = zip(case.outputs, arrays, noisy, strict=True)
        return [self._result(*each, operands, rounds) for each in results]

    def _result(
        self, name: str, array: Array, shadow: Array, operands: list[Value], rounds: bool
    ) -> Value:
        require(array.size <= _MAX_ELEMENTS and array.ndim <= 6)
        if array.dtype.kind != "f":
            require(np.array_equal(array, shadow))
            return Value(name, array, array, exact=True)
        magnitude = _magnitude(array)
        require(magnitude == 0 or _MAGNITUDES[0] < magnitude < _MAGNITUDES[1])
        if rounds:
            half = self.half or array.dtype == np.float16
            # Terms may cancel, so the error also scales with the operand.
            scale = max(magnitude, _magnitude(operands[0].array) / 4)
            noise = self._numbers.choice([-1.0, 1.0], array.shape) * scale
            shadow = np.asarray(
                shadow + noise * (_HALF_NOISE if half else _SINGLE_NOISE), array.dtype
            )
        drift = difference(shadow, array, HALF_TOLERANCE if self.half else None)
        require(drift.error * _SAFETY_FACTOR <= drift.tolerance)
        return Value(name, array, shadow, not rounds and all(value.exact for value in operands))

    def attempt(self, recipe: Callable[["Draft"], object]) -> None:
        """Runs `recipe`, and takes back its nodes if it gives up."""
        nodes, values = len(self.nodes), len(self.values)
        try:
            recipe(self)
        except Invalid:
            del self.nodes[nodes:], self.values[values:]

    def finish(self) -> Case:
        """The outputs are all values that nothing reads, and a few that something does."""
        read = {name for node in self.nodes for name in node.input}
        made = [value.name for value in self.values if value.name not in self._feeds]
        outputs = [name for name in made if name not in read or self.chance(0.1)]
        return Case(self.opset, self.nodes, self._feeds, self._constants, outputs).pruned()
