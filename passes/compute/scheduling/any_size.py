"""Adapts a schedule that was chosen at typical sizes to a stage whose sizes vary."""

from dataclasses import replace

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.body import Stage
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.dialects.sizes import Size, larger, smaller, typical
from clmlc.passes.compute.patterns import extent
from clmlc.target import Target

_TERMS_PER_CORE = 1 << 17
"""A CPU's stage that typically runs on one core takes another for each so many terms."""


def for_any_size(schedule: Schedule, stage: Stage, target: Target, is_grouped: bool) -> Schedule:
    reduced = {axis.name: axis.extent for node in stage.reductions for axis in node.over}
    if schedule.staged and reduced.get(schedule.strip, 0) % schedule.width != 0:
        schedule = replace(schedule, strip="", width=1)
    # Axes that typically have one point, such as a batch, go outside the rest.
    named = {split.axis for split in schedule.splits}
    splits = (*(Split(x.name) for x in stage.axes if x.name not in named), *schedule.splits)
    schedule = replace(schedule, splits=splits)
    if is_grouped:
        return schedule
    groups = (_cpu_groups if target.kind == "cpu" else _gpu_groups)(schedule, stage, target)
    return replace(
        schedule, splits=tuple(replace(x, groups=groups.get(x.axis, x.groups)) for x in splits)
    )


def _blocks(schedule: Schedule, stage: Stage) -> dict[str, int]:
    """Along each axis, how many work-groups would each have one turn."""
    return {
        axis.name: ceil_div(axis.extent, schedule.span(axis.name) * schedule.split(axis.name).items)
        for axis in stage.axes
    }


def _gpu_groups(schedule: Schedule, stage: Stage, target: Target) -> dict[str, int]:
    return {name: count for name, count in _blocks(schedule, stage).items() if type(count) is Size}


def _cpu_groups(schedule: Schedule, stage: Stage, target: Target) -> dict[str, int]:
    blocks = _blocks(schedule, stage)
    if schedule.groups > 1 or not blocks:
        return {}
    # Kernels work this out too, in 32 bits, which the points fit and the terms may not.
    depth = max(sum(extent(node.over) for node in stage.reductions), 1)
    cores = ceil_div(stage.size, ceil_div(_TERMS_PER_CORE, depth))
    longest = max(blocks, key=lambda name: typical(blocks[name]))
    return {longest: larger(smaller(cores, target.compute_units), 1)}
