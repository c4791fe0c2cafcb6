"""The values of a loaded plan's tensors, and the ways into and out of them."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
import pyopencl as cl

from clmlc.runtime.dtypes import Array, dtype_named, is_device_array
from clmlc.runtime.layouts import as_stored, row_major, stored_bytes
from clmlc.runtime.memory.allocator import Memory, download, upload
from clmlc.runtime.memory.pinned import PinnedCopies
from clmlc.runtime.plan import Plan, StoredTensor
from clmlc.runtime.profiling.profile import Row
from clmlc.runtime.profiling.profiler import Profiler
from clmlc.runtime.resizing import Numbers, shape_at, tensor_at


class Values:
    """Reads and writes row-major tensors. The queue must be idle, except for `download`."""

    def __init__(
        self,
        plan: Plan,
        memory: dict[int, Memory],
        queue: cl.CommandQueue,
        pinned: PinnedCopies | None,
    ) -> None:
        self._pinned = pinned
        self._fetched: dict[int, Array] = {}
        self._plan = plan
        self._memory = memory
        self._queue = queue
        self.on_host: dict[int, Any] = {}
        """The host values of the run in progress."""
        self._numbers: Numbers | None = None
        self._tensors: dict[int, StoredTensor] = {}
        self._views: dict[int, Array | None] = {}

    def resize(self, numbers: Numbers) -> None:
        """For the runs to come. A tensor whose shape stays keeps its view."""
        self._numbers = numbers
        for index, known in list(self._tensors.items()):
            if known.shape != shape_at(self._plan, index, numbers):
                del self._tensors[index]
                self._views.pop(index, None)

    def tensor(self, index: int) -> StoredTensor:
        if index not in self._tensors:
            self._tensors[index] = tensor_at(self._plan, index, self._numbers)
        return self._tensors[index]

    def move(self, places: Mapping[int, Memory]) -> None:
        self._memory |= places
        self._views.clear()

    def _view(self, index: int) -> Array | None:
        """The tensor itself, where the host shares its memory."""
        if index not in self._views:
            tensor, host = self.tensor(index), self._memory[index].host
            self._views[index] = None if host is None or tensor.block else row_major(tensor, host)
        return self._views[index]

    def write(self, index: int, value: Any, profiler: Profiler | None) -> None:
        """`value` has the tensor's shape and dtype, in any strides and byte order."""
        tensor = self.tensor(index)
        if tensor.storage == "host":
            self.on_host[index] = value.get() if is_device_array(value) else value
            return
        if not value.size:
            return
        start = time.perf_counter_ns() if profiler else 0
        if is_device_array(value):
            cl.enqueue_copy(
                self._queue,
                self._memory[index].buffer,
                value.base_data,
                byte_count=value.nbytes,
                src_offset=value.offset,
            ).wait()
        elif (view := self._view(index)) is not None:
            view[...] = value
        elif self._pinned and tensor.texture is None:
            self._pinned.send(self._memory[index].buffer, as_stored(tensor, value))
        else:
            upload(self._queue, tensor, self._memory[index], value)
        if profiler:
            self._queue.finish()
            profiler.add_interval(self._transfer(index, True), start, time.perf_counter_ns())

    def finish(self, wanted: Iterable[int]) -> None:
        """Waits for the queue. A card sends these tensors first, for the next `read` of each."""
        if self._pinned is None:
            self._queue.finish()
            return
        tensors = {index: self.tensor(index) for index in wanted}
        sizes = {
            index: size
            for index, tensor in tensors.items()
            if tensor.storage in ("input", "output", "arena") and (size := stored_bytes(tensor))
        }
        stored = self._pinned.fetch([(self._memory[i].buffer, n) for i, n in sizes.items()])
        self._fetched = {i: row_major(tensors[i], x) for i, x in zip(sizes, stored, strict=True)}

    def end_run(self) -> None:
        self.on_host.clear()
        self._fetched.clear()

    def read(self, index: int, profiler: Profiler | None) -> Any:
        """A host value, a read-only constant, or a new array."""
        if index in self._fetched:
            return self._fetched.pop(index)
        tensor = self.tensor(index)
        if tensor.storage in ("host", "constant"):
            return self.download(index)
        start = time.perf_counter_ns() if profiler else 0
        view = self._view(index)
        value = self.download(index) if view is None else view.copy()
        if profiler:
            profiler.add_interval(self._transfer(index, False), start, time.perf_counter_ns())
        return value

    def read_output(self, index: int, profiler: Profiler | None) -> Any:
        """A value that shares no memory with the plan or with the caller's inputs."""
        value = self.read(index, profiler)
        shared = self.tensor(index).storage in ("host", "constant")
        return _copied(value) if shared else value

    def read_on_device(self, index: int, profiler: Profiler | None) -> Any:
        """A new pyopencl array. Values that have no such form stay on the host."""
        import pyopencl.array

        tensor = self.tensor(index)
        if tensor.storage in ("host", "constant"):
            value = self.read_output(index, profiler)
            if not isinstance(value, np.ndarray) or cast(Array, value).dtype.kind not in "biuf":
                return cast(Any, value)
            return pyopencl.array.to_device(self._queue, cast(Array, value))
        array = pyopencl.array.Array(self._queue, tensor.shape, dtype_named(tensor.dtype))
        if array.size:
            start = time.perf_counter_ns()
            source, target = self._memory[index].buffer, cast(cl.Buffer, array.base_data)
            cl.enqueue_copy(self._queue, target, source, byte_count=stored_bytes(tensor)).wait()
            if profiler:
                profiler.add_interval(self._transfer(index, False), start, time.perf_counter_ns())
        return array

    def download(self, index: int) -> Any:
        """Any live tensor in row-major order, whatever its layout and scope."""
        tensor = self.tensor(index)
        if tensor.storage == "host":
            return self.on_host[index]
        if tensor.storage == "constant":
            return row_major(tensor, self._plan.constants[tensor.constant])
        return download(self._queue, tensor, self._memory[index])

    def _transfer(self, index: int, inwards: bool) -> Row:
        tensor = self.tensor(index)
        ports = self._plan.inputs if inwards else self._plan.outputs
        name = next((port.name for port in ports if port.tensor == index), tensor.name)
        return Row(
            f"{'write' if inwards else 'read'} {name or f'tensor {index}'}",
            "transfer",
            0,
            0,
            scope=tensor.scope,
            bytes=stored_bytes(tensor),
            reads=() if inwards else (index,),
            writes=(index,) if inwards else (),
        )


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [_copied(item) for item in cast(list[Any], value)]
    return cast(Array, value).copy() if isinstance(value, np.ndarray) else value
