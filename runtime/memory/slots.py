"""The memory of state, which outlives a run and serves every plan of a session."""

import math
from typing import Any

import numpy as np
import pyopencl as cl

from clmlc.runtime.dtypes import Array, bytes_of
from clmlc.runtime.memory.allocator import Allocator, Memory

_LEAST_BYTES = 64 << 10


class Slot:
    """One tensor, with its axes in the order of the plans. Hold the engine's lock."""

    def __init__(self, allocator: Allocator, queue: cl.CommandQueue, dtype: np.dtype[Any]) -> None:
        self._allocator, self._queue = allocator, queue
        self.dtype = dtype
        self.shape: tuple[int, ...] = (0,)
        self.memory: Memory = allocator.buffer(0)
        self._capacity = 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def reserve(self, nbytes: int) -> None:
        """Doubles, so that a cache is copied only a few times in its life."""
        if nbytes > self._capacity:
            spare = min(max(2 * self._capacity, _LEAST_BYTES), self._allocator.largest)
            memory = self._allocator.buffer(max(nbytes, spare))
            self._copy(memory, self.memory)
            self.memory, self._capacity = memory, max(nbytes, spare)

    def take(self, source: Memory, shape: tuple[int, ...]) -> None:
        self._resize(shape)
        self._copy(self.memory, source)

    def write(self, value: Array) -> None:
        self._resize(value.shape)
        if value.size:
            cl.enqueue_copy(self._queue, self.memory.buffer, bytes_of(value))

    def read(self) -> Array:
        value = np.empty(self.shape, self.dtype)
        if value.size:
            cl.enqueue_copy(self._queue, bytes_of(value), self.memory.buffer)
        return value

    def _resize(self, shape: tuple[int, ...]) -> None:
        self.reserve(math.prod(shape) * self.dtype.itemsize)
        self.shape = shape

    def _copy(self, target: Memory, source: Memory) -> None:
        if self.nbytes:
            cl.enqueue_copy(
                self._queue, target.buffer, source.buffer, byte_count=self.nbytes
            ).wait()
