"""A cache for functions of immutable objects that are slow to hash, as xDSL's attributes are."""

import functools
from collections.abc import Callable
from typing import TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_REMEMBERED = 1 << 13


def cache_by_identity(function: Callable[[Argument], Result]) -> Callable[[Argument], Result]:
    known: dict[int, tuple[Argument, Result]] = {}

    @functools.wraps(function)
    def cached(argument: Argument) -> Result:
        entry = known.get(id(argument))
        if entry is None:
            if len(known) >= _REMEMBERED:
                known.clear()
            # Holding the argument keeps another object from getting its address.
            entry = known[id(argument)] = argument, function(argument)
        return entry[1]

    return cached
