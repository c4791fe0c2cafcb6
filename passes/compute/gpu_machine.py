"""A rough model of a GPU's compute unit, for choosing between ways to compute the same thing.

Sizes come from the target. The rates were fitted to timings of schedules on an NVIDIA H200, and
stand in for those of other GPUs.
"""

from dataclasses import dataclass

from clmlc._common.rounding import ceil_div
from clmlc.target import Target

LINE_BYTES = 128
LAUNCH_CYCLES = 5000
ITEMS_PER_CYCLE = 128
"""Work-items that one compute unit advances by an instruction."""
ACCESS_INSTRUCTIONS = 9.0
GUARD_INSTRUCTIONS = 3.7
BOUNDS_INSTRUCTIONS = 11.0
SPILL_INSTRUCTIONS = 0.5
FETCH_INSTRUCTIONS = 10.0
"""To work out which element to copy to local memory, and to copy it."""
SETUP_INSTRUCTIONS = 23.0
CYCLES_PER_LINE = 1.2
CYCLES_PER_LOCAL_ACCESS = 2.5
FAR_BYTES_PER_CYCLE = 48.0
"""From the shared cache or from memory, for each compute unit."""
INSTRUCTION_LATENCY = 1.2
LOAD_LATENCY = 400.0
OVERLAPPED_LOAD_LATENCY = 93.0
LOCAL_LATENCY = 1.4
BARRIER_LATENCY = 40.0
GROUP_CYCLES = 45.0
SLOW_LOCAL_MEMORY = 3.0
"""What barriers and local accesses cost extra where local memory is not fast."""

_REGISTER_FILE = 1 << 16
_MAX_REGISTERS = 255
_MAX_RESIDENT_ITEMS = 2048
_LOCAL_MEMORIES = 4
"""A compute unit has room for about this many times the local memory of one work-group."""


@dataclass(frozen=True)
class Work:
    """What the busiest compute unit does."""

    groups: float
    items: float
    """In a work-group, rounded up to whole waves."""
    rounds: float = 1
    """How many times the unit has to be filled with work-groups."""
    turns: float = 1
    """Tiles for each work-item. The counts below are for one of them."""
    arithmetic: float = 0
    accesses: float = 0
    guards: float = 0
    """Loaded values that may have to be replaced by padding."""
    bounds: float = 0
    """Positions that are tested against an image's edges."""
    spills: float = 0
    fetches: float = 0
    lines: float = 0
    """Of the first-level cache, for the whole wave."""
    local_accesses: float = 0
    waits: float = 0
    """Times that it can do nothing until a load from global memory has arrived."""
    overlapped_waits: float = 0
    barriers: float = 0
    far_bytes: float = 0
    """For the whole work-group."""


def team_rounds(team: int) -> int:
    """A team's partial results are combined eight at a time."""
    return ceil_div(team.bit_length() - 1, 3)


def spilled(items: int, registers: float) -> float:
    """How many of a work-item's scalars find no register."""
    return max(registers - min(_REGISTER_FILE // items, _MAX_REGISTERS), 0)


def resident_groups(items: int, registers: float, local_bytes: int, target: Target) -> int:
    """Work-groups that a compute unit holds at once, and so hide each other's waits."""
    by_local_memory = _LOCAL_MEMORIES * target.local_memory_bytes // max(local_bytes, 1)
    by_registers = int(min(_REGISTER_FILE / registers, _MAX_RESIDENT_ITEMS)) // items
    return max(min(by_local_memory, by_registers), 1)


def cycles(work: Work, target: Target) -> float:
    """Without the launch. The slowest of the unit's parts decides, but they overlap imperfectly."""
    slowness = 1 if target.fast_local_memory else SLOW_LOCAL_MEMORY
    instructions = (
        work.arithmetic
        + work.accesses * ACCESS_INSTRUCTIONS
        + work.guards * GUARD_INSTRUCTIONS
        + work.bounds * BOUNDS_INSTRUCTIONS
        + work.spills * SPILL_INSTRUCTIONS
        + work.fetches * FETCH_INSTRUCTIONS
        + work.local_accesses
        + SETUP_INSTRUCTIONS
    )
    local_accesses = work.local_accesses * slowness
    items = work.groups * work.items
    cache = work.lines * CYCLES_PER_LINE + local_accesses * CYCLES_PER_LOCAL_ACCESS
    latency = (
        instructions * INSTRUCTION_LATENCY
        + work.waits * LOAD_LATENCY
        + work.overlapped_waits * OVERLAPPED_LOAD_LATENCY
        + local_accesses * LOCAL_LATENCY
        + work.barriers * slowness * BARRIER_LATENCY
    )
    limits = (
        items * instructions / ITEMS_PER_CYCLE,
        items * cache / target.wave_size,
        work.groups * work.far_bytes / FAR_BYTES_PER_CYCLE,
        work.rounds * latency,
    )
    return work.turns * sum(limit**2 for limit in limits) ** 0.5 + work.groups * GROUP_CYCLES
