"""Compiles for ranges of sizes. One variant is enough, unless a node treats some sizes apart."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Any, TypeVar, cast

import numpy as np

from clmlc._common.extents import Extent, has_range
from clmlc._common.ties import Tie, shape_texts, stored_shapes
from clmlc._compiling.options import CompileOptions, Extents, Shapes
from clmlc._compiling.sources import Specialiser
from clmlc._compiling.symbols import open_axes, same_size_key, with_ranges
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Signature, Variant
from clmlc.runtime.dtypes import Array
from clmlc.runtime.plan import Plan
from clmlc.runtime.sizing import SizedTensor, Sizing

Result = TypeVar("Result")

MAX_VARIANTS = 8
_MAX_POINTS = 1 << 18
_STEPS = (1, 256, 32, 12)
"""A model may need its sizes to be multiples of something. These are tried for an example."""


def compile_extents(
    source: Specialiser,
    extents: Extents,
    value_of: Callable[[str], Array | None],
    options: CompileOptions,
) -> list[Variant]:
    """Variants that between them take every size in the ranges that the model itself takes."""
    if (shapes := fixed_shapes(extents)) is not None:
        return [source.specialise(shapes, value_of, options)]
    points = _Points(source.signature, extents)

    def variant_at(example: Shapes, roomy: bool = False) -> Variant:
        variable = with_ranges(source.signature, extents, example, roomy=roomy)
        return source.specialise(example, value_of, options, variable)

    variants = [at_first_example(source.signature, extents, variant_at)]
    left = ~points.settled_by(variants[0])
    while left.any():
        example = points.shapes(point := int(np.flatnonzero(left)[-1]))
        if len(variants) == MAX_VARIANTS:
            raise Error(_too_many(variants[-1], example))
        roomy = any(variant.objection(example) for variant in variants)
        others = (x for x in points.near(point) if not any(each.takes(x) for each in variants))
        try:
            example, variant = _first_of([example, *others], partial(variant_at, roomy=roomy))
        except Error as error:
            # What links the inputs' sizes elsewhere, as a mask's to a cache's, holds here too.
            unlinked = (points.unlinked_for(each.plan) for each in variants)
            if (impossible := next((x for x in unlinked if x[point]), None)) is not None:
                left &= ~impossible
                continue
            raise Error(
                f"the ranges include {_text(example, source.ties)}, for which {error}"
            ) from None
        variants.append(variant)
        if not variants[-1].takes(example):
            variants[-1] = source.specialise(example, value_of, options)
        left &= ~points.settled_by(variants[-1])
    if for_tokens := next(filter(None, (_one_at_a_time(x.plan, extents) for x in variants)), None):
        variants += compile_extents(source, for_tokens, value_of, options)
    return variants


def _one_at_a_time(plan: Plan, extents: Extents) -> Extents | None:
    """The part of `extents` in which a run adds one position to caches that hold some already."""
    tie = next((each for each in plan.ties if each.axis is not None), None)
    if tie is None or (sizing := plan.sizing) is None:
        return None
    tensors = {port.name: sizing.by_tensor.get(port.tensor) for port in plan.inputs}
    present = next(sizing.by_tensor[x.tensor] for x in plan.outputs if x.name == tie.output)
    past = cast(SizedTensor, tensors[tie.input])
    # Column n has symbol n raised by one, and the last column has none.
    count = len(sizing.symbols)
    numbers = sizing.evaluate(list(np.eye(count, count + 1, dtype=np.int64) + 1))
    added = np.broadcast_to(numbers[present.shape[0]] - numbers[past.shape[0]], count + 1)
    lengths = [n for n, x in enumerate(sizing.symbols) if added[n] != added[-1] and x.low == 1]
    if not lengths or sizing.is_constant(past.shape[0]):
        return None
    ties = {each.input: each for each in plan.ties}

    def narrowed(name: str, shape: tuple[Extent, ...], sized: SizedTensor) -> tuple[Extent, ...]:
        formulas = ties[name].declared(sized.shape) if name in ties else sized.shape
        kept = (x[1:] if isinstance(x, range) and not x[0] else x for x in shape)
        return tuple(1 if f in lengths else x for f, x in zip(formulas, kept, strict=True))

    return {
        name: narrowed(name, shape, sized) if shape and (sized := tensors[name]) else shape
        for name, shape in extents.items()
    }


def fixed_shapes(extents: Extents) -> Shapes | None:
    """`extents`, unless there is a range among them."""
    return None if has_range(extents.values()) else cast(Shapes, extents)


def at_first_example(
    signature: Signature, extents: Extents, attempt: Callable[[Shapes], Result]
) -> Result:
    """What `attempt` makes of the first shapes within the ranges that it does not refuse."""
    return _first_of(_Points(signature, extents).examples(), attempt)[1]


def _first_of(
    examples: Iterable[Shapes], attempt: Callable[[Shapes], Result]
) -> tuple[Shapes, Result]:
    errors: list[Error] = []
    for example in examples:
        try:
            return example, attempt(example)
        except Error as error:
            errors.append(error)
    raise errors[0]


def _too_many(variant: Variant, example: Shapes) -> str:
    guard = variant.objection(example)
    causes = "; ".join(variant.plan.fixed_sizes or ([guard.message] if guard else []))
    return (
        f"these ranges would take more than {MAX_VARIANTS} variants, because "
        f"{causes or 'some nodes treat their sizes differently'}; give that axis one size, or a "
        "shorter range"
    )


def _text(shapes: Shapes, ties: Iterable[Tie]) -> str:
    ranked = {name: shape for name, shape in shapes.items() if shape}
    return ", ".join(shape_texts(ties, ranked, lambda name, shape: f"{name!r} {list(shape)}"))


class _Points:
    """Every combination of sizes or, where those are too many, a sample with all the ends."""

    def __init__(self, signature: Signature, extents: Extents) -> None:
        axes = open_axes(signature, extents)
        self._extents = extents
        self._keys: dict[tuple[str, int], Hashable] = {}
        self._ranges: dict[Hashable, range] = {}
        for axis in axes:
            if isinstance(extent := (extents[axis.input] or ())[axis.position], range):
                key = self._keys[axis.input, axis.position] = same_size_key(axis, extent, axes)
                self._ranges[key] = extent
        self._columns = dict(
            zip(self._ranges, _combinations([*self._ranges.values()]), strict=True)
        )
        self._count = len(next(iter(self._columns.values())))

    def examples(self) -> list[Shapes]:
        """Large sizes first: a node that treats some size apart does so with a small one."""
        choices = [
            {key: max(x[-1] - x[-1] % step, x[0]) for key, x in self._ranges.items()}
            for step in _STEPS
        ]
        halves = {key: max(x[-1] // 2, x[0]) for key, x in self._ranges.items()}
        choices += [*self._balanced(halves), {key: x[0] for key, x in self._ranges.items()}]
        return list({tuple(x.values()): x for x in map(self._filled, choices)}.values())

    def near(self, point: int) -> list[Shapes]:
        sizes = {key: int(column[point]) for key, column in self._columns.items()}
        return list(map(self._filled, self._balanced(sizes)))

    def _balanced(self, sizes: dict[Hashable, int]) -> Iterator[dict[Hashable, int]]:
        """`sizes` with one changed to another, or to the sum or difference of two: a mask is as
        long as the past and the new tokens together."""
        for key, extent in self._ranges.items():
            others = [size for other, size in sizes.items() if other != key]
            sums = [x for a, b in combinations(others, 2) for x in (a + b, abs(a - b))] + others
            yield from ({**sizes, key: x} for x in sums if x in extent and x != sizes[key])

    def shapes(self, point: int) -> Shapes:
        return self._filled({key: int(column[point]) for key, column in self._columns.items()})

    def settled_by(self, variant: Variant) -> Array:
        """For each point, whether the variant runs it, or shows that the model cannot."""
        plan, sizing = variant.plan, variant.plan.sizing
        given = stored_shapes(plan.ties, self._filled(self._columns))
        inside = np.ones(self._count, bool)
        for number, port in enumerate(plan.inputs):
            sized = sizing and sizing.by_tensor.get(port.tensor)
            sizes = zip(plan.tensors[port.tensor].shape, given[port.name] or (), strict=False)
            for axis, (fixed, size) in enumerate(sizes):
                if not sizing or not sized or sizing.is_constant(sized.shape[axis]):
                    inside &= size == fixed
                # A size that follows from the symbols has no range of its own.
                for symbol in sizing.symbols if sizing else ():
                    if (symbol.port, symbol.axis) == (number, axis):
                        inside &= (symbol.low <= size) & (size <= symbol.high)
        if sizing is None:
            return inside
        numbers, refused = self._evaluate(plan, sizing)
        # A guard says what the model needs only where those before it hold.
        for guard in sizing.guards:
            value = numbers[guard.formula]
            fails = value != 0 if guard.is_equality else value < 0
            if guard.is_required:
                refused |= fails
            else:
                inside &= refused | ~fails
        return inside

    def unlinked_for(self, plan: Plan) -> Array:
        """For each point, whether some input's size differs from what the others imply."""
        return self._evaluate(plan, plan.sizing)[1] if plan.sizing else np.zeros(self._count, bool)

    def _evaluate(self, plan: Plan, sizing: Sizing) -> tuple[Sequence[Any], Array]:
        """The plan's numbers at each point, and where an input's size disagrees with them."""
        given = stored_shapes(plan.ties, self._filled(self._columns))
        sizes = [(given[plan.inputs[x.port].name] or ())[x.axis] for x in sizing.symbols]
        numbers = sizing.evaluate([np.broadcast_to(size, self._count) for size in sizes])
        differs = np.zeros(self._count, bool)
        for port in plan.inputs:
            if sized := sizing.by_tensor.get(port.tensor):
                for formula, size in zip(sized.shape, given[port.name] or (), strict=True):
                    if not sizing.is_constant(formula):
                        differs |= numbers[formula] != size
        return numbers, differs

    def _filled(self, sizes: dict[Hashable, Any]) -> Shapes:
        def size(name: str, axis: int, extent: int | range) -> int:
            return sizes[self._keys[name, axis]] if isinstance(extent, range) else extent

        return {
            name: None if shape is None else tuple(size(name, *axis) for axis in enumerate(shape))
            for name, shape in self._extents.items()
        }


def _combinations(ranges: list[range]) -> list[Array]:
    if math.prod(map(len, ranges)) <= _MAX_POINTS:
        return [grid.ravel() for grid in np.meshgrid(*map(np.array, ranges), indexing="ij")]
    random = np.random.default_rng(0)
    return [
        np.where(
            random.random(_MAX_POINTS) < 0.5,
            random.integers(extent.start, extent.stop, _MAX_POINTS),
            random.choice([*extent[:64], *extent[-16:]], _MAX_POINTS),
        )
        for extent in ranges
    ]
