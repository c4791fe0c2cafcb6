"""Copies through pinned host memory, which a card reads and writes while the host goes on."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyopencl as cl

from clmlc._common.rounding import aligned
from clmlc.runtime.devices.rules import MOST_PINNED_BYTES
from clmlc.runtime.dtypes import Array

_LEAST_BYTES = 1 << 20
_ALIGNMENT = 256


class PinnedCopies:
    """For one in-order queue. Hold the engine's lock."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._room: Array = np.empty(0, np.uint8)
        self._used = 0
        self._events: list[cl.Event] = []
        """pyopencl waits for a copy when its event is freed."""

    def send(self, buffer: cl.Buffer, stored: Array) -> None:
        """Returns at once, and the caller may then change `stored`."""
        if parts := self._take([stored.nbytes]):
            parts[0].view(stored.dtype)[...] = stored.reshape(-1)
            self._start(buffer, parts[0])
        else:
            cl.enqueue_copy(self._queue, buffer, stored)

    def fetch(self, wanted: Sequence[tuple[cl.Buffer, int]]) -> list[Array]:
        """The first bytes of each buffer, after the work in the queue, with a single wait."""
        sizes = [size for _, size in wanted]
        pinned = self._take(sizes)
        parts = pinned or [np.empty(size, np.uint8) for size in sizes]
        for part, (buffer, _) in zip(parts, wanted, strict=True):
            self._start(part, buffer)
        self._wait()
        return [part.copy() for part in parts] if pinned else parts

    def _start(self, target: Any, source: Any) -> None:
        self._events.append(cl.enqueue_copy(self._queue, target, source, is_blocking=False))

    def _take(self, sizes: Sequence[int]) -> list[Array] | None:
        total = sum(aligned(size, _ALIGNMENT) for size in sizes)
        if total > MOST_PINNED_BYTES:
            return None
        if (needed := self._used + total) > self._room.size:
            self._wait()
            if self._room.size < MOST_PINNED_BYTES:
                self._room = self._pin(min(max(2 * needed, _LEAST_BYTES), MOST_PINNED_BYTES))
        parts: list[Array] = []
        for size in sizes:
            parts.append(self._room[self._used : self._used + size])
            self._used += aligned(size, _ALIGNMENT)
        return parts

    def _wait(self) -> None:
        self._queue.finish()
        self._events.clear()
        self._used = 0

    def _pin(self, size: int) -> Array:
        """The array keeps its buffer, and unmaps it in the end."""
        buffer = cl.Buffer(self._queue.context, cl.mem_flags.ALLOC_HOST_PTR, size)
        flags: Any = cl.map_flags.READ | cl.map_flags.WRITE
        mapped = cl.enqueue_map_buffer(self._queue, buffer, flags, 0, (size,), np.dtype(np.uint8))
        return cast(Array, mapped[0])
