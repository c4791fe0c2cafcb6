"""The schedules worth considering for a stage on a GPU. All keep to the target's limits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from clmlc._common.rounding import ceil_div
from clmlc._common.storage import TEXEL_LANES
from clmlc.dialects.compute.index import Axis
from clmlc.dialects.compute.kernel import SCRATCH
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.dialects.compute.staging import RESERVED_LOCAL_BYTES, local_bytes, panels, steps_of
from clmlc.passes.compute.patterns import extent, row_axes
from clmlc.passes.compute.scheduling.problem import Problem

Tiles = Mapping[Axis, int]

_MIN_TILE_OUTPUTS = 16
_PLENTY_PER_UNIT = 1024
_TEAM_SIZES = 3
_MAX_WRITTEN_INSTRUCTIONS = 512
_MAX_FETCHES = 12
"""Entries of local memory that one work-item fills for each chunk."""


def powers_of_two(most: int, least: int = 1) -> list[int]:
    return [1 << n for n in range(most.bit_length()) if 1 << n >= least]


class Space:
    """A shape settles tiles, work-items and the team; its variants settle the reduction's loops."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._target = problem, problem.target
        self._rows = row_axes(problem.stage)[-1:] if problem.is_contraction else []
        tiled = [*self._rows, problem.vector] if problem.is_contraction else []
        self._order = sorted(problem.axes, key=lambda axis: axis in tiled)
        scratch = (x for name, x in problem.layouts.items() if str(name).startswith(SCRATCH))
        taken = RESERVED_LOCAL_BYTES + sum(layout.nbytes for layout in scratch)
        self._local_bytes = max(self._target.local_memory_bytes - taken, 0)
        # The stages of a kernel share one array for each dtype, so only one dtype may have it.
        if problem.grouped and any(x.dtype != np.float32 for x in problem.stage.reductions):
            self._local_bytes = 0

    @cached_property
    def shapes(self) -> list[Schedule]:
        target = self._target
        largest = target.max_work_group
        sizes = powers_of_two(largest, min(max(target.wave_size, 64), largest // 2))
        found: dict[Schedule, None] = {}
        for tiles, size in product(self._tiles(), sizes):
            # Some drivers refuse a large work-group whose work-items need many registers.
            if (
                size > sizes[0]
                and 4 * size * prod(tiles.values()) > largest * target.vector_registers
            ):
                continue
            for team in self._teams(tiles, size):
                room = size // team
                for innermost in powers_of_two(room) if self._rows else [room]:
                    found[self._shape(tiles, team, room, innermost)] = None
        return [shape for shape in found if self._fits(shape)]

    def _fits(self, schedule: Schedule) -> bool:
        return local_bytes(self._problem.stage, schedule, self._target) <= self._local_bytes

    def _teams(self, tiles: Tiles, size: int) -> list[int]:
        """The largest few that do not bring far more work-items than the device can hold."""
        problem = self._problem
        teams = powers_of_two(min(size, self._largest_team))
        if not self._rows or problem.grouped:
            return teams
        count = prod(ceil_div(problem.units(axis), tiles.get(axis, 1)) for axis in self._order)
        most = _PLENTY_PER_UNIT * self._target.compute_units // count
        return [1, *[team for team in teams[1:] if team <= most][-_TEAM_SIZES:]]

    @cached_property
    def _largest_team(self) -> int:
        problem = self._problem
        longest = max((problem.units(axis) for axis in problem.reduced), default=1)
        if problem.is_contraction:
            return max(longest // TEXEL_LANES, 1)
        return longest + longest // 2 if extent(problem.reduced) > 16 else 1

    def _tiles(self) -> list[Tiles]:
        problem = self._problem
        most = self._target.vector_registers // 2
        if problem.is_contraction and problem.vector is not None:
            widths = powers_of_two(min(problem.units(problem.vector), 4))
            heights = [powers_of_two(min(2 * axis.extent - 1, 8)) for axis in self._rows]
            return [
                dict(zip((problem.vector, *self._rows), tile, strict=True))
                for tile in product(widths, *heights)
                if prod(tile) <= most
            ]
        axes = [axis for axis in self._order[-3:] if problem.units(axis) >= 4]
        axes = axes if problem.reduced else axes[-1:]
        return [{}, *({axis: size} for axis in axes for size in (2, 4) if size <= most)]

    def _shape(self, tiles: Tiles, team: int, room: int, innermost: int) -> Schedule:
        """Work-items go to the axes from the one that is contiguous in memory outwards."""
        problem = self._problem
        splits: list[Split] = []
        for axis in reversed(self._order):
            units, tile = problem.units(axis), tiles.get(axis, 1)
            items = min(room if splits else innermost, ceil_div(units, tile))
            blocks = ceil_div(units, items * tile)
            tile = ceil_div(units, items * blocks)
            room //= items
            # A tile of neighbouring windows shares loads. Otherwise coalescing matters more.
            slides = bool(problem.reduced) and not problem.is_contraction and bool(splits)
            slides |= axis in self._rows and self._reads_textures
            interleaved = items > 1 and tile > 1 and not slides
            splits.append(
                Split(axis.name, 1 if problem.grouped else blocks, items, tile, interleaved)
            )
        vector = problem.stage.schedule.vector
        return Schedule(vector, problem.lanes, tuple(reversed(splits)), team=team)

    @cached_property
    def _reads_textures(self) -> bool:
        """Neighbouring texels share a row and its tests for padding, which saves registers."""
        return all(self._problem.layouts[load.tensor].is_texture for load in self._problem.operands)

    @cached_property
    def _strip(self) -> Axis | None:
        """A reduced axis along which four scalars of an operand can be loaded at once."""
        problem = self._problem
        if blocked := problem.strip((TEXEL_LANES,)):
            return blocked[0]
        last = problem.reduced[-1]
        return last if problem.is_contraction and last.extent >= 2 * TEXEL_LANES else None

    def direct(self, shape: Schedule) -> Iterator[Schedule]:
        """Variants in which each work-item loads for itself. The first is typical."""
        problem = self._problem
        if not problem.reduced:
            yield shape
            return
        if shape not in self._thrifty:
            return
        points = prod(split.tile for split in shape.splits)
        cost = problem.term_cost * len(problem.stage.reductions)
        most = min(self._target.rates.written_terms, _MAX_WRITTEN_INSTRUCTIONS // cost) // points
        rolled, *written = self._loop_variants(shape)
        yield from (replace(shape, **loops) for loops, terms in reversed(written) if terms <= most)
        yield replace(shape, **rolled[0])

    def _loads_per_term(self, shape: Schedule, staged: bool = False) -> float:
        """Scalars that a product reads for each multiply-add, those of overhanging tiles too."""
        overhang, loads = 1.0, 0.0
        for axis in (self._problem.vector, *self._rows):
            assert axis is not None
            split, span = shape.split(axis.name), shape.span(axis.name)
            overhang *= split.groups * split.items * span / axis.extent
            loads += 1 / (span * (split.items if staged else 1))
        return loads * overhang

    @cached_property
    def _thrifty(self) -> set[Schedule]:
        """The shapes whose register tiles reuse enough, or failing that the best there are."""
        if not self._rows or self._problem.grouped:
            return set(self.shapes)
        outputs = {x: x.lanes * prod(split.tile for split in x.splits) for x in self.shapes}
        least = min(max(outputs.values()), _MIN_TILE_OUTPUTS)
        loads = {x: self._loads_per_term(x) for x, count in outputs.items() if count >= least}
        most = max(1.1 * min(loads.values()), self._target.rates.loads_per_term)
        return {shape for shape, count in loads.items() if count <= most}

    def _loop_variants(self, shape: Schedule) -> Iterator[tuple[dict[str, Any], int]]:
        """Settings, each with the terms that it writes out for one point, fewest first."""
        problem, strip = self._problem, self._strip
        extents = [problem.units(axis) for axis in problem.reduced]
        if strip is None:
            yield {}, 1
            for unroll in range(1, len(extents) + (shape.team == 1)):
                if problem.vector not in problem.reduced[-unroll:]:
                    yield {"unroll": unroll}, prod(extents[-unroll:])
            return
        base = {"strip": strip.name, "width": TEXEL_LANES, "unroll": 1}
        yield base, TEXEL_LANES
        for width in (8, 16):
            if strip.extent % width == 0 and strip.extent >= width * shape.team:
                yield {**base, "width": width}, width
        if strip != problem.reduced[-1] and len(extents) > 1:
            yield {**base, "unroll": 2}, TEXEL_LANES * extents[-1]

    def staged(self, shape: Schedule) -> Iterator[Schedule]:
        """Variants with operands in local memory. The first is typical."""
        problem = self._problem
        if not (self._target.fast_local_memory and self._rows) or problem.grouped:
            return
        if self._loads_per_term(shape, staged=True) > self._target.rates.loads_per_term:
            return
        strip = self._strip
        if strip is not None and strip.extent % TEXEL_LANES == 0:
            shape = replace(shape, strip=strip.name, width=TEXEL_LANES)
        (node,) = problem.stage.reductions
        staged = panels(node, shape)
        if len(staged) < 2:
            return
        digits = list(steps_of(node, shape).values())
        steps = prod(digits)
        entries = sum(panel.rows_per_step * panel.width for panel in staged)
        deepest = min(_MAX_FETCHES * shape.items // entries, 128 // shape.width * shape.team, steps)
        depths = {depth for depth in powers_of_two(deepest, shape.team) if 4 * depth > deepest}
        whole = (n for n in range(deepest, deepest // 2, -1) if not (steps % n or n % shape.team))
        depths.update(islice(whole, 1))
        for depth in sorted(depths, key=lambda depth: (digits[-1] % depth > 0, -depth)):
            if self._fits(variant := replace(shape, staged=depth, prefetch=depth < steps)):
                yield variant
