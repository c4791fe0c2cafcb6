"""What a group costs on a CPU, where a chunk's intermediates should fit one core's cache."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from math import prod

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.formula import arithmetic_cost, walk
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.staging import RESERVED_LOCAL_BYTES
from clmlc.passes.compute import machine
from clmlc.passes.compute.dataflow import FlowTensor
from clmlc.passes.compute.grouping.any_size import has_constant_chunks
from clmlc.passes.compute.grouping.chunks import Box, Cut, Member, Part, overlap, volume
from clmlc.passes.compute.patterns import extent, loop_loads, scatters_lanes
from clmlc.target import Target

_CHUNKS_PER_CORE = (1, 2, 3, 4, 7, 14)
_SMALL_CHUNKS = (1, 2, 4, 6, 12)
"""Sizes, in points or vectors, at which a chunk may fit the first-level cache."""
_MAX_DOUBLINGS = 8
_MAX_BATCH_AXES = 2
_STREAMING_BYTES = 512
"""A shorter run is over before the hardware has started to fetch ahead."""


class CpuCosts:
    """Times are in cycles of the slowest core."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._summary = cache(_summarise)

    def chunkings(self, last: Member) -> Iterator[tuple[Cut, ...]]:
        """One axis is cut, under leading axes, such as batch and head, that are taken singly."""
        leading: tuple[Cut, ...] = ()
        yield leading
        for depth in range(_MAX_BATCH_AXES + 1):
            axes = last.stage.axes[depth:]
            for axis in axes:
                for cut in self._cuts(last, axis, prod(cut.count for cut in leading)):
                    yield (*leading, cut)
            if len(axes) < 3 or axes[0] == last.vector:
                return
            leading = (*leading, Cut.of(axes[0], axes[0].extent, 1))
            yield leading

    def _cuts(self, last: Member, axis: Axis, outer: int) -> list[Cut]:
        unit = last.stage.schedule.lanes if axis == last.vector else 1
        units, cores = ceil_div(axis.extent, unit), self._target.compute_units
        counts = {2, 4, *(ceil_div(cores * n, outer) for n in _CHUNKS_PER_CORE)}
        sizes = {ceil_div(units, count) for count in counts} | {*_SMALL_CHUNKS}
        # An axis as long as a sound's needs the sizes in between too.
        between = (_SMALL_CHUNKS[-1] << n for n in range(1, _MAX_DOUBLINGS + 1))
        sizes.update(size for size in between if size * max(counts) < units)
        return [Cut.of(axis, units * unit, size * unit) for size in sorted(sizes) if size < units]

    def costs(self, parts: Iterator[Part], cuts: Sequence[Cut]) -> Iterator[float]:
        """The cost of the group as each earlier member joins it."""
        target, chunks = self._target, prod(cut.count for cut in cuts)
        rounds = ceil_div(chunks, target.compute_units)
        launch = target.rates.cpu_launch_cycles + (target.rates.fork_cycles if chunks > 1 else 0)
        cycles = scratch = written = 0.0
        is_constant = True
        read: dict[FlowTensor, tuple[float, int]] = {}
        copies: dict[FlowTensor, float] = {}
        for position, part in enumerate(parts):
            member = part.member
            work = self._cycles(part)
            cycles += work
            read.pop(member.result, None)
            stored = _bytes(member, member.result, part.box)
            if not position:
                stored = member.result.size * member.itemsizes[member.result] / chunks
            if part.escapes:
                written += stored * _scattering(part, target)
                if position and overlap(cuts):  # It is stored to scratch too.
                    cycles += stored / target.rates.l2_bytes_per_cycle
            if member.result in copies and not part.escapes:
                cycles -= copies[member.result]  # It is produced already padded.
            elif position:
                scratch += stored
                is_constant = is_constant and _has_constant_size(part, target)
            if member.padded is not None and position:
                copies[member.padded] = work
            for tensor in part.reads:
                read[tensor] = max(_footprint(part, tensor, cuts), read.get(tensor, (0, 1)))
            if scratch > 2 * target.l2_bytes:
                return
            traffic = _Traffic(read, scratch, written, rounds, target)
            busy = machine.with_traffic(rounds * cycles, traffic.prefetched, target)
            # A faster core can take more of the chunks only if their scratch is in local memory.
            is_local = is_constant and scratch <= target.local_memory_bytes - RESERVED_LOCAL_BYTES
            waiting = target.rates.straggling / (rounds if is_local else 1)
            yield launch + (busy + traffic.stalls) * (1 + waiting)

    def _cycles(self, part: Part) -> float:
        member, lanes = part.member, part.member.stage.schedule.lanes
        rates = self._target.rates
        outer, term, depth, sweep = self._summary(member)
        sizes = {a: part.spans[a].size if a in part.spans else a.extent for a in member.stage.axes}
        if member.vector in sizes and member.vector is not None:
            sizes[member.vector] = ceil_div(sizes[member.vector], lanes)
        elif member.vector is not None:
            depth = depth // lanes + 8
        points = prod(sizes.values())
        if not member.is_contraction or member.vector is None:
            return (
                points * (outer + term * depth) / rates.vector_instructions_per_cycle
                + rates.stage_setup_cycles
            )
        rows, vectors = prod(sizes[axis] for axis in sweep), sizes[member.vector]
        products = (
            points // (rows * vectors) * machine.product_cycles(rows, vectors, depth, self._target)
        )
        return products * term + points * outer / rates.vector_instructions_per_cycle


