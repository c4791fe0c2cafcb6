"""The processes that build some of a plan's programs, and leave them in the caches."""

import contextlib
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Generator, Iterable

import pyopencl as cl

from clmlc._common.cache import DiskCache
from clmlc.runtime.devices import processor
from clmlc.runtime.devices.drivers import is_intel_cpu, is_pocl
from clmlc.runtime.devices.verdicts import can_start_python, child_environment

_MAX_PROCESSES = 4
_OPS_FOR_A_HELPER = 150
"""A graph with fewer seldom has programs enough for one."""
_TIMEOUT_SECONDS = 600


class Helpers:
    def __init__(self, device: cl.Device, cache: DiskCache) -> None:
        self._device, self._cache = device, cache
        self._waiting: list[_Helper] = []

    @property
    def most(self) -> int:
        """How many may work beside this process."""
        known_driver = is_pocl(self._device) or is_intel_cpu(self._device)
        if known_driver and self._cache.limit_bytes and can_start_python():
            return min(processor.usable_cores(), _MAX_PROCESSES) - 1
        return 0

    @property
    def one_is_ready(self) -> bool:
        return bool(self._waiting)

    def expect(self, ops: int) -> None:
        """Starts one while the passes over a graph of this size leave the other cores idle."""
        if ops >= _OPS_FOR_A_HELPER and self.most and not self._waiting:
            with contextlib.suppress(OSError):
                self._waiting.append(_Helper(self._device))

    def dismiss(self) -> None:
        self._waiting.clear()

    @contextlib.contextmanager
    def working_on(self, job: Iterable[bytes | memoryview]) -> Generator[None]:
        """Hands an artifact to a helper, and waits for it when the block ends."""
        helper = self._waiting.pop() if self._waiting else _Helper(self._device)
        try:
            # A pipe holds little, and the helper may still be starting.
            threading.Thread(target=helper.give, args=[b"".join(job)], daemon=True).start()
            yield
            with contextlib.suppress(subprocess.TimeoutExpired):
                helper.process.wait(_TIMEOUT_SECONDS)
        finally:
            helper.stop()


class _Helper:
    """It loads the driver, and then reads the length of its job and the job from its input."""

    def __init__(self, device: cl.Device) -> None:
        command = [sys.executable, "-P", "-m", "clmlc.runtime.execution.build_helper"]
        self.process = subprocess.Popen(
            [*command, device.platform.version, device.name],
            env=child_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.stop = weakref.finalize(self, _stop, self.process, os.getpid())

    def give(self, job: bytes) -> None:
        # A forked child may hold the pipe open, so its end cannot mark that of the job.
        with contextlib.suppress(OSError, ValueError):
            assert self.process.stdin is not None
            self.process.stdin.write(b"%d\n%b" % (len(job), job))
            self.process.stdin.flush()


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        with contextlib.suppress(OSError), process:
            process.kill()
