"""Collects the rows of a profile while a run goes on."""

import contextlib
import functools
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyopencl as cl

from clmlc.runtime.plan import Plan
from clmlc.runtime.profiling.profile import Profile, Row, with_waits


@dataclass
class _Trace:
    """What a run notes. Making rows of it is left until someone asks, to keep the run honest."""

    origin_ns: int = field(default_factory=time.perf_counter_ns)
    intervals: list[Row] = field(default_factory=list[Row])
    events: list[tuple[Row, str, cl.Event, int]] = field(default_factory=list[Any])

    def profile(self, device: str, target: str, precision: str, wall_ns: int) -> Profile:
        programs: dict[str, int] = {}
        # No command was queued before the host asked, so the tightest such bound aligns the clocks.
        offsets = (enqueued - event.profile.queued for _, _, event, enqueued in self.events)
        offset = max(offsets, default=0) - self.origin_ns
        kernels = [
            replace(
                row,
                start_ns=max(event.profile.start + offset, 0),
                duration_ns=max(event.profile.end - event.profile.start, 0),
                program=programs.setdefault(source, len(programs)),
            )
            for row, source, event, _ in self.events
        ]
        rows = with_waits(_innermost(self.intervals + kernels), wall_ns)
        return Profile(device, target, precision, wall_ns, rows, tuple(programs))


class Profiler:
    """Puts device events and host intervals on one timeline."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self._trace = _Trace()
        self._calls: list[Row] = []

    def add_event(self, row: Row, source: str, event: cl.Event, enqueued_ns: int) -> None:
        """`enqueued_ns` is the host's clock just before the command was enqueued."""
        self._trace.events.append((self._in_context(row), source, event, enqueued_ns))

    def add_interval(self, row: Row, start_ns: int, stop_ns: int) -> None:
        start = start_ns - self._trace.origin_ns
        row = replace(row, start_ns=start, duration_ns=stop_ns - start_ns)
        self._trace.intervals.append(self._in_context(row))

    @contextlib.contextmanager
    def call(self, row: Row) -> Generator[None]:
        """Times a call. What happens inside it has rows of its own, and it keeps the remainder."""
        start = time.perf_counter_ns()
        self._calls.append(row)
        yield
        self._calls.pop()
        self.add_interval(row, start, time.perf_counter_ns())

    def add_part_of_call(self, nodes: Sequence[str], start_ns: int, stop_ns: int) -> None:
        row = replace(self._calls[-1], name=", ".join(nodes), nodes=tuple(nodes), bytes=0)
        self.add_interval(row, start_ns, stop_ns)

    def stop(self, device: str, plan: Plan) -> Callable[[], Profile]:
        wall = time.perf_counter_ns() - self._trace.origin_ns
        summary = device, plan.target.name, plan.precision, wall
        return functools.cache(functools.partial(self._trace.profile, *summary))

    def _in_context(self, row: Row) -> Row:
        """A body numbers its own tensors, so its rows take the dataflow of the outermost call."""
        if not self._calls:
            return row
        return replace(row, reads=self._calls[0].reads, writes=self._calls[0].writes)


def _innermost(rows: list[Row]) -> list[Row]:
    """Cuts out of each call's row the time of the rows inside it, so that none is counted twice."""
    result: list[Row] = []
    open_calls: list[Row] = []
    now = 0

    def fill_until(time_ns: int) -> None:
        nonlocal now
        while open_calls and now < time_ns:
            call = open_calls[-1]
            stop = min(call.stop_ns, time_ns)
            if stop > now:
                share = call.bytes * (stop - now) // call.duration_ns
                result.append(replace(call, start_ns=now, duration_ns=stop - now, bytes=share))
                now = stop
            if call.stop_ns <= time_ns:
                open_calls.pop()
        now = max(now, time_ns)

    for row in sorted(rows, key=lambda row: (row.start_ns, -row.duration_ns)):
        fill_until(row.start_ns)
        if row.kind == "call":
            open_calls.append(row)
        else:
            result.append(row)
            now = max(now, row.stop_ns)
    fill_until(max((row.stop_ns for row in rows), default=0))
    return result
