"""The size of an axis as a user gives it: a number, or a range such as `1..100`."""

import operator
from collections.abc import Sequence
from typing import Any, cast

Extent = int | range
MAX_SIZE = 2**31 - 1


def extent_of(given: Any) -> Extent:
    """From a number, "LOW..HIGH", a pair of those two, or a `range`. Raises ValueError."""
    try:
        if isinstance(given, range):
            ends = (given[0], given[-1]) if given.step == 1 else ()
        elif isinstance(given, str):
            ends = tuple(map(int, given.split("..")))
        else:
            pair = cast(Sequence[Any], given if isinstance(given, list | tuple) else [given])
            ends = tuple(map(operator.index, pair))
    except (TypeError, IndexError, ValueError):
        ends = ()
    if len(ends) not in (1, 2) or not 0 <= ends[0] <= ends[-1]:
        raise ValueError(f"the size {given!r} is not a whole number, or a range such as 1..100")
    if ends[0] == ends[-1]:
        return ends[0]
    if ends[-1] > MAX_SIZE:
        raise ValueError(f"the range {given!r} goes beyond the limit of {MAX_SIZE:,}")
    return range(ends[0], ends[-1] + 1)


def extent_text(extent: object) -> str:
    return f"{extent[0]}..{extent[-1]}" if isinstance(extent, range) else str(extent)
