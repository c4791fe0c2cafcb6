"""Allocates device memory, and moves tensors between it and NumPy."""

import contextlib
import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from clmlc._common.rounding import aligned
from clmlc._common.storage import ARENA_ALIGNMENT
from clmlc.errors import Error
from clmlc.runtime.devices.targets import habits_of, has_own_memory, is_cpu
from clmlc.runtime.dtypes import Array
from clmlc.runtime.layouts import as_stored, row_major, stored_bytes
from clmlc.runtime.memory.pinned import PinnedCopies
from clmlc.runtime.plan import StoredTensor, Texture

_HUGE_PAGE = 2 << 20
_CHANNEL_TYPES = {"float32": cl.channel_type.FLOAT, "float16": cl.channel_type.HALF_FLOAT}
_READ_WRITE = cl.mem_flags.READ_WRITE


@dataclass(frozen=True)
class Memory:
    """A buffer or an image."""

    handle: cl.Buffer | cl.Image
    host: Array | None = None
    """The same bytes, where the host and the device share them."""
    parent: "Memory | None" = None
    """Keeps alive the buffer that this lies over."""

    @property
    def buffer(self) -> cl.Buffer:
        assert isinstance(self.handle, cl.Buffer)
        return self.handle

    def part(self, offset: int, size: int) -> "Memory":
        size = max(size, 1)
        host = None if self.host is None else self.host[offset : offset + size]
        return Memory(self.buffer.get_sub_region(offset, size), host, self)


class Allocator:
    """Creates the memory of one queue's device."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._context = queue.context
        self.largest: int = queue.device.max_mem_alloc_size
        self.alignment: int = max(ARENA_ALIGNMENT, queue.device.mem_base_addr_align // 8)
        """Of the parts of a buffer, in bytes."""
        self.shares_memory = is_cpu(queue.device) and self._host_memory_is_coherent()
        self.avoids_parts = habits_of(queue.device).has_slow_sub_buffers
        self.pinned = PinnedCopies(queue) if has_own_memory(queue.device) else None

    def buffer(self, size: int) -> Memory:
        size = max(size, 1)
        if size > self.largest:
            raise Error(
                f"the model needs {size / 2**20:,.0f} MiB of memory in one piece, and the device "
                f"allows {self.largest / 2**20:,.0f} MiB; use a smaller batch or another device"
            )
        if self.shares_memory:
            return self._over_host_memory(size)
        return Memory(cl.Buffer(self._context, _READ_WRITE, size))

    def image(self, width: int, height: int, dtype: str, texels: Array | None = None) -> Memory:
        flags: Any = _READ_WRITE
        if texels is not None:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        shape = (width, height)
        image = cl.Image(
            self._context, flags, _format(dtype), shape, hostbuf=texels, _through_create_image=True
        )
        return Memory(image)

    def image_over(self, arena: Memory, offset: int, texture: Texture, dtype: str) -> Memory:
        rows = arena.part(offset, texture.row_pitch * texture.height)
        # pyopencl's create_image takes a pitch only together with host memory.
        descriptor = cl.ImageDescriptor()
        descriptor.image_type = cl.mem_object_type.IMAGE2D
        descriptor.shape = (texture.width, texture.height, 1)
        descriptor.pitches = (texture.row_pitch, 0)
        descriptor.buffer = rows.buffer
        image = cl.Image(
            self._context, _READ_WRITE, _format(dtype), desc=descriptor, _through_create_image=True
        )
        return Memory(image, parent=rows)

    def _over_host_memory(self, size: int) -> Memory:
        host = _host_pages(size)
        flags = _READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return Memory(cl.Buffer(self._context, flags, hostbuf=host), host)

    def _host_memory_is_coherent(self) -> bool:
        """Whether the device works on host memory in place. OpenCL allows it to keep a copy."""
        memory = self._over_host_memory(mmap.PAGESIZE)
        assert memory.host is not None
        for value in (1, 2):
            memory.host[0] = value
            cl.enqueue_copy(self._queue, memory.buffer, memory.buffer, byte_count=1, dst_offset=1)
            self._queue.finish()
            if memory.host[1] != value:
                return False
        return True


def _host_pages(size: int) -> Array:
    """Zeroed, aligned bytes. Huge pages spare kernels most of their TLB misses."""
    advice = getattr(mmap, "MADV_HUGEPAGE", None)
    if advice is None or size < _HUGE_PAGE // 2:
        pages, alignment = np.zeros(size + mmap.PAGESIZE, np.uint8), mmap.PAGESIZE
    else:
        try:
            mapping = mmap.mmap(-1, aligned(size, _HUGE_PAGE) + _HUGE_PAGE, mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError(error.strerror) from None
        with contextlib.suppress(OSError):
            mapping.madvise(advice)
        pages, alignment = np.frombuffer(mapping, np.uint8), _HUGE_PAGE
    start = -pages.ctypes.data % alignment
    return pages[start : start + size]


def _format(dtype: str) -> cl.ImageFormat:
    return cl.ImageFormat(cl.channel_order.RGBA, _CHANNEL_TYPES[dtype])


def download(queue: cl.CommandQueue, tensor: StoredTensor, memory: Memory) -> Array:
    """A row-major copy of a tensor in any layout and scope, after the work in the queue."""
    stored = np.empty(stored_bytes(tensor), np.uint8)
    if tensor.texture is not None:
        region = (tensor.texture.width, tensor.texture.height)
        assert isinstance(memory.handle, cl.Image)
        cl.enqueue_copy(queue, stored, memory.handle, origin=(0, 0), region=region)
    elif stored.size:
        cl.enqueue_copy(queue, stored, memory.buffer)
    return row_major(tensor, stored)


def upload(queue: cl.CommandQueue, tensor: StoredTensor, memory: Memory, value: Array) -> None:
    """The reverse of `download`."""
    stored = as_stored(tensor, value)
    if tensor.texture is not None:
        region = (tensor.texture.width, tensor.texture.height)
        assert isinstance(memory.handle, cl.Image)
        cl.enqueue_copy(queue, memory.handle, stored, origin=(0, 0), region=region)
    elif stored.size:
        cl.enqueue_copy(queue, memory.buffer, stored)


def poison(queue: cl.CommandQueue, memory: Memory) -> None:
    """Sets every bit, which is NaN in any floating-point format."""
    if isinstance(memory.handle, cl.Image):
        region = (memory.handle.width, memory.handle.height)
        ones = np.full((*region, memory.handle.element_size), 0xFF, np.uint8)
        cl.enqueue_copy(queue, memory.handle, ones, origin=(0, 0), region=region)
    else:
        cl.enqueue_copy(queue, memory.buffer, np.full(memory.buffer.size, 0xFF, np.uint8))
