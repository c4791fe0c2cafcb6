"""Packs blocks with known lifetimes into one address range. Free of xDSL."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from clmlc._common.rounding import aligned

_GOOD = 1.05
_ACCEPTABLE = 1.25
_ATTEMPTS = 24
_PLACEMENT_BUDGET = 10_000
"""Once this many blocks have been placed in all, an acceptable result will do."""


@dataclass(frozen=True)
class Request:
    """`size` bytes from the step `first` to the step `last`, inclusive."""

    size: int
    first: int
    last: int
    alignment: int = 1


class Spans:
    """A set of integers, kept as the sorted ends of its half-open runs."""

    def __init__(self) -> None:
        self._ends: list[int] = []

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._ends[::2], self._ends[1::2], strict=True)

    def add(self, start: int, stop: int) -> None:
        low, high = bisect_left(self._ends, start), bisect_right(self._ends, stop)
        self._ends[low:high] = [start] * (1 - low % 2) + [stop] * (1 - high % 2)

    def overlaps(self, start: int, stop: int) -> bool:
        position = bisect_right(self._ends, start)
        return position % 2 == 1 or position != bisect_left(self._ends, stop)


class _Occupancy:
    """The addresses in use over time, as a segment tree, so that a query reads few runs."""

    def __init__(self, steps: int):
        self._leaves = 1 << steps.bit_length()
        self._throughout: defaultdict[int, Spans] = defaultdict(Spans)
        self._at_times: defaultdict[int, Spans] = defaultdict(Spans)

    def _nodes(self, request: Request) -> tuple[list[int], set[int]]:
        """The nodes that make up the lifetime, and those that hold either of its ends."""
        first, last = request.first + self._leaves, request.last + self._leaves
        around = {end >> up for end in (first, last) for up in range(self._leaves.bit_length())}
        within: list[int] = []
        while first <= last:
            if first % 2 == 1:
                within.append(first)
            if last % 2 == 0:
                within.append(last)
            first, last = (first + 1) // 2, (last - 1) // 2
        return within, around

    def place(self, request: Request, offset: int | None = None) -> int:
        """Takes the addresses from `offset`, or else the lowest that are free for long enough."""
        within, around = self._nodes(request)
        if offset is None:
            taken = [self._at_times[node] for node in within if node in self._at_times]
            taken += [self._throughout[node] for node in around if node in self._throughout]
            offset = _lowest_gap(sorted(run for spans in taken for run in spans), request)
        for node in within:
            self._throughout[node].add(offset, offset + request.size)
        for node in around.union(within):
            self._at_times[node].add(offset, offset + request.size)
        return offset


def _lowest_gap(runs: Iterable[tuple[int, int]], request: Request) -> int:
    offset = 0
    for start, stop in runs:
        if start - offset >= request.size:
            break
        offset = max(offset, aligned(stop, request.alignment))
    return offset


def lower_bound(requests: Iterable[Request]) -> int:
    """The most bytes that are live at once, which no packing can beat."""
    changes: defaultdict[int, int] = defaultdict(int)
    for request in requests:
        changes[request.first] += request.size
        changes[request.last + 1] -= request.size
    return max(accumulate(changes[step] for step in sorted(changes)), default=0)


def pack(requests: Sequence[Request], fixed: Sequence[tuple[Request, int]] = ()) -> list[int]:
    """An offset for each request, clear of the others and of the `fixed` ones while it lives.

    Blocks are placed greedily, the largest first. While the result is far from the lower bound,
    those that stuck out are moved ahead and all are placed again.
    """
    everything = [*requests, *(request for request, _ in fixed)]
    steps = max((request.last for request in everything), default=0)
    bound = max([lower_bound(everything), *(at + each.size for each, at in fixed)])
    priorities = [float(request.size) for request in requests]
    best: tuple[int, list[int]] | None = None
    for attempt in range(1, _ATTEMPTS + 1):
        occupancy = _Occupancy(steps)
        for request, offset in fixed:
            occupancy.place(request, offset)
        offsets = [0] * len(requests)
        for index in sorted(
            range(len(requests)), key=lambda i: (-priorities[i], requests[i].first)
        ):
            if requests[index].size:
                offsets[index] = occupancy.place(requests[index])
        ends = [offset + each.size for offset, each in zip(offsets, requests, strict=True)]
        if best is None or max(ends, default=0) < best[0]:
            best = max(ends, default=0), offsets
        is_tired = attempt * len(everything) >= _PLACEMENT_BUDGET
        if best[0] <= bound * (_ACCEPTABLE if is_tired else _GOOD):
            break
        priorities = [
            priority * 1.5 if end > bound * _GOOD else priority
            for priority, end in zip(priorities, ends, strict=True)
        ]
    assert best is not None
    return best[1]
