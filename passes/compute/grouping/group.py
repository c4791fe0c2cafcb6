"""Divides runs of kernels into groups, at the least total cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

from xdsl.ir import Operation

from clmlc.dialects.sizes import symbols_of
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, Node
from clmlc.passes.compute.grouping.any_size import cuts_for_any_size, typical_members
from clmlc.passes.compute.grouping.assemble import assemble
from clmlc.passes.compute.grouping.chunks import Cut, Member, Part, parts
from clmlc.passes.compute.grouping.cpu_cost import CpuCosts
from clmlc.passes.compute.grouping.gpu_cost import GpuCosts
from clmlc.passes.compute.patterns import map_axes
from clmlc.target import Target

MAX_MEMBERS = 12
_HOPELESS = 1.15
"""A group that costs this much more than its members apart is not extended further."""


class Costs(Protocol):
    """A kind of device's view of grouping."""

    def chunkings(self, last: Member) -> Iterator[tuple[Cut, ...]]:
        """The ways of cutting a group's last member that are worth trying."""
        ...

    def costs(self, parts: Iterator[Part], cuts: Sequence[Cut]) -> Iterator[float]:
        """The cost with the first part, the first two, and so on while the group is feasible."""
        ...


@dataclass(frozen=True)
class GroupKernels(DataflowPass):
    """Fuses kernels that cannot share a formula: a convolution with the depthwise one after it,
    the steps of softmax, layer norm, attention and Winograd. Each chunk of the last kernel
    computes what it needs of the earlier ones into scratch memory."""

    name = "compute-group"

    def transform(self, flow: Dataflow) -> None:
        costs = (CpuCosts if flow.target.kind == "cpu" else GpuCosts)(flow.target)
        steps: list[Node | Operation] = []
        run: list[Member] = []
        for step in _with_maps_late(flow.steps):
            if isinstance(step, Node) and step.free_stage and _can_join(step):
                run.append(Member(step, step.free_stage))
            else:
                steps += [*_grouped(run, costs, flow.target), step]
                run = []
        flow.steps = steps + _grouped(run, costs, flow.target)


def _can_join(node: Node) -> bool:
    result = node.results[0]
    return not (result.layout.is_texture or result.fixed)


def _with_maps_late(steps: Sequence[Node | Operation]) -> list[Node | Operation]:
    """Moves each map with one reader to just before it, since groups are runs of neighbours."""
    waiting: dict[Node, list[Node]] = {}
    ordered: list[Node | Operation] = []
    for step in steps:
        if not isinstance(step, Node):
            ordered.append(step)
            continue
        batch = [*waiting.pop(step, []), step]
        result = step.results[0]
        is_map = map_axes(step) is not None and len(batch) < MAX_MEMBERS
        if is_map and len(result.users) == 1 and not result.pinned and not _ends_a_row(step):
            waiting.setdefault(next(iter(result.users)), []).extend(batch)
        else:
            ordered += batch
    return ordered


def _ends_a_row(node: Node) -> bool:
    """Whether the map applies a statistic of its own input, and so belongs beside that."""
    inputs = set(node.inputs)
    return any(t.producer and not inputs.isdisjoint(t.producer.inputs) for t in inputs)


class _Choice(NamedTuple):
    """The best way to compute the members up to one, by its last group."""

    total: float
    length: int
    cuts: tuple[Cut, ...]
    apart: float
    """The total with no grouping at all."""


def _grouped(run: Sequence[Member], costs: Costs, target: Target) -> list[Node]:
    varies = any(x.stage.symbols or any(map(symbols_of, x.shapes.values())) for x in run)
    models = typical_members(run) if varies else run
    best = [_Choice(0, 0, (), 0)]
    for stop in range(1, len(run) + 1):
        best.append(_best_ending(models[max(stop - MAX_MEMBERS, 0) : stop], best, costs, target))
    nodes: list[Node] = []
    stop = len(run)
    while stop:
        _, length, cuts, _ = best[stop]
        members = run[stop - length : stop]
        if varies and length > 1:
            members, cuts = cuts_for_any_size(members, cuts, target)
        nodes.append(members[0].node if len(members) == 1 else _merge(members, cuts, target))
        stop -= len(members)
    return nodes[::-1]


def _best_ending(
    members: Sequence[Member], best: Sequence[_Choice], costs: Costs, target: Target
) -> _Choice:
    length = 0
    tensors: set[object] = set()
    for member in reversed(members):
        tensors.update(member.shapes)
        if length and len(tensors) > target.max_arguments // 2:
            break
        length += 1
    trials = [
        (cuts, costs.costs(islice(parts(members, cuts), length), cuts))
        for cuts in costs.chunkings(members[-1])
    ]
    alone = min(next(trial, float("inf")) for _, trial in trials)
    choice = _Choice(best[-1].total + alone, 1, (), best[-1].apart + alone)
    for cuts, trial in trials:
        for length, cost in enumerate(trial, 2):
            before = best[-length].total
            if before + cost < choice.total:
                choice = _Choice(before + cost, length, cuts, choice.apart)
            elif cost > _HOPELESS * (choice.apart - best[-length].apart):
                break
    return choice


def _merge(members: Sequence[Member], cuts: Sequence[Cut], target: Target) -> Node:
    # Later groups have been merged by now, but whether a result escapes this one is unchanged.
    node = assemble(list(parts(members, cuts))[::-1], cuts, target)
    for member in members:
        member.node.unlink()
    node.link()
    return node
