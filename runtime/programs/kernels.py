"""Kernels, called through ctypes.

pyopencl generates Python code for every kernel object and keeps it in a database in the user's
cache directory. That is slow for hundreds of launches, and fails where the directory is unusable.
"""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from functools import cached_property, partial

import pyopencl as cl

from clmlc.runtime.devices.loader import core_function


class StatusError(Exception):
    """An OpenCL function has returned an error code."""

    def __init__(self, function: str, status: int) -> None:
        name = str(status)
        with contextlib.suppress(ValueError):
            name = cl.status_code.to_string(status)
        super().__init__(f"{function} failed: {name}")


class KernelFunctions:
    """The entry points that launches use."""

    def __init__(self) -> None:
        pointer, count = c_void_p, c_uint32
        self.create = core_function("clCreateKernel", pointer, pointer, c_char_p, pointer)
        self.release = core_function("clReleaseKernel", c_int32, pointer)
        self.set_argument = core_function(
            "clSetKernelArg", c_int32, pointer, count, c_size_t, pointer
        )
        # With no argument types ctypes converts nothing, and `BoundLaunch` has done so in advance.
        self.enqueue = core_function("clEnqueueNDRangeKernel", c_int32)
        self._query = core_function(
            "clGetKernelWorkGroupInfo", c_int32, pointer, pointer, count, c_size_t, pointer, pointer
        )

    @cached_property
    def set_pointer(self) -> Callable[[c_void_p, int, int], int]:
        """Of OpenCL 2.0, so it is looked up only for a device that shares memory."""
        return core_function("clSetKernelArgSVMPointer", c_int32, c_void_p, c_uint32, c_void_p)

    def kernel(self, program: int, name: str) -> c_void_p:
        status = c_int32()
        kernel = c_void_p(self.create(program, name.encode(), byref(status)))
        if status.value:
            raise StatusError(f"clCreateKernel({name})", status.value)
        return kernel

    def limits(self, program: int, name: str, device: cl.Device) -> tuple[int, int]:
        """A kernel's largest work-group and the local memory that it uses; 0 if not known."""
        kernel, items, used = self.kernel(program, name), c_size_t(), c_uint64()
        queries = cl.kernel_work_group_info
        for query, answer in ((queries.WORK_GROUP_SIZE, items), (queries.LOCAL_MEM_SIZE, used)):
            self._query(kernel, device.int_ptr, query, sizeof(answer), byref(answer), None)
        self.release(kernel)
        return items.value, used.value


class BoundLaunch:
    """A kernel with its arguments set, and its grid."""

    def __init__(
        self,
        functions: KernelFunctions,
        queue: cl.CommandQueue,
        program: int,
        name: str,
        arguments: Sequence[cl.Buffer | cl.Image],
        grid: tuple[Sequence[int], Sequence[int]],
    ) -> None:
        self.name = name
        self.kernel = functions.kernel(program, name)
        weakref.finalize(self, functions.release, self.kernel).atexit = False
        self._functions, self._arguments = functions, list(arguments)
        for position, argument in enumerate(arguments):
            self.bind(position, argument)
        global_size, local_size = grid
        sizes = c_size_t * len(global_size)
        self.is_empty = not all(global_size)
        group = sizes(*local_size) if local_size else None
        self.grid = len(global_size), None, sizes(*global_size), group
        """Dimensions, offset, global size and local size, as OpenCL's functions take them."""
        self._keep_alive = queue
        self._enqueue = partial(
            functions.enqueue, c_void_p(queue.int_ptr), self.kernel, *self.grid, 0, None
        )
        self.enqueue: Callable[[], int] = partial(self._enqueue, None)
        """Returns the status, for `check`."""

    def bind(self, position: int, argument: cl.Buffer | cl.Image) -> None:
        """A command buffer that has recorded the launch keeps the old argument."""
        self._arguments[position], handle = argument, c_void_p(argument.int_ptr)
        if code := self._functions.set_argument(
            self.kernel, position, sizeof(handle), byref(handle)
        ):
            raise StatusError(f"clSetKernelArg({self.name}, {position})", code)

    def point(self, position: int, address: int) -> None:
        """Binds the host's memory."""
        if code := self._functions.set_pointer(self.kernel, position, address):
            raise StatusError(f"clSetKernelArgSVMPointer({self.name}, {position})", code)

    @property
    def global_size(self) -> list[int]:
        return self.grid[2][:]

    def resize(self, global_size: Sequence[int]) -> None:
        """A command buffer that has recorded the launch keeps the old grid."""
        self.grid[2][:] = global_size

    def enqueue_with_event(self) -> cl.Event:
        event = c_void_p()
        self.check(self._enqueue(byref(event)))
        return cl.Event.from_int_ptr(event.value or 0, retain=False)

    def check(self, status: int) -> None:
        if status:
            raise StatusError(f"clEnqueueNDRangeKernel({self.name})", status)
