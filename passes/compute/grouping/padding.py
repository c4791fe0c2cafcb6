"""Within a group, a stage that pads the stage before it only has to fill in the border."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from clmlc.dialects.compute.body import Stage, Store
from clmlc.dialects.compute.formula import Const, Expr, Load, Where
from clmlc.dialects.compute.index import Axis, Index
from clmlc.dialects.sizes import (
    least,
    smaller,
)
from clmlc.passes.compute.dataflow import FlowTensor, as_tensor


def pad_in_place(stages: Sequence[Stage], results: Collection[FlowTensor]) -> list[Stage]:
    """Makes producers store straight into the padded scratch."""
    readers = Counter(tensor for s in stages for tensor in {load.tensor for load in s.loads})
    done: list[Stage] = []
    bordered: set[object] = set()
    for stage in stages:
        store = stage.stores[0]
        match store.value:
            case Where(conditions, Load(operands=()) as load, Const() as fill) if (
                done
                and len(stage.stores) == 1
                and not store.conditions
                and readers[load.tensor] == 1
                and load.tensor not in results
                and load.tensor not in bordered
                and store.tensor not in results
                and all(each.tensor is load.tensor for each in done[-1].stores)
                and (shift := _shift(load, store)) is not None
            ):
                done[-1] = replace(done[-1], stores=tuple(_moved(done[-1], store.tensor, shift)))
                done += (_border(stage, condition, fill) for condition in conditions)
                bordered.add(store.tensor)
            case _:
                done.append(stage)
    return done


def _shift(load: Load, store: Store) -> list[int] | None:
    """How far the copy moves each element, if that keeps vectors whole."""
    if len(load.indices) != len(store.index):
        return None
    moves = [to - source for source, to in zip(load.indices, store.index, strict=True)]
    source, padded = (as_tensor(access.tensor).layout for access in (load, store))
    if any(move.terms for move in moves) or source.block is None or source.block != padded.block:
        return None
    axis = source.block.axis
    same_channels = moves[axis].constant == 0 and source.shape[axis] == padded.shape[axis]
    return [move.constant for move in moves] if same_channels else None


def _moved(producer: Stage, tensor: object, shift: Sequence[int]) -> Iterator[Store]:
    for store in producer.stores:
        index = tuple(part + move for part, move in zip(store.index, shift, strict=True))
        yield Store(tensor, index, store.value, store.conditions)


def _border(stage: Stage, condition: Index, fill: Expr) -> Stage:
    """Stores `fill` where `condition` fails, visiting only the points at which it can."""
    store = replace(stage.stores[0], value=fill, conditions=(-1 - condition,))
    border = replace(stage, stores=(store,))
    for axis in stage.axes:
        stride = condition.stride(axis)
        if stride in (1, -1) and axis.name != stage.schedule.vector and least(condition.low) < 0:
            strip = Axis(axis.name, smaller(axis.extent, -least(condition.low)))
            first = 0 if stride == 1 else axis.extent - strip.extent
            axes = [strip if each == axis else each for each in stage.axes]
            return border.rewritten(values={axis: Index.of(strip) + first}, axes=axes)
    return border
