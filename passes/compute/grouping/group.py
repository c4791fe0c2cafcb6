"""Divides runs of kernels into groups, at the least total cost."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, tee
from typing import NamedTuple, Protocol, cast

from xdsl.ir import Operation

from clmlc.dialects.tensors import varies
from clmlc.passes.compute.bulges import bulges
from clmlc.passes.compute.dataflow import Dataflow, DataflowPass, FlowTensor, Node
from clmlc.passes.compute.grouping.any_size import cuts_for_any_size, typical_nodes
from clmlc.passes.compute.grouping.assemble import merge
from clmlc.passes.compute.grouping.chunks import Cut, Member, Part, parts
from clmlc.passes.compute.grouping.cpu_cost import CpuCosts
from clmlc.passes.compute.grouping.gpu_cost import GpuCosts
from clmlc.passes.compute.grouping.outsized import gather_bulges, guard_bulges
from clmlc.passes.compute.patterns import map_axes
from clmlc.passes.compute.repeats import Excerpt, Repeats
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
    """Runs neighbouring kernels chunk by chunk in one launch.

    These cannot share a formula: a convolution with the depthwise one after it, the steps of
    softmax, layer norm, attention and Winograd. Each chunk of the last kernel computes what it
    needs of the earlier ones into scratch memory.
    """

    name = "compute-group"

    def transform(self, flow: Dataflow) -> None:
        bulging = bulges(flow)
        gather_bulges(flow, bulging)
        runs = [(joins, [*run]) for joins, run in groupby(_with_maps_late(flow.steps), _can_join)]
        joinable = [cast(list[Node], run) for joins, run in runs if joins]
        is_variable = any(_varies(node) for run in joinable for node in run)
        trials = iter(_trials(joinable, is_variable, flow.target))
        # Costs are worked out on demand, so nothing is merged until every choice is made.
        choices = [_choices(next(trials)) if joins else None for joins, _ in runs]
        merge_once = Repeats().once(_merge_last)
        flow.steps = []
        for (_, run), best in zip(runs, choices, strict=True):
            merged: list[Node] = []
            while best and run:
                _, length, cuts, _ = best[len(run)]
                members = cast(list[Node], run[-length:])
                group = merge_once(flow.target, is_variable, cuts, *members) if length > 1 else []
                merged += group or members[-1:]
                del run[-max(sum(not member.is_linked for member in members), 1) :]
            flow.steps += run or reversed(merged)
        guard_bulges(flow, bulging)


def _can_join(step: Node | Operation) -> bool:
    return isinstance(step, Node) and step.is_free and not step.results[0].layout.is_texture


def _varies(node: Node) -> bool:
    return bool(node.form.body.stages[0].symbols) or any(varies(x.type) for x in node.tensors)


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


_Trials = Sequence[tuple[tuple[Cut, ...], Iterator[float]]]
"""Each way of cutting a kernel, with the costs of ever longer groups that end with it."""


def _trials(
    runs: Sequence[Sequence[Node]], is_variable: bool, target: Target
) -> list[list[_Trials]]:
    """For each kernel of each run. Those that end equal sequences share theirs."""
    distinct: dict[Hashable, Sequence[Node]] = {}
    alike = [
        [distinct.setdefault(Excerpt(each).key, each)[-1] for each in _longest_groups(run, target)]
        for run in runs
    ]
    needed = list(dict.fromkeys(node for nodes in distinct.values() for node in nodes))
    models = zip(needed, typical_nodes(needed) if is_variable else needed, strict=True)
    member_of = {node: Member(model, model.body.stages[0], node) for node, model in models}
    costs = (CpuCosts if target.kind == "cpu" else GpuCosts)(target)
    found: dict[Node, _Trials] = {}
    for nodes in distinct.values():
        members = [member_of[node] for node in nodes]
        found[nodes[-1]] = [
            (cuts, tee(costs.costs(parts(members, cuts), cuts), 1)[0])
            for cuts in costs.chunkings(members[-1])
        ]
    return [[found[last] for last in run] for run in alike]


def _longest_groups(run: Sequence[Node], target: Target) -> Iterator[Sequence[Node]]:
    """Each kernel, after as many of its neighbours as feed it and leave arguments enough."""
    for stop in range(1, len(run) + 1):
        tensors: set[FlowTensor] = set(run[stop - 1].tensors)
        start = stop - 1
        while start > max(stop - MAX_MEMBERS, 0) and run[start - 1].results[0] in tensors:
            tensors.update(run[start - 1].tensors)
            if len(tensors) > target.max_arguments // 2:
                break
            start -= 1
        yield run[start:stop]


def _choices(run: Sequence[_Trials]) -> list[_Choice]:
    best = [_Choice(0, 0, (), 0)]
    for trials in run:
        # A copy of a tee starts again from the first cost, and computes none twice.
        best.append(_best_ending([(cuts, tee(costs)[1]) for cuts, costs in trials], best))
    return best


def _best_ending(trials: _Trials, best: Sequence[_Choice]) -> _Choice:
    alone = min(next(trial, float("inf")) for _, trial in trials)
    choice = _Choice(best[-1].total + alone, 1, (), best[-1].apart + alone)
    for cuts, trial in trials:
        for length, cost in enumerate(trial, 2):
            before = best[-length].total
            # Rounding must not break a tie, or equal layers would get different kernels.
            if before + cost < choice.total - 1:
                choice = _Choice(before + cost, length, cuts, choice.apart)
            elif cost > _HOPELESS * (choice.apart - best[-length].apart):
                break
    return choice


def _merge_last(target: Target, is_variable: bool, cuts: Sequence[Cut], *nodes: Node) -> list[Node]:
    """The group of as many of the last `nodes` as can be one, if that is more than one."""
    members: Sequence[Member] = [Member(node, node.body.stages[0]) for node in nodes]
    if is_variable:
        members, cuts = cuts_for_any_size(members, cuts, target)
    return [merge(members, cuts, target)] if len(members) > 1 else []
