"""Sums in parts. A running sum of n like terms can be off by n / 2 units in its last place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt

from clmlc.dialects.compute.formula import Reduce
from clmlc.dialects.compute.index import Index
from clmlc.dialects.compute.schedule import HALF_RUN, LONGEST_RUN
from clmlc.dialects.opencl.types import FLOAT16, UINT16, lanes_of
from clmlc.dialects.sizes import Size, most, typical
from clmlc.dialects.tensors import dtype_of
from clmlc.lowering.kernels.builder import KernelBuilder
from clmlc.lowering.kernels.indices import Indices, Values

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
    in_halves: bool = False,
) -> Values:
    """Does a loop's `steps` through `run`, which adds a part's terms to the given accumulators.

    `inner` has the extents of the loops inside. A team's `members` take the steps in turn. With
    `in_halves`, `run` also takes accumulators that are the bits of halves.
    """
    terms, turns = _terms_per_step(inner), most(steps) // members
    in_halves = in_halves and terms <= HALF_RUN and dtype_of(totals[0]) == node.dtype
    is_short = turns <= 1 or turns * terms <= LONGEST_RUN
    if node.kind != "add" or node.dtype.kind != "f" or (is_short and not in_halves):
        return run(Part(steps), totals)

    def add(part: Part, carried: Values) -> Values:
        return add_run(indices.builder, partial(run, part), carried, in_halves)

    if isinstance(steps, Size):
        # A short sum is one part, and costs one more add. Parts grow with a very long one.
        turns = max(_VARIABLE_PART // terms, 1) + steps // (_MOST_VARIABLE_PARTS * members)
        size = (HALF_RUN // terms if in_halves else turns) * members

        def add_from(first: Index, carried: Values) -> Values:
            return add(Part(steps, start=first, stop=(first + size).clamp(0, steps)), carried)

        return indices.loop(steps, totals, add_from, step=size, unroll=1)
    longest = HALF_RUN if in_halves else max(_SHORTEST_PART, isqrt(turns * terms))
    size = _turns_per_part(max(turns, 1), max(longest // terms, 1)) * members
    size = min(size, steps)
    whole, rest = divmod(steps, size)
    totals = indices.loop(whole, totals, lambda i, sums: add(Part(size, i * size), sums), unroll=1)
    return add(Part(rest, whole * size), totals) if rest else totals


def add_run(
    builder: KernelBuilder, run: Callable[[Values], Values], totals: Values, in_halves: bool
) -> Values:
    """Adds to `totals` what `run` sums from zero."""
    dtype = UINT16 if in_halves else dtype_of(totals[0])
    sums = run([builder.constant(0, dtype, lanes_of(total)) for total in totals])
    sums = [builder.bitcast(each, UINT16, FLOAT16) for each in sums] if in_halves else sums
    return [builder.apply("add", *pair) for pair in zip(sums, totals, strict=True)]


def _terms_per_step(inner: Sequence[int]) -> int:
    """A variable loop that may be long adds only the sums of its own parts."""
    terms = 1
    for extent in reversed(inner):
        if isinstance(extent, Size) and most(extent) * terms > LONGEST_RUN:
            terms = 1 + typical(extent) * terms // _VARIABLE_PART
        else:
            terms *= max(most(extent), 1)
    return terms


def _turns_per_part(turns: int, longest: int) -> int:
    # Equal parts need the loop's code only once.
    return next((size for size in range(longest, longest // 4, -1) if turns % size == 0), longest)
