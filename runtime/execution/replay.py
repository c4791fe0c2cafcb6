"""Record and replay: the session extension that repeats a sequence of launches cheaply."""

import contextlib
import time
from collections.abc import Callable, Sequence
from weakref import WeakSet

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices.drivers import is_intel_cpu
from clmlc.runtime.devices.selection import describe
from clmlc.runtime.devices.targets import habits_of
from clmlc.runtime.execution.command_buffer import EXTENSION, CommandBuffer, CommandBuffers
from clmlc.runtime.programs.kernels import BoundLaunch

MODES = ("auto", "command-buffer", "launch-list")
TRIALS = 6
_WARM_UP_RUNS = 2

Recording = Callable[[], None]
"""Enqueues the recorded launches."""


class Replay:
    """Makes the recordings of one session."""

    def __init__(self, queue: cl.CommandQueue, mode: str = "auto") -> None:
        if mode not in MODES:
            raise Error(f"unknown replay mode {mode!r}; choose {', '.join(MODES)}")
        self.mode = mode
        self._queue, self._habits = queue, habits_of(queue.device)
        # Intel's CPU runtime (2026.2) leaks 2 KB a kernel at each replay, and is no faster for it.
        wanted = mode == "command-buffer" or (mode == "auto" and not is_intel_cpu(queue.device))
        self._api = CommandBuffers.of(queue) if wanted else None
        self._command_buffers = WeakSet[CommandBuffer]()
        if mode == "command-buffer" and self._api is None:
            raise Error(
                f'{describe(queue.device)} has no usable {EXTENSION}; leave replay at "auto"'
            )

    @property
    def command_buffers(self) -> int:
        """How many the session holds now."""
        return len(self._command_buffers)

    @property
    def may_keep_arguments(self) -> bool:
        """Whether a recording may keep the arguments that its launches had when it was made."""
        return self._api is not None

    def record(self, launches: Sequence[BoundLaunch], *, resizable: bool = False) -> Recording:
        """A `resizable` recording follows changes to the launches' grids."""
        if resizable:
            return self._launch_list(launches)
        if self.mode == "command-buffer":
            return self._command_buffer(launches)
        launch_list = self._launch_list(launches)
        if self._api is None or len(launches) < 2:
            return launch_list
        return Race(launch_list, lambda: self._command_buffer(launches), self._queue.finish)

    def close(self) -> None:
        for command_buffer in list(self._command_buffers):
            command_buffer.release()
        self._command_buffers.clear()

    def _launch_list(self, launches: Sequence[BoundLaunch]) -> Recording:
        flush, flushes_after = self._queue.flush, self._habits.flushes_after
        steps = [(launch, flushes_after(count)) for count, launch in enumerate(launches, 1)]

        def replay() -> None:
            for launch, flushes in steps:
                if status := launch.enqueue():
                    launch.check(status)
                if flushes:
                    flush()

        return replay

    def _command_buffer(self, launches: Sequence[BoundLaunch]) -> CommandBuffer:
        assert self._api is not None
        command_buffer = CommandBuffer(self._api, launches)
        self._command_buffers.add(command_buffer)
        return command_buffer


class Race:
    """Alternates two recordings over the first runs, and then keeps to the faster one."""

    def __init__(
        self,
        safe: Recording,
        make_rival: Callable[[], Recording],
        finish: Callable[[], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._recordings = [safe]
        self._make_rival = make_rival
        self._finish = finish
        self._clock = clock
        self._times: tuple[list[float], list[float]] = ([], [])
        self._runs = 0

    def __call__(self) -> None:
        self._runs += 1
        if self._runs == _WARM_UP_RUNS + 1:
            with contextlib.suppress(Error):  # If the driver refuses, the safe way stays.
                self._recordings.append(self._make_rival())
        if len(self._recordings) == 1:
            self._recordings[0]()
        else:
            self._trial(self._runs % 2)

    def _trial(self, turn: int) -> None:
        start = self._clock()
        self._recordings[turn]()
        self._finish()
        self._times[turn].append(self._clock() - start)
        if min(map(len, self._times)) >= TRIALS:
            del self._recordings[0 if min(self._times[1]) < min(self._times[0]) else 1]
