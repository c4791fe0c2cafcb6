"""Keeps Python's garbage collector out of the compiler's way."""

import gc
from collections.abc import Generator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 400_000


@contextmanager
def fewer_collections() -> Generator[None]:
    """For work that makes many objects that live on, which the collector would scan repeatedly."""
    thresholds = gc.get_threshold()
    raised = 0 < thresholds[0] < _ALLOCATIONS_PER_COLLECTION
    if raised:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *thresholds[1:])
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(*thresholds)