class _Traffic:
    """What one core moves to and from beyond its first-level cache."""

    def __init__(
        self,
        read: Mapping[FlowTensor, tuple[float, int]],
        scratch: float,
        written: float,
        rounds: int,
        target: Target,
    ) -> None:
        budget, rates = machine.cache_budget(target), target.rates
        # What successive chunks read is fetched once if it stays in the cache beside the scratch.
        shared = sum(nbytes for nbytes, repeats in read.values() if repeats > 1)
        evicted = _overflow(scratch + shared, budget)
        self.prefetched = 0.0
        """Bytes of weights, which arrive while the core computes."""
        demanded = rounds * (written + 2 * scratch * _overflow(scratch, budget))
        for tensor, (nbytes, repeats) in read.items():
            first = ceil_div(rounds, repeats)
            fetched = nbytes * (first + (rounds - first) * evicted)
            if tensor.constant is None:
                demanded += fetched
            else:
                self.prefetched += fetched
        near = rounds * scratch * _overflow(scratch, target.l1_bytes)
        self.stalls = demanded / rates.cpu_far_bytes_per_cycle + near / rates.l2_bytes_per_cycle
        """Cycles spent waiting for activations."""


def _has_constant_size(part: Part, target: Target) -> bool:
    cuts = (span and span.cut for span, x in zip(part.box, part.member.varies, strict=True) if x)
    return all(cut and (cut.size == 1 or has_constant_chunks(cut.count, target)) for cut in cuts)


def _summarise(member: Member) -> tuple[float, float, int, list[Axis]]:
    """Instructions for each point and for each term, the terms, and the axes that reuse weights."""
    stage = member.stage
    accesses = len(stage.loads) - len(loop_loads(stage)) + len(stage.stores)
    outer: float = arithmetic_cost(stage.outer_nodes) + accesses
    if not stage.reductions and member.vector is not None:
        lanes = stage.schedule.lanes
        gathers = sum(scatters_lanes(load, member.vector, lanes) for load in stage.loads)
        outer += gathers * machine.gather_cycles(lanes)
    term = max(arithmetic_cost(walk(node.body for node in stage.reductions)), 1)
    panels = [load for load, _ in loop_loads(stage) if member.vector in load.axes]
    sweep = [axis for axis in stage.axes if any(axis not in load.axes for load in panels)]
    return outer, term, sum(extent(node.over) for node in stage.reductions), sweep


def _bytes(member: Member, tensor: FlowTensor, box: Box) -> int:
    return volume(box, member.shapes[tensor]) * member.itemsizes[tensor]


def _scattering(part: Part, target: Target) -> float:
    """What a large result costs more if a chunk has only a short piece of each of its rows."""
    result, itemsize = part.member.result, part.member.itemsizes[part.member.result]
    piece = part.box[-1] if part.box and result.layout.block is None else None
    if piece is None or result.size * itemsize <= target.compute_units * target.l2_bytes:
        return 1
    return max(_STREAMING_BYTES / (piece.size * itemsize), 1)


def _footprint(part: Part, tensor: FlowTensor, cuts: Sequence[Cut]) -> tuple[float, int]:
    """The bytes that a chunk reads, and how many chunks in a row read the same ones."""
    box = part.reads[tensor]
    followed = {span.cut for span in box if span}
    moving = [(a, span) for a, span in part.spans.items() if a in part.member.read_axes[tensor]]
    # A box cannot describe what a non-linear subscript reads, but its share is known.
    share = prod(span.size / axis.extent for axis, span in moving if span.cut not in followed)
    still = takewhile(lambda cut: all(span.cut != cut for _, span in moving), reversed(cuts))
    return _bytes(part.member, tensor, box) * share, prod(cut.count for cut in still)


def _overflow(nbytes: float, budget: int) -> float:
    """The share of a working set that misses the cache."""
    return min(max(nbytes / budget - 1, 0) * 1.5, 1)
