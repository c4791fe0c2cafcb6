"""Sums in parts. A running sum of n like terms can be off by n / 2 units in its last place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isqrt

from clmlc.dialects.compute.formula import Reduce
from clmlc.dialects.compute.index import Index
from clmlc.dialects.opencl.types import lanes_of
from clmlc.dialects.sizes import Size, most, typical
from clmlc.lowering.kernels.indices import Indices, Values

_LONGEST_RUN = 2048
"""The terms that one accumulator may take, which keeps its error under 1e-4."""
_SHORTEST_PART = 256
_VARIABLE_PART = 512
_MOST_VARIABLE_PARTS = 4096


@dataclass(frozen=True)
class Part:
    """Some steps of a loop: `offset` plus each counter from `start` to `stop`, or to `extent`."""

    extent: int
    offset: Index | int = 0
    start: Index | int = 0
    stop: Index | None = None


def sum_in_parts(
    indices: Indices,
    node: Reduce,
    totals: Values,
    run: Callable[[Part, Values], Values],
    steps: int,
    inner: Sequence[int],
    members: int = 1,
) -> Values:
    """Does a loop's `steps` through `run`, which adds a part's terms to the given accumulators.

    `inner` has the extents of the loops inside. A team's `members` take the steps in turn.
    """
    builder, terms = indices.builder, _terms_per_step(inner)
    turns = most(steps) // members
    if node.kind != "add" or node.dtype.kind != "f" or turns <= 1 or turns * terms <= _LONGEST_RUN:
        return run(Part(steps), totals)

    def add(part: Part, carried: Values) -> Values:
        zeros = [builder.constant(0, node.dtype, lanes_of(total)) for total in carried]
        return [builder.apply("add", *pair) for pair in zip(run(part, zeros), carried, strict=True)]

    if isinstance(steps, Size):
        # A short sum is one part, and costs one more add. Parts grow with a very long one.
        size = (
            max(_VARIABLE_PART // terms, 1) + steps // (_MOST_VARIABLE_PARTS * members)
        ) * members

        def add_from(first: Index, carried: Values) -> Values:
            return add(Part(steps, start=first, stop=(first + size).clamp(0, steps)), carried)

        return indices.loop(steps, totals, add_from, step=size, unroll=1)
    size = _turns_per_part(turns, terms) * members
    whole, rest = divmod(steps, size)
    totals = indices.loop(whole, totals, lambda i, sums: add(Part(size, i * size), sums), unroll=1)
    return add(Part(rest, whole * size), totals) if rest else totals


def _terms_per_step(inner: Sequence[int]) -> int:
    """A variable loop that may be long adds only the sums of its own parts."""
    terms = 1
    for extent in reversed(inner):
        if isinstance(extent, Size) and most(extent) * terms > _LONGEST_RUN:
            terms = 1 + typical(extent) * terms // _VARIABLE_PART
        else:
            terms *= max(most(extent), 1)
    return terms


def _turns_per_part(turns: int, terms: int) -> int:
    longest = max(max(_SHORTEST_PART, isqrt(turns * terms)) // terms, 1)
    # Equal parts need the loop's code only once.
    return next((size for size in range(longest, longest // 4, -1) if turns % size == 0), longest)
