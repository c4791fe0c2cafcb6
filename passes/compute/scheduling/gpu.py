"""Schedules for GPUs: a small register tile for each of many work-items, ranked by a cost model."""

from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter

from clmlc.dialects.compute.schedule import Schedule
from clmlc.passes.compute import gpu_machine
from clmlc.passes.compute.scheduling.gpu_matrix import matrix_schedules
from clmlc.passes.compute.scheduling.gpu_space import Space
from clmlc.passes.compute.scheduling.gpu_work import WorkCounter
from clmlc.passes.compute.scheduling.problem import Problem

Variants = Callable[[Schedule], Iterator[Schedule]]

_SHAPES_AT_A_TIME = 8
_STAGED_FAVOUR = 0.97
"""The model cannot tell closer times apart, and a staged schedule reads less memory."""


def gpu_schedules(problem: Problem) -> Iterator[Schedule]:
    """Candidates, the most promising first.

    Shapes (tiles, work-groups and teams) are ranked with one way to run the loops, for each of
    direct and staged loads. Only the best few at a time are then tried with every way.
    """
    space, counter = Space(problem), WorkCounter(problem)

    def cycles(schedule: Schedule) -> float:
        favour = _STAGED_FAVOUR if schedule.staged else 1
        return favour * gpu_machine.cycles(counter.work(schedule), problem.target)

    def ranked(variants: Variants) -> list[Iterator[Schedule]]:
        started = ((next(rest, None), rest) for rest in map(variants, space.shapes))
        costs = [(cycles(first), chain([first], rest)) for first, rest in started if first]
        return [family for _, family in sorted(costs, key=itemgetter(0))]

    on_matrix_units = [iter([each]) for each in sorted(matrix_schedules(problem), key=cycles)]
    rankings = ranked(space.direct), ranked(space.staged), on_matrix_units
    for start in range(0, max(map(len, rankings)), _SHAPES_AT_A_TIME):
        batch = (x for ranking in rankings for x in ranking[start : start + _SHAPES_AT_A_TIME])
        yield from sorted(chain.from_iterable(batch), key=cycles)
