"""Builds the kernel of a group: every member's stage, over one chunk of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from clmlc.dialects.compute.body import Body, Stage, Store
from clmlc.dialects.compute.formula import Expr, Load
from clmlc.dialects.compute.index import Axis, Index, open_conditions
from clmlc.dialects.device import with_placement
from clmlc.dialects.dtypes import arithmetic_dtype
from clmlc.dialects.sizes import (
    most,
    typical,
)
from clmlc.passes.compute.dataflow import FlowTensor, Node, as_tensor
from clmlc.passes.compute.grouping import chunks
from clmlc.passes.compute.grouping.chunks import Cut, Member, Part, Span
from clmlc.passes.compute.grouping.padding import pad_in_place
from clmlc.passes.compute.layouts import block_for
from clmlc.passes.compute.metadata import Metadata
from clmlc.passes.compute.patterns import new_axis
from clmlc.target import Target


def merge(members: Sequence[Member], cuts: Sequence[Cut], target: Target) -> Node:
    """One kernel, linked in place of the members."""
    # Later groups may be merged by now, but whether a result escapes this one is unchanged.
    node = assemble(list(chunks.parts(members, cuts))[::-1], cuts, target)
    for member in members:
        member.node.unlink()
    node.link()
    return node


def assemble(parts: Sequence[Part], cuts: Sequence[Cut], target: Target) -> Node:
    """`parts` are in the order of execution."""
    members = [part.member.stage for part in parts]
    grid = {cut: new_axis(f"g{number}", cut.count, *members) for number, cut in enumerate(cuts)}
    assembler = _Assembler(grid, target)
    stages = [assembler.stage(part, is_last=part is parts[-1]) for part in parts]
    results = [part.member.result for part in reversed(parts) if part.escapes]
    metadata = Metadata.merged([part.member.node.metadata for part in parts])
    body = Body(tuple(pad_in_place(stages, results)), tuple(grid.values()))
    return Node(body, results, metadata)


class _Assembler:
    def __init__(self, grid: Mapping[Cut, Axis], target: Target) -> None:
        self._grid = grid
        self._target = target
        self._scratch: dict[FlowTensor, tuple[FlowTensor, list[Index]]] = {}
        """For each intermediate, the tensor that holds its chunk, and where the chunk starts."""

    def stage(self, part: Part, is_last: bool) -> Stage:
        member = part.member
        local = {axis: Axis(axis.name, span.size) for axis, span in part.spans.items()}
        values = {axis: self._start(span) + local[axis] for axis, span in part.spans.items()}
        axes = [local.get(axis, axis) for axis in member.stage.axes]
        stage = member.stage.rewritten(self._from_scratch, values, axes)
        if any(axis == member.vector and chunk.extent == 1 for axis, chunk in local.items()):
            stage = replace(stage, schedule=replace(stage.schedule, vector="", lanes=1))

        stores: list[Store] = []
        if part.escapes:
            owned = self._ownership(part, local, values)
            for store in stage.stores:
                if (conditions := open_conditions([*store.conditions, *owned])) is not None:
                    stores.append(replace(store, conditions=conditions))
        # Chunks that overlap do not write the overlap twice, so they cannot read it back.
        # On a GPU, local memory is nearer than the result, and needs only a local barrier.
        wants_scratch = not part.escapes or chunks.overlap(self._grid) or self._target.kind == "gpu"
        if wants_scratch and not is_last and not member.result.fixed:
            scratch, corner = self._scratch[member.result] = self._new_scratch(part)
            for store in stage.stores:
                index = tuple(i - start for i, start in zip(store.index, corner, strict=True))
                stores.append(Store(scratch, index, store.value, store.conditions))
        return replace(stage, stores=tuple(stores))

    def _start(self, span: Span) -> Index:
        cut, unit = span.cut, span.cut.alignment
        start = (Index.of(self._grid[cut]) * (cut.size // unit)).clamp(
            0, (cut.extent - cut.size) // unit
        )
        return start * (unit * span.scale) + span.offset

    def _ownership(
        self, part: Part, local: dict[Axis, Axis], values: dict[Axis, Index]
    ) -> list[Index]:
        conditions: list[Index] = []
        for axis, span in part.spans.items():
            cut = span.cut
            moved_back = Index.of(self._grid[cut]) * cut.size - (cut.extent - cut.size)
            conditions.append(Index.of(local[axis]) - moved_back)
            if axis not in part.member.stored:
                conditions.append(axis.extent - 1 - values[axis])
        return conditions

    def _new_scratch(self, part: Part) -> tuple[FlowTensor, list[Index]]:
        tensor = part.member.result
        shape = [_room(s.size) if s else n for s, n in zip(part.box, tensor.shape, strict=True)]
        scratch = FlowTensor.fresh(shape, arithmetic_dtype(tensor.dtype))
        if shape:
            block = tensor.layout.block
            long = [d for d, size in enumerate(tensor.shape) if most(size) > 1]
            dimension = block.axis if block else max(long, default=0)
            block = block_for(scratch, dimension, self._target)
            scratch.type = with_placement(scratch.type, block=block)
        return scratch, [self._start(span) if span else Index.of(0) for span in part.box]

    def _from_scratch(self, node: Expr) -> Expr:
        if not isinstance(node, Load) or node.tensor not in self._scratch:
            return node
        scratch, corner = self._scratch[as_tensor(node.tensor)]
        return scratch.load(
            part - start if isinstance(part, Index) else part
            for part, start in zip(node.subscripts, corner, strict=True)
        )


def _room(size: int) -> int:
    """A chunk's scratch has its greatest size if that is near, so that its strides are constant."""
    return most(size) if most(size) <= 4 * typical(size) else size
