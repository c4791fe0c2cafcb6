"""A rough model of a CPU core, for choosing between ways to compute the same thing."""

from functools import lru_cache

from clmlc._common.rounding import ceil_div
from clmlc.target import Target


def cache_budget(target: Target) -> int:
    """Bytes that can be counted on to stay in a core's own cache."""
    return target.l2_bytes * 3 // 4


def panel_lanes(target: Target, columns: int = 1) -> int:
    """The width of the usual register tile, for a product of so many columns."""
    usual = target.vector_lanes * max(target.vector_registers // 8, 1)
    preferred = target.vector_lanes * target.rates.panel_vectors
    return max(usual, preferred) if columns % preferred == 0 else usual


def deepest_panel(target: Target) -> int:
    """The most terms for which two panels of weights, one in use and one arriving, leave half of
    the cache to the other operand."""
    return target.l2_bytes // (4 * 4 * panel_lanes(target))


def tile_cycles(rows: int, vectors: int, depth: int, target: Target) -> float:
    """The time of one register tile of a matrix product."""
    products, loads = rows * vectors, rows + vectors
    streamed = 4 * (vectors * target.vector_lanes + rows)
    limits = (
        products / target.rates.fmas_per_cycle,
        target.rates.fma_latency,
        loads * max(target.vector_lanes, 8) / target.rates.loaded_lanes_per_cycle,
        (products + loads + 1) / target.rates.instructions_per_cycle,
        streamed / target.rates.l2_bytes_per_cycle,
    )
    # No core overlaps these perfectly, so a tile that is easy on all of them wins.
    step = max(limits) + target.rates.load_interference * loads
    return depth * step + 2 * products + target.rates.tile_setup_cycles


def gather_cycles(lanes: int) -> float:
    """The time to load a vector a lane at a time."""
    return 2 * lanes


def most_rows(vectors: int, registers: int, target: Target) -> int:
    """The tallest tile whose accumulators, operand vectors and broadcasts fit in registers."""
    # With 32 registers, LLVM loads several broadcasts ahead, and spills unless it has room to.
    broadcasts = 1 if registers <= 16 else 4
    return min((registers - broadcasts - vectors) // vectors, target.rates.max_broadcast_rows)


@lru_cache(maxsize=4096)
def product_cycles(rows: int, vectors: int, depth: int, target: Target) -> float:
    """The time of a whole matrix product, with the best register tile for its shape."""
    return min(
        ceil_div(rows, height)
        * ceil_div(vectors, width)
        * tile_cycles(height, width, depth, target)
        for width in range(1, min(vectors, target.rates.max_tile_vectors) + 1)
        for height in range(
            1, max(min(rows, most_rows(width, target.vector_registers, target)), 1) + 1
        )
    )


def with_traffic(cycles: float, far_bytes: float, target: Target) -> float:
    """The time of work that also fetches from beyond the core's cache. The two partly overlap."""
    waiting = far_bytes / target.rates.cpu_far_bytes_per_cycle
    return max(cycles, waiting) + 0.5 * min(cycles, waiting)
