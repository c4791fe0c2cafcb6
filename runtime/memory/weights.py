"""Keeps one copy of each constant, however many plans use it."""

from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import pyopencl as cl

from clmlc._common.mapped import pieces, release, spooled
from clmlc._common.rounding import aligned
from clmlc.runtime.dtypes import Array, bytes_of
from clmlc.runtime.memory.allocator import Allocator, Memory
from clmlc.runtime.plan import Call, Launch, Plan, StoredTensor

_SLAB_BYTES = 256 << 20


@dataclass(frozen=True)
class _Key:
    constant: str
    image: tuple[int, int, str] | None


def _key(tensor: StoredTensor) -> _Key:
    texture = tensor.texture
    return _Key(tensor.constant, texture and (texture.width, texture.height, tensor.dtype))


class Weights:
    """A constant lives for as long as some loaded plan holds it."""

    def __init__(self, allocator: Allocator, queue: cl.CommandQueue) -> None:
        self._allocator = allocator
        self._queue = queue
        self._on_device = WeakValueDictionary[_Key, Memory]()
        self._on_host = WeakValueDictionary[str, Array]()

    def upload(self, plan: Plan) -> dict[int, Memory]:
        """The memory of each constant tensor that kernels read, in order of first use."""
        launches = (step for step in plan.steps if isinstance(step, Launch))
        used = dict.fromkeys(index for launch in launches for index in launch.arguments)
        keys = {i: _key(plan.tensors[i]) for i in used if plan.tensors[i].storage == "constant"}
        held: dict[_Key, Memory] = {}
        missing: dict[_Key, int] = {}
        for index, key in keys.items():
            if (memory := held.get(key) or self._on_device.get(key)) is not None:
                held[key] = memory
            elif key.image is not None:
                held[key] = self._allocator.image(
                    *key.image, bytes_of(plan.constants[key.constant])
                )
                release(plan.constants[key.constant])
            else:
                sizes = (plan.tensors[index].nbytes, plan.constants[key.constant].nbytes, 1)
                missing[key] = max(missing.get(key, 0), *sizes)
        for slab in self._slabs(missing):
            held |= self._upload_slab(plan, slab)
        self._on_device.update(held)
        return {index: held[key] for index, key in keys.items()}

    def share(self, plan: Plan) -> Plan:
        """`plan` with this session's copies of its constants, so that its own can be freed."""
        constants = {key: self._host_copy(key, array) for key, array in plan.constants.items()}
        steps = tuple(
            replace(step, bodies=tuple(map(self.share, step.bodies)))
            if isinstance(step, Call)
            else step
            for step in plan.steps
        )
        return replace(plan, constants=constants, steps=steps)

    def _host_copy(self, key: str, array: Array) -> Array:
        held = self._on_host.get(key)
        if held is None:
            memory = self._on_device.get(_Key(key, None))
            if memory is not None and memory.host is not None:
                held = memory.host[: array.nbytes].view(array.dtype).reshape(array.shape)
            else:
                held = spooled(array)
            held.flags.writeable = False
            self._on_host[key] = held
        return held

    def _padded(self, size: int) -> int:
        return aligned(size, self._allocator.alignment)

    def _slabs(self, sizes: dict[_Key, int]) -> list[dict[_Key, int]]:
        """Constants share large allocations, which can have huge pages."""
        slabs: list[dict[_Key, int]] = []
        room = 0
        for key, size in sizes.items():
            if self._padded(size) > room:
                slabs.append({})
                room = (
                    0 if self._allocator.avoids_parts else min(_SLAB_BYTES, self._allocator.largest)
                )
            slabs[-1][key] = size
            room -= self._padded(size)
        return slabs

    def _upload_slab(self, plan: Plan, sizes: dict[_Key, int]) -> dict[_Key, Memory]:
        slab = self._allocator.buffer(sum(self._padded(size) for size in sizes.values()))
        parts: dict[_Key, Memory] = {}
        offset = 0
        for key, size in sizes.items():
            array = plan.constants[key.constant]
            parts[key] = part = slab if self._allocator.avoids_parts else slab.part(offset, size)
            self._write(part, array)
            offset += self._padded(size)
        return parts

    def _write(self, memory: Memory, array: Array) -> None:
        start = 0
        for piece in pieces(array):
            if memory.host is not None:
                memory.host[start : start + piece.size] = piece
            elif piece.size:
                cl.enqueue_copy(self._queue, memory.buffer, piece, dst_offset=start)
            start += piece.size
