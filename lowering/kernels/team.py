"""Work-group reductions: a team's results are combined by shuffles, then in local memory."""

from dataclasses import replace
from functools import partial, reduce
from math import gcd

from xdsl.ir import SSAValue

from clmlc.dialects.compute.index import Index, open_conditions
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.compute.staging import team_scalars
from clmlc.dialects.opencl.types import FLOAT32, INT32, lanes_of
from clmlc.dialects.tensors import dtype_of
from clmlc.lowering.kernels.builder import KernelBuilder
from clmlc.lowering.kernels.indices import Indices, Values
from clmlc.lowering.kernels.tile import Tile
from clmlc.target import SHUFFLES

_FAN_IN = 8
"""Values combined between barriers."""
_MOST_SHUFFLED = 8
"""Scalars in a tile. Every member shuffles each of them several times, so more go by memory."""


def combine_across_team(
    indices: Indices, kind: str, partials: Values, schedule: Schedule, tile: Tile
) -> Values:
    """The totals, which are only right in each team's first member."""
    members = _members_in_a_wave(partials, schedule, tile)
    if members > 1:
        partials = _shuffled(indices.builder, kind, partials, members, tile)
        tile = replace(
            tile, member=tile.member // members, member_stride=tile.member_stride * members
        )
    if members == schedule.team:
        return partials
    count = team_scalars(tile.target) // lanes_of(partials[0])
    batches = (partials[start : start + count] for start in range(0, len(partials), count))
    sizes = schedule.team // members, schedule.items
    return [x for batch in batches for x in _through_memory(indices, kind, batch, *sizes, tile)]


def share_out(
    indices: Indices, kind: str, partials: Values, schedule: Schedule, tile: Tile
) -> list[tuple[Index, SSAValue]]:
    """The totals that are this member's to finish, each after its number among `partials`.

    A number may be beyond the last, and its total then means nothing.
    """
    builder, lanes = indices.builder, lanes_of(partials[0])
    row, seat = schedule.items * lanes, tile.item % schedule.items
    shared = tile.local_memory.borrow(dtype_of(partials[0]), row * len(partials))

    def publish() -> None:
        for slot, value in enumerate(partials):
            builder.store(shared, *indices.address(seat * lanes + slot * row), value, aligned=True)

    def total(slot: Index) -> SSAValue:
        start = seat % tile.member_stride * lanes + slot.clamp(0, len(partials) - 1) * row
        places = (start + each * tile.member_stride * lanes for each in range(schedule.team))
        values = [builder.load(shared, *indices.address(x), lanes, aligned=True) for x in places]
        return reduce(partial(builder.apply, kind), values)

    indices.branch(open_conditions([schedule.items - 1 - tile.item]), publish)
    builder.barrier()
    slots = [tile.member + first for first in range(0, len(partials), schedule.team)]
    totals = [(slot, total(slot)) for slot in slots]
    builder.barrier()
    return totals


def _members_in_a_wave(partials: Values, schedule: Schedule, tile: Tile) -> int:
    scalars, stride = sum(map(lanes_of, partials)), tile.member_stride
    if dtype_of(partials[0]) not in (FLOAT32, INT32) or scalars > _MOST_SHUFFLED:
        return 1
    width = (
        gcd(tile.item.high + 1, tile.target.wave_size) if SHUFFLES in tile.target.features else 1
    )
    return 1 if width % stride else gcd(width // stride, schedule.team)


def _shuffled(
    builder: KernelBuilder, kind: str, partials: Values, members: int, tile: Tile
) -> Values:
    scratch = tile.local_memory.borrow(dtype_of(partials[0]), tile.item.high + 1)
    for bit in range(members.bit_length() - 1):
        combined: list[SSAValue] = []
        for own in partials:
            scalars = (builder.extract(own, lane) for lane in range(lanes_of(own)))
            others = [builder.shuffle(x, tile.member_stride << bit, scratch) for x in scalars]
            combined.append(builder.apply(kind, own, builder.pack(others)))
        partials = combined
    return partials


def _through_memory(
    indices: Indices, kind: str, partials: Values, team: int, items: int, tile: Tile
) -> Values:
    builder, lanes = indices.builder, lanes_of(partials[0])
    row = items * lanes
    shared = tile.local_memory.borrow(dtype_of(partials[0]), row * len(partials))

    def place(slot: int, member: int) -> tuple[SSAValue | None, int]:
        return indices.address((tile.item + member * tile.member_stride) * lanes + slot * row)

    def publish(values: Values) -> None:
        for slot, value in enumerate(values):
            builder.store(shared, *place(slot, 0), value, aligned=True)

    def collect(values: Values, members: range) -> Values:
        totals = list(values)
        for member in members:
            for slot, total in enumerate(totals):
                other = builder.load(shared, *place(slot, member), lanes, aligned=True)
                totals[slot] = builder.apply(kind, total, other)
        return totals

    def among_first(count: int) -> tuple[Index, ...] | None:
        return open_conditions([count - 1 - tile.member, items - 1 - tile.item])

    active = team
    while active > 1:
        left = max(active // _FAN_IN, 1)
        indices.branch(among_first(active), partial(publish, partials))
        builder.barrier()
        gather = partial(collect, partials, range(left, active, left))
        partials = indices.branch(among_first(left), gather, partial(collect, partials, range(0)))
        active = left
    # Whatever comes next may borrow the array.
    builder.barrier()
    return partials
