"""The register tile: the points that one work-item computes together."""

from collections.abc import Mapping
from dataclasses import dataclass

from clmlc.dialects.compute.index import Axis, Index
from clmlc.lowering.kernels.local_memory import LocalMemory
from clmlc.target import Target


@dataclass(frozen=True)
class Tile:
    points: tuple[Mapping[Axis, Index], ...]
    """Each gives every parallel and grid axis in terms of loop counters and the lane."""
    owned: tuple[tuple[Index, ...], ...]
    """For each point, the conditions under which it is this tile's to store."""
    turns: Mapping[Axis, tuple[Index, int]]
    """For each axis, which of how many turns of its serial loop this is."""
    item: Index
    """The work-item's number in its work-group."""
    member: Index
    """The work-item's number in its team."""
    member_stride: int
    """The distance between the numbers of neighbouring members' work-items."""
    corner: Mapping[Axis, Index]
    """The first point, or vector, of the block that the work-group's tiles make up."""
    offsets: tuple[Mapping[Axis, Index], ...]
    """Each point's place in that block, if the tiles are interleaved."""
    local_memory: LocalMemory
    target: Target
