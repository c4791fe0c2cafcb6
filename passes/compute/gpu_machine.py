"""A rough model of a GPU's compute unit, for choosing between ways to compute the same thing."""

from dataclasses import dataclass

from clmlc._common.rounding import ceil_div
from clmlc.target import Rates, Target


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
    matrices: float = 0
    """Blocks that a matrix unit multiplies."""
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


def spilled(items: int, registers: float, rates: Rates) -> float:
    """How many of a work-item's scalars find no register."""
    return max(registers - min(rates.register_file // items, rates.max_registers), 0)


def resident_groups(items: int, registers: float, local_bytes: int, target: Target) -> int:
    """Work-groups that a compute unit holds at once, and so hide each other's waits."""
    rates = target.rates
    by_local_memory = rates.local_memories * target.local_memory_bytes // max(local_bytes, 1)
    by_registers = int(min(rates.register_file / registers, rates.max_resident_items)) // items
    return max(min(by_local_memory, by_registers), 1)


def cycles(work: Work, target: Target) -> float:
    """Without the launch. The slowest of the unit's parts decides, but they overlap imperfectly."""
    rates = target.rates
    slowness = 1 if target.fast_local_memory else rates.slow_local_memory
    instructions = (
        work.arithmetic
        + work.matrices * rates.matrix_instructions
        + work.accesses * rates.access_instructions
        + work.guards * rates.guard_instructions
        + work.bounds * rates.bounds_instructions
        + work.spills * rates.spill_instructions
        + work.fetches * rates.fetch_instructions
        + work.local_accesses
        + rates.setup_instructions
    )
    local_accesses = work.local_accesses * slowness
    items = work.groups * work.items
    cache = work.lines * rates.cycles_per_line + local_accesses * rates.cycles_per_local_access
    latency = (
        instructions * rates.instruction_latency
        + work.waits * rates.load_latency
        + work.overlapped_waits * rates.overlapped_load_latency
        + local_accesses * rates.local_latency
        + work.barriers * slowness * rates.barrier_latency
    )
    limits = (
        items * instructions / rates.items_per_cycle,
        items * cache / target.wave_size,
        work.groups * work.far_bytes / rates.gpu_far_bytes_per_cycle,
        work.rounds * latency,
    )
    return (
        work.turns * sum(limit**2 for limit in limits) ** 0.5 + work.groups * rates.gpu_group_cycles
    )
