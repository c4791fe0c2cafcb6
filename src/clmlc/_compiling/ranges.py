"""Compiles for ranges of sizes. One variant is enough, unless a node treats some sizes apart."""

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from clmlc._common.extents import has_range
from clmlc._compiling.options import CompileOptions, Extents, Shapes
from clmlc._compiling.sources import Specialiser
from clmlc._compiling.symbols import open_axes, same_size_key, with_ranges
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Signature, Variant
from clmlc.runtime.dtypes import Array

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

    def variant_at(example: Shapes) -> Variant:
        variable = with_ranges(source.signature, extents, example)
        return source.specialise(example, value_of, options, variable)

    variants = [at_first_example(source.signature, extents, variant_at)]
    left = ~points.settled_by(variants[0])
    while left.any():
        example = points.shapes(int(np.flatnonzero(left)[-1]))
        if len(variants) == MAX_VARIANTS:
            raise Error(_too_many(variants[-1], example))
        try:
            variants.append(variant_at(example))
        except Error as error:
            raise Error(f"the ranges include {_text(example)}, for which {error}") from None
        if not variants[-1].takes(example):
            variants[-1] = source.specialise(example, value_of, options)
        left &= ~points.settled_by(variants[-1])
    return variants


def fixed_shapes(extents: Extents) -> Shapes | None:
    """`extents`, unless there is a range among them."""
    return None if has_range(extents.values()) else cast(Shapes, extents)


def at_first_example(
    signature: Signature, extents: Extents, attempt: Callable[[Shapes], Result]
) -> Result:
    """What `attempt` makes of the first shapes within the ranges that it does not refuse."""
    errors: list[Error] = []
    for example in _Points(signature, extents).examples():
        try:
            return attempt(example)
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


def _text(shapes: Shapes) -> str:
    return ", ".join(f"{name!r} {list(shape)}" for name, shape in shapes.items() if shape)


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
            *({key: x[-1] - x[-1] % step for key, x in self._ranges.items()} for step in _STEPS),
            {key: x[0] for key, x in self._ranges.items()},
        ]
        examples = (
            self._filled({key: max(size, self._ranges[key][0]) for key, size in choice.items()})
            for choice in choices
        )
        return list({tuple(example.values()): example for example in examples}.values())

    def shapes(self, point: int) -> Shapes:
        return self._filled({key: int(column[point]) for key, column in self._columns.items()})

    def settled_by(self, variant: Variant) -> Array:
        """For each point, whether the variant runs it, or shows that the model cannot."""
        given, plan, sizing = self._filled(self._columns), variant.plan, variant.plan.sizing
        inside = np.ones(self._count, bool)
        for name, extents in variant.shapes.items():
            for extent, size in zip(extents, given[name] or (), strict=True):
                low, high = (
                    (extent[0], extent[-1]) if isinstance(extent, range) else (extent, extent)
                )
                inside &= (low <= size) & (size <= high)
        if sizing is None:
            return inside
        sizes = [(given[plan.inputs[x.port].name] or ())[x.axis] for x in sizing.symbols]
        numbers = sizing.evaluate([np.broadcast_to(size, self._count) for size in sizes])
        refused = np.zeros(self._count, bool)
        for port in plan.inputs:
            if sized := sizing.by_tensor.get(port.tensor):
                for formula, size in zip(sized.shape, given[port.name] or (), strict=True):
                    refused |= numbers[formula] != size
        # A guard says what the model needs only where those before it hold.
        for guard in sizing.guards:
            value = numbers[guard.formula]
            fails = value != 0 if guard.is_equality else value < 0
            if guard.is_required:
                refused |= fails
            else:
                inside &= refused | ~fails
        return inside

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
