"""Loads and stores, for any layout and any pattern across lanes.

Every access is made safe here by its index's range, so no schedule can reach outside a tensor.
A contiguous pattern becomes one vector access; any other falls back to one access per lane.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from clmlc._common.storage import TEXEL_LANES
from clmlc.dialects.compute.index import Axis, Derived, Index, open_conditions, remembered, within
from clmlc.dialects.compute.layout import Layout
from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.dialects.opencl.types import lanes_of
from clmlc.dialects.sizes import (
    Size,
    least,
    most,
)
from clmlc.dialects.sizes.algebra import constant_term
from clmlc.errors import Error
from clmlc.lowering.kernels.indices import Indices, Values, at_lane, lane_axis


@dataclass(frozen=True, eq=False)
class KernelMemory:
    """A tensor as a kernel sees it."""

    indices: Indices
    handle: SSAValue
    layout: Layout

    def load(self, index: Sequence[Index], widen: bool = False) -> SSAValue:
        """`widen` says that a scalar's neighbours are wanted too, so all are loaded at once."""
        if self.layout.is_texture:
            return self._read_texture(*self.layout.texel(index))
        # Clamping by dimension, not by address, lets neighbouring points share one base address.
        address = self.layout.address(list(map(_clamped, index, self.layout.padded_shape)))
        key = (self, address)
        if key not in self.indices.known:
            value = self._read_buffer(address, widen)
            self.indices.known[key] = value
        return self.indices.known[key]

    def load_or_zero(self, index: Sequence[Index], conditions: Sequence[Index]) -> SSAValue:
        """From a texture. Where a condition fails, it reads the sampler's border."""
        return self._read_texture(*self.layout.texel(index), conditions)

    def load_word(self, index: Sequence[Index], along: Axis) -> SSAValue | None:
        """The elements along an axis, if they make up an aligned word in memory."""
        address = self.layout.address(list(map(_clamped, index, self.layout.padded_shape)))
        first, size = address - along, self.layout.size
        is_word = along not in first.axes and first.is_multiple_of(along.extent)
        if self.layout.is_texture or not is_word or size % along.extent != 0:
            return None
        layout = Layout((size // along.extent,), np.dtype(np.int32))
        words = KernelMemory(self.indices, self.indices.builder.words(self.handle), layout)
        return words._read_buffer(first // along.extent, widen=False)

    def guards(
        self, index: Sequence[Index], conditions: Sequence[Index]
    ) -> tuple[Index, ...] | None:
        """What decides whether a store is in bounds and meets the conditions."""
        shape = self.layout.padded_shape
        pairs = zip(index, shape, strict=True)
        deciding = [at_lane(part, 0) if _is_aligned(part, size) else part for part, size in pairs]
        return open_conditions([*within(deciding, shape), *conditions])

    def store(self, index: Sequence[Index], value: SSAValue, guards: Sequence[Index]) -> None:
        """Writes the lanes that pass those of its `guards` that the caller has not tested."""
        if self.layout.is_texture:
            self._write_texture(index, value, guards)
            return
        address = self.layout.address(index)
        lane = next(filter(None, map(lane_axis, (address, *guards))), None)
        if lane is None:
            scalar = self.indices.builder.extract(value, 0)
            self.indices.branch(guards, lambda: self._write(address, scalar))
            return
        vector = self.indices.builder.broadcast(value, lane.extent)
        whole = None
        if address.stride(lane) == 1 and all(guard.stride(lane) is not None for guard in guards):
            ends = (at_lane(guard, end) for guard in guards for end in (0, lane.extent - 1))
            whole = open_conditions(ends)
        partly = whole is None or any(map(lane_axis, guards))
        self.indices.branch(
            whole,
            lambda: self._write(at_lane(address, 0), vector),
            (lambda: self._write_lanes(address, vector, guards)) if partly else None,
        )

    def _read(self, address: Index, lanes: int = 1) -> SSAValue:
        base, offset = self.indices.address(address)
        aligned = address.is_multiple_of(lanes)
        return self.indices.builder.load(self.handle, base, offset, lanes, aligned)

    def _read_buffer(self, address: Index, widen: bool) -> SSAValue:
        builder, size = self.indices.builder, self.layout.size
        lane = lane_axis(address)
        if lane is None:
            component = constant_term(address.constant) % TEXEL_LANES
            first = address - component
            if widen and first.is_multiple_of(TEXEL_LANES) and size % TEXEL_LANES == 0:
                return builder.extract(self._read_vector(first, TEXEL_LANES), component)
            return self._read(address.clamp(0, size - 1))

        def gather() -> Values:
            places = (at_lane(address, j).clamp(0, size - 1) for j in range(lane.extent))
            return [builder.pack([self._read(place) for place in places])]

        def gather_in_a_loop() -> Values:
            return [self._read_lanes(address, lane.extent)]

        is_short = lane.extent <= TEXEL_LANES
        if address.stride(lane) != 1:
            return (gather if is_short or not _divides_lanes(address) else gather_in_a_loop)()[0]
        first, lanes = at_lane(address, 0), lane.extent
        if first.is_multiple_of(lanes) and size % lanes == 0:
            return self._read_vector(first, lanes)
        fits = open_conditions([first, size - lanes - first])
        at_an_end = gather if is_short else gather_in_a_loop
        return self.indices.branch(fits, lambda: [self._read(first, lanes)], at_an_end)[0]

    def _read_lanes(self, address: Index, lanes: int) -> SSAValue:
        builder = self.indices.builder
        spill = builder.private_array(arithmetic_dtype(np.dtype(self.layout.dtype)), lanes)

        def read_lane(lane: Index, _: Values) -> None:
            scalar = self._read(at_lane(address, lane).clamp(0, self.layout.size - 1))
            builder.store(spill, self.indices.value(lane), 0, scalar)

        self.indices.loop(lanes, (), read_lane, unroll=1)
        return builder.load(spill, None, 0, lanes, aligned=True)

    def _read_vector(self, first: Index, lanes: int) -> SSAValue:
        """An aligned vector is inside the tensor or wholly outside it, where any value will do."""
        return self._read((first // lanes).clamp(0, self.layout.size // lanes - 1) * lanes, lanes)

    def _read_texture(
        self, column: Index, row: Index, component: Index, conditions: Sequence[Index] = ()
    ) -> SSAValue:
        builder = self.indices.builder
        lane = next(filter(None, map(lane_axis, (column, row, component))), None)
        whole_texel = lane and lane.extent == TEXEL_LANES and component.as_axis == lane
        if lane and (lane_axis(column) or lane_axis(row) or not whole_texel):
            places = ([at_lane(i, j) for i in (column, row, component)] for j in range(lane.extent))
            return builder.pack([self._read_texture(x, y, c, conditions) for x, y, c in places])
        place = [self.indices.value(column), self.indices.value(row)]
        if conditions:
            # The coordinate that changes less often can be chosen outside the inner loop.
            side = int(self.indices.depth(row) < self.indices.depth(column))
            wanted = self.indices.holds(conditions)
            place[side] = builder.apply("select", wanted, place[side], builder.as_index(-1))
        doubts = open_conditions([*conditions, *within([column, row], self.layout.texture_size)])
        texel = builder.read_image(self.handle, place[0], place[1], inside=doubts == ())
        if whole_texel:
            return texel
        value = builder.extract(texel, least(component.low))
        for choice in range(least(component.low) + 1, most(component.high) + 1):
            reached = self.indices.holds([component - choice])
            value = builder.apply("select", reached, builder.extract(texel, choice), value)
        return value

    def _write(self, address: Index, value: SSAValue) -> None:
        base, offset = self.indices.address(address)
        aligned = address.is_multiple_of(lanes_of(value))
        self.indices.builder.store(self.handle, base, offset, value, aligned)

    def _write_lanes(self, address: Index, vector: SSAValue, guards: Sequence[Index]) -> None:
        builder, lanes = self.indices.builder, lanes_of(vector)

        def write(lane: Index | int, scalar: SSAValue) -> None:
            wanted = open_conditions(at_lane(guard, lane) for guard in guards)
            self.indices.branch(wanted, lambda: self._write(at_lane(address, lane), scalar))

        if lanes <= TEXEL_LANES:
            # A GPU's compiler may leave an array in private memory, even if the loop is unrolled.
            for lane in range(lanes):
                write(lane, builder.extract(vector, lane))
            return
        spill = builder.private_array(arithmetic_dtype(np.dtype(self.layout.dtype)), lanes)
        builder.store(spill, None, 0, vector, aligned=True)

        def write_lane(lane: Index, _: Values) -> None:
            write(lane, builder.load(spill, self.indices.value(lane)))

        self.indices.loop(lanes, (), write_lane, unroll=1 if guards else lanes)

    def _write_texture(
        self, index: Sequence[Index], value: SSAValue, guards: Sequence[Index]
    ) -> None:
        assert self.layout.block is not None
        column, row, component = self.layout.texel(index)
        lane = lane_axis(component)
        one_channel = self.layout.shape[self.layout.block.axis] == 1 and component == Index.of(0)
        whole_texel = lane and lane.extent == TEXEL_LANES and component.as_axis == lane
        if not (whole_texel or one_channel) or any(map(lane_axis, (column, row, *guards))):
            raise Error(
                "a texture is written a texel at a time: schedule its stage with "
                f"{TEXEL_LANES} lanes along the blocked axis, or store to a buffer"
            )
        builder, place = self.indices.builder, self.indices.value
        texel = builder.broadcast(value, TEXEL_LANES)
        self.indices.branch(
            guards, lambda: builder.write_image(self.handle, place(column), place(row), texel)
        )


def _divides_lanes(index: Index) -> bool:
    """Whether each lane needs a division by a size. Beside that, a loop over lanes costs little."""
    return any(
        type(atom.divisor) is Size or _divides_lanes(atom.operand)
        for atom in index.terms
        if isinstance(atom, Derived) and lane_axis(atom.operand)
    )


@remembered
def _clamped(subscript: Index, extent: int) -> Index:
    """Within its dimension, where that can be done without moving any lane that already is."""
    lane = lane_axis(subscript)
    if lane is None:
        return subscript.clamp(0, extent - 1)
    if not _is_aligned(subscript, extent):
        return subscript
    first, lanes = at_lane(subscript, 0), lane.extent
    return (first // lanes).clamp(0, extent // lanes - 1) * lanes + lane


def _is_aligned(subscript: Index, extent: int) -> bool:
    """Whether it is a vector that lies inside its dimension or wholly outside."""
    lane = lane_axis(subscript)
    if lane is None or subscript.stride(lane) != 1 or extent % lane.extent != 0:
        return False
    return at_lane(subscript, 0).is_multiple_of(lane.extent)
