"""The kernel generator: from a scheduled compute kernel to the opencl dialect."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute

from clmlc._common.rounding import aligned, ceil_div
from clmlc.dialects import compute, opencl
from clmlc.dialects.compute.body import Body, Stage
from clmlc.dialects.compute.formula import Apply, Expr, walk, word_products
from clmlc.dialects.compute.index import Index, open_conditions, unflatten
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.compute.layout import Layout
from clmlc.dialects.compute.staging import RESERVED_LOCAL_BYTES, local_bytes
from clmlc.dialects.sizes import (
    Size,
    Symbol,
    smaller,
    typical,
)
from clmlc.dialects.tensors import tensor_type
from clmlc.lowering.kernels.builder import KernelBuilder
from clmlc.lowering.kernels.indices import Indices, Values
from clmlc.lowering.kernels.local_memory import LocalMemory
from clmlc.lowering.kernels.memory import KernelMemory
from clmlc.lowering.kernels.stage import StageEmitter
from clmlc.target import SHUFFLES, Target

_SLAB_ALIGNMENT = 64
"""In elements. It keeps vectors aligned, and two cores out of one cache line."""
_SLABS_PER_UNIT = 4
"""Work-groups for each of a GPU's compute units, where each needs a slab."""
_SLABS_BYTES = 64 << 20
_SMALLEST_DEALT = 64
"""With smaller work-groups, a compute unit reaches its limit on them before it is full."""


@dataclass(frozen=True)
class GeneratedKernel:
    """A kernel whose arguments are the op's operands, its results, and the workspaces."""

    kernel: opencl.KernelOp
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    workspaces: tuple[TensorType[Attribute], ...]
    flops: int


def kernel_key(op: compute.KernelOp) -> Hashable:
    """Equal for ops that can share a kernel."""
    return op.kernel


def generate(
    op: compute.KernelOp, name: str, target: Target, symbols: Sequence[Symbol] = ()
) -> GeneratedKernel:
    """Each grid point is a work-group with scratch in local memory, so the driver can give more of
    them to a faster core. Scratch that is too large, or varies, is a slab of a workspace instead,
    whose work-group takes a run of points in turn, so that the slab stays in its cache."""
    kernel, body = op.kernel, op.kernel.body
    items = max((stage.schedule.items for stage in body.stages), default=1)
    if body.is_grouped and SHUFFLES in target.features:
        items = max(min(aligned(items, target.wave_size), target.max_work_group), items)
    scratch = [Layout.of(type_) for type_ in kernel.scratch]
    slabs = [aligned(layout.size, _SLAB_ALIGNMENT) for layout in scratch]
    nbytes = sum(layout.nbytes for layout in scratch)
    in_slabs = not _fits_local_memory(nbytes, body, target)
    points = groups = prod(axis.extent for axis in body.grid)
    turns = 1
    if not body.is_grouped:
        groups = body.stages[0].schedule.groups
    elif in_slabs:
        at_once = target.compute_units * (1 if target.kind == "cpu" else _SLABS_PER_UNIT)
        at_once = max(min(at_once, _SLABS_BYTES // max(typical(nbytes), 1)), target.compute_units)
        turns = ceil_div(points, at_once)
        groups = smaller(points, at_once) if type(points) is Size else ceil_div(points, turns)
    workspaces: list[TensorType[Attribute]] = []
    if in_slabs:
        workspaces = [
            tensor_type((groups, n), x.dtype) for n, x in zip(slabs, scratch, strict=True)
        ]

    reads, writes = (cast(list[TensorType[Attribute]], x) for x in (kernel.reads, kernel.writes))
    size = _in_whole_waves(body, items, groups, target)
    builder = KernelBuilder(name, reads, [*writes, *workspaces], (size,), symbols)
    indices = Indices(builder)
    number = None
    if size == items:
        group = indices.bind(builder.group_id(0), groups)
        item = indices.bind(builder.local_id(0), items)
    else:
        number = indices.bind(builder.global_id(0), aligned(groups * items, size))
        group, item = (
            indices.bind(indices.value(x), n)
            for x, n in ((number // items, groups), (number % items, items))
        )
    handles = list(builder.arguments[: len(reads) + len(writes)])
    for layout, slab in zip(scratch, slabs, strict=True):
        if workspaces:
            handles.append(
                builder.advance(builder.arguments[len(handles)], indices.value(group * slab))
            )
        else:
            handles.append(builder.local_array(layout.dtype, layout.size))
    memories = {
        tensor: KernelMemory(indices, handle, layout)
        for (tensor, layout), handle in zip(kernel.layouts.items(), handles, strict=True)
    }

    emitter = partial(StageEmitter, indices, memories, LocalMemory(builder), target)

    def grid_point(turn: Index, _: Values) -> None:
        point = indices.bind(indices.value(group * turns + turn), points)
        place = unflatten(point, [axis.extent for axis in body.grid])
        grid = dict(zip(body.grid, place, strict=True))
        for stage in body.stages:
            emitter(stage, grid, Index.of(0), item).emit()
            if items > 1 and (turns != 1 or stage is not body.stages[-1]):
                builder.barrier(global_memory=bool(workspaces) or _reads_results(kernel))

    if body.is_grouped:
        stop = (points - group * turns).clamp(0, turns) if groups * turns != points else None
        indices.loop(turns, (), grid_point, stop=stop, unroll=1)
    else:
        exists = open_conditions([groups * items - 1 - number] if number is not None else [])
        indices.branch(exists, emitter(body.stages[0], {}, group, item).emit)
    flops = points * sum(map(_flops, body.stages))
    grid = (groups * items if size == items else aligned(groups * items, size),), (size,)
    return GeneratedKernel(builder.finish(), *grid, tuple(workspaces), flops)


def _fits_local_memory(scratch_bytes: int, body: Body, target: Target) -> bool:
    if type(scratch_bytes) is Size:
        return False
    own = max((local_bytes(stage, stage.schedule, target) for stage in body.stages), default=0)
    room = target.local_memory_bytes - RESERVED_LOCAL_BYTES - own
    return scratch_bytes <= max(room, 0)


def _in_whole_waves(body: Body, items: int, groups: int, target: Target) -> int:
    """The size of a real work-group. Work-items that share nothing can be dealt out afresh."""
    schedule = body.stages[0].schedule
    if body.is_grouped or schedule.needs_barriers or items == 1 or groups == 1:
        return items
    size = aligned(items, target.wave_size)
    size = size if size == items else max(size, _SMALLEST_DEALT)
    return size if size <= target.max_work_group else items


def _reads_results(kernel: Kernel) -> bool:
    results = list(kernel.types)[len(kernel.reads) :][: len(kernel.writes)]
    return any(load.tensor in results for stage in kernel.body.stages for load in stage.loads)


def _flops(stage: Stage) -> int:
    def operations(nodes: tuple[Expr, ...]) -> int:
        applied = [node for node in nodes if isinstance(node, Apply)]
        # A dot product of several pairs of words counts as each of them and their sums.
        return sum(max(2 * word_products([node]) - 1, 1) for node in applied)

    in_loops = sum(
        prod(axis.extent for axis in node.over) * (operations(tuple(walk([node.body]))) + 1)
        for node in stage.reductions
    )
    return stage.size * (operations(stage.outer_nodes) + in_loops)
