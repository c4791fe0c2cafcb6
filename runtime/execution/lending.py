"""Kernels that read the caller's arrays and write new ones, where a device shares host memory."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from ctypes import addressof, c_char
from itertools import pairwise
from typing import Any

import numpy as np
import pyopencl as cl

from clmlc.runtime.devices.targets import is_cpu
from clmlc.runtime.dtypes import Array, dtype_named
from clmlc.runtime.memory.allocator import Memory
from clmlc.runtime.plan import Launch, Plan
from clmlc.runtime.programs.kernels import BoundLaunch

_LEAST_BYTES = 8 << 10
"""A smaller array is copied in the time that it takes to bind one."""
_CACHE_LINE = 64

Uses = Mapping[int, Sequence[tuple[BoundLaunch, int]]]
"""For each tensor, the launches that have it as an argument, and where."""


def can_lend(plan: Plan, device: cl.Device) -> bool:
    """Only a CPU target's kernels assume nothing of a buffer's alignment."""
    if plan.target.kind == "cpu" and is_cpu(device) and all(type(x) is Launch for x in plan.steps):
        with contextlib.suppress(cl.Error):
            return bool(device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)
    return False


class Loans:
    """The inputs and outputs whose kernels are bound to arrays, and not to their own buffers."""

    def __init__(self, plan: Plan, uses: Uses, memory: Mapping[int, Memory]) -> None:
        self._uses, self._memory = uses, memory
        inputs = {port.tensor for port in plan.inputs}
        outputs = {port.tensor for port in plan.outputs}
        tied = {name for tie in plan.ties for name in (tie.input, tie.output)}
        kept = {port.tensor for port in (*plan.inputs, *plan.outputs) if port.name in tied}
        kept |= {check.tensor for check in plan.checks}
        self._dtypes = {
            index: dtype_named(plan.tensors[index].dtype)
            for index in ((inputs ^ outputs) - kept) & uses.keys()
        }
        """Of the tensors that may be lent."""
        self._lent: set[int] = set()

    def split(self, launches: Sequence[BoundLaunch]) -> list[tuple[list[int], list[BoundLaunch]]]:
        """Cuts before the first use of each tensor that may be lent, and names those tensors.

        The device can then work on one part while the host binds the arrays of the next.
        """
        order = {launch: number for number, launch in enumerate(launches)}
        firsts: dict[int, list[int]] = {0: []}
        for tensor in self._dtypes:
            if used := [order[launch] for launch, _ in self._uses[tensor] if launch in order]:
                firsts.setdefault(min(used), []).append(tensor)
        cuts = pairwise([*sorted(firsts), len(launches)])
        return [(firsts[start], list(launches[start:stop])) for start, stop in cuts]

    def can_take(self, tensor: int, value: Any) -> bool:
        """Whether kernels can read `value` where it is."""
        if type(value) is np.ndarray and tensor in self._dtypes and value.nbytes >= _LEAST_BYTES:
            flags = value.flags
            return flags.c_contiguous and flags.aligned and value.dtype.isnative
        return False

    def take(self, tensor: int, value: Array) -> None:
        self._point(tensor, value.ctypes.data)

    def give(self, tensor: int, shape: tuple[int, ...]) -> Array | None:
        """A new array for kernels to write, unless they are to write the tensor's buffer."""
        dtype = self._dtypes[tensor]
        if (nbytes := math.prod(shape) * dtype.itemsize) < _LEAST_BYTES:
            self.recall(tensor)
            return None
        room = np.empty(nbytes + _CACHE_LINE, np.uint8)
        address = addressof(c_char.from_buffer(room.data))
        offset = -address % _CACHE_LINE
        self._point(tensor, address + offset)
        return np.ndarray(shape, dtype, room, offset)

    def recall(self, tensor: int) -> None:
        """Binds the tensor's own buffer again."""
        if tensor in self._lent:
            self._lent.remove(tensor)
            for launch, position in self._uses[tensor]:
                launch.bind(position, self._memory[tensor].handle)

    def recall_all(self) -> None:
        for tensor in list(self._lent):
            self.recall(tensor)

    def _point(self, tensor: int, address: int) -> None:
        self._lent.add(tensor)
        for launch, position in self._uses[tensor]:
            launch.point(position, address)
