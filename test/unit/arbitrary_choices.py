"""Replaces the compute level's cost models with dice. Results must not depend on either."""

from math import prod

from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.passes.compute import schedule
from clmlc.passes.compute.grouping import group
from clmlc.passes.compute.grouping.chunks import Cut
from clmlc.passes.compute.winograd import cost


def choose_arbitrarily(monkeypatch, rng):
    """For CPU targets: arbitrary Winograd tiles, groups, chunks and schedules."""

    class Costs:
        def __init__(self, target):
            pass

        def chunkings(self, last):
            for _ in range(3):
                axes = rng.sample(last.stage.axes, min(rng.randint(0, 2), len(last.stage.axes)))
                cuts = (cut(last, axis) for axis in axes)
                yield tuple(each for each in cuts if each.count > 1)

        def costs(self, parts, cuts):
            return (rng.uniform(1, 3) - 0.3 * len(cuts) for _ in parts)

    def cut(last, axis):
        unit = last.stage.schedule.lanes if axis == last.vector else 1
        units = -(-axis.extent // unit)
        return Cut.of(axis, units * unit, rng.randint(-(-units // 4), units) * unit)

    def candidates(problem):
        splits = []
        for axis in rng.sample(problem.stage.axes, len(problem.stage.axes)):
            room = 1 if len(problem.stage.stores) > 4 else 6 // prod(each.tile for each in splits)
            tile = rng.randint(1, min(problem.units(axis), room))
            splits.append(Split(axis.name, 1 if problem.grouped else rng.randint(1, 3), 1, tile))
        strips = [axis for axis in problem.reduced if axis != problem.vector]
        strip = rng.choice([None, *strips])
        width = rng.choice([2, 3, 4, 16]) if strip else 1
        innermost = width if strip else max((axis.extent for axis in problem.reduced), default=1)
        yield Schedule(
            problem.stage.schedule.vector,
            problem.lanes,
            tuple(splits),
            strip.name if strip else "",
            width,
            unroll=rng.randint(0, innermost <= 5),
            prefetch=rng.random() < 0.3,
        )

    def transforms(conv, target):
        return rng.choice([None, rng.choice(conv.transforms(target) or [None])])

    monkeypatch.setattr(group, "CpuCosts", Costs)
    monkeypatch.setattr(schedule, "candidates", candidates)
    monkeypatch.setattr(cost, "best_transforms", transforms)
    monkeypatch.setenv("CLMLC_CACHE_MIB", "0")
