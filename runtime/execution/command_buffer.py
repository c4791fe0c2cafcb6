"""cl_khr_command_buffer, which pyopencl does not bind, through ctypes."""

import functools
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int32, c_uint32, c_void_p

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices.loader import device_number, extension_function, extension_revision
from clmlc.runtime.programs.kernels import BoundLaunch

EXTENSION = "cl_khr_command_buffer"
_REQUIRED_QUEUE_PROPERTIES = 0x12AA


class CommandBuffers:
    """The extension's entry points for one queue."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        bind = functools.partial(extension_function, queue.device.platform)
        pointer, count = c_void_p, c_uint32
        self.queue = queue
        self.create = bind("clCreateCommandBufferKHR", pointer, count, pointer, pointer, pointer)
        self.add_kernel = bind(
            "clCommandNDRangeKernelKHR",
            c_int32,
            *(pointer, pointer, pointer, pointer),  # Command buffer, queue, properties, kernel.
            *(count, pointer, pointer, pointer),  # Dimensions, offset, global and local size.
            *(count, pointer, POINTER(c_uint32), pointer),  # Wait list, sync point, mutable handle.
        )
        self.finalize = bind("clFinalizeCommandBufferKHR", c_int32, pointer)
        self.enqueue = bind(
            "clEnqueueCommandBufferKHR", c_int32, count, pointer, pointer, count, pointer, pointer
        )
        self.release = bind("clReleaseCommandBufferKHR", c_int32, pointer)

    @staticmethod
    def of(queue: cl.CommandQueue) -> "CommandBuffers | None":
        """None unless the driver has a revision that is known to fit, and accepts the queue."""
        revision = extension_revision(queue.device, EXTENSION)
        if revision is None or not is_known_revision(revision):
            return None
        if device_number(queue.device, _REQUIRED_QUEUE_PROPERTIES) & ~queue.properties:
            return None
        try:
            return CommandBuffers(queue)
        except LookupError:
            return None


class CommandBuffer:
    """Launches recorded once. A replay must have finished before the next one starts."""

    def __init__(self, api: CommandBuffers, launches: Sequence[BoundLaunch]) -> None:
        self._api = api
        self._launches = launches  # The recording uses these kernels.
        status = c_int32()
        self._handle = api.create(1, byref(c_void_p(api.queue.int_ptr)), None, byref(status))
        _check(status.value, "create")
        self.release = weakref.finalize(self, api.release, self._handle)
        self.release.atexit = False
        previous = None
        for launch in launches:
            previous = self._record(launch, previous)
        _check(api.finalize(self._handle), "finalize")

    def __call__(self) -> None:
        _check(self._api.enqueue(0, None, self._handle, 0, None, None), "enqueue")

    def _record(self, launch: BoundLaunch, after: c_uint32 | None) -> c_uint32:
        """Early revisions do not promise order within a recording, so each launch waits."""
        wait_list = (0, None) if after is None else (1, byref(after))
        done = c_uint32()
        status = self._api.add_kernel(
            self._handle, None, None, launch.kernel, *launch.grid, *wait_list, byref(done), None
        )
        _check(status, "record a kernel in")
        return done


def is_known_revision(revision: tuple[int, int, int]) -> bool:
    """Whether the five functions used here have the signatures that they are bound with.

    Revision 0.9.5 added an argument to other recording calls, which is why only kernels are
    recorded. A provisional revision after 0.9.8 might change these too.
    """
    return (0, 9, 0) <= revision <= (0, 9, 8) or revision[0] == 1


def _check(status: int, action: str) -> None:
    if status:
        raise Error(
            f"the driver could not {action} a command buffer (status {status}); "
            'pass replay="launch-list"'
        )
