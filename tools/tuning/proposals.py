"""Which schedules to try next for one kernel."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

from xdsl.utils.exceptions import VerifyException

from clmlc._common.rounding import ceil_div
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.passes.compute.schedule import candidates, with_schedules
from clmlc.passes.compute.scheduling.problem import Problem

Schedules = tuple[Schedule, ...]
"""One for each stage."""

_DRAWS = 40
"""After this many draws that were invalid or tried before, a kernel counts as exhausted."""
_RANKED_SHARE = 0.4
_MOST_RANKED = 24
_MOST_UNROLLED = 64


class Proposals:
    """Changes one stage of the best schedules so far, the costlier stages more often.

    The stage takes either the scheduler's next choice, or a small step from where it is.
    """

    def __init__(
        self, kernel: Kernel, problems: Sequence[Problem], start: Schedules, seed: str
    ) -> None:
        self._kernel = kernel
        self._problems = problems
        self._random = random.Random(seed)
        self._ranked: list[Iterator[tuple[int, Schedule]]] = [
            zip(range(_MOST_RANKED), candidates(problem), strict=False) for problem in problems
        ]
        self._tried = {start}

    def next_after(self, best: Schedules) -> Schedules | None:
        self._tried.add(best)
        weights = [problem.instructions + 1 for problem in self._problems]
        for _ in range(_DRAWS if best else 0):
            (stage,) = self._random.choices(range(len(best)), weights)
            problem = self._problems[stage]
            is_ranked = self._random.random() < _RANKED_SHARE
            ranked = next(self._ranked[stage], None) if is_ranked else None
            changed = ranked[1] if ranked else _Steps(problem, self._random).take(best[stage])
            proposal = (*best[:stage], changed, *best[stage + 1 :])
            if proposal not in self._tried and self.is_valid(proposal):
                self._tried.add(proposal)
                return proposal
        return None

    def is_valid(self, schedules: Schedules) -> bool:
        try:
            with_schedules(self._kernel, schedules, self._problems[0].target)
        except VerifyException:
            return False
        return True


class _Steps:
    """Small changes to a schedule. One that does not apply leaves it as it is."""

    def __init__(self, problem: Problem, generator: random.Random) -> None:
        self._problem = problem
        self._random = generator
        self._units = {axis.name: problem.units(axis) for axis in problem.stage.axes}

    def take(self, schedule: Schedule) -> Schedule:
        steps: list[Callable[[Schedule], Schedule]] = [self._unroll]
        is_cpu = self._problem.target.kind == "cpu"
        steps.append(self._prefetch if is_cpu else self._team)
        if schedule.splits:
            steps += [self._tile, self._reorder, *[self._groups if is_cpu else self._items] * 3]
        return self._random.choice(steps)(schedule)

    def _scaled(self, factor: int) -> int:
        return self._random.choice([2 * factor, max(1, factor // 2)])

    def _prefetch(self, schedule: Schedule) -> Schedule:
        return replace(schedule, prefetch=self._problem.is_contraction and not schedule.prefetch)

    def _team(self, schedule: Schedule) -> Schedule:
        return replace(schedule, team=self._scaled(schedule.team))

    def _unroll(self, schedule: Schedule) -> Schedule:
        """Only loops that are known to be short are written out."""
        written = self._problem.reduced[-schedule.unroll - 1 :]
        terms = schedule.width * prod(axis.extent for axis in written)
        can_grow = len(written) > schedule.unroll and terms <= _MOST_UNROLLED
        change = self._random.choice([-1, 1]) if can_grow else -1
        return replace(schedule, unroll=max(0, schedule.unroll + change))

    def _reorder(self, schedule: Schedule) -> Schedule:
        splits = list(schedule.splits)
        moved = splits.pop(self._random.randrange(len(splits)))
        splits.insert(self._random.randint(0, len(splits)), moved)
        return replace(schedule, splits=tuple(splits))

    def _tile(self, schedule: Schedule) -> Schedule:
        split = self._random.choice(schedule.splits)
        tile = self._random.choice([split.tile - 1, split.tile + 1, self._scaled(split.tile)])
        changed = self._with(schedule, split, replace(split, tile=max(1, tile)))
        registers = prod(each.tile for each in changed.splits)
        return changed if registers <= self._problem.target.vector_registers else schedule

    def _groups(self, schedule: Schedule) -> Schedule:
        return self._spread(
            schedule, lambda split: replace(split, groups=self._scaled(split.groups))
        )

    def _items(self, schedule: Schedule) -> Schedule:
        return self._spread(schedule, lambda split: replace(split, items=self._scaled(split.items)))

    def _spread(self, schedule: Schedule, change: Callable[[Split], Split]) -> Schedule:
        """Changes one axis or two, so that a factor can also move from one to the other."""
        count = min(len(schedule.splits), self._random.choice([1, 2]))
        for split in self._random.sample(schedule.splits, count):
            schedule = self._with(schedule, split, change(split))
        return schedule

    def _with(self, schedule: Schedule, old: Split, new: Split) -> Schedule:
        """No work-item is left idle, and on a GPU an axis that had no loop gets none."""
        units = self._units[old.axis]
        tile = min(new.tile, units)
        tiles = ceil_div(units, tile)
        items = min(new.items, tiles)
        most_groups = ceil_div(tiles, items)
        had_no_loop = old.groups * old.items * old.tile >= units
        fills = had_no_loop and self._problem.target.kind == "gpu" and not self._problem.grouped
        groups = most_groups if fills else min(new.groups, most_groups)
        fitted = replace(old, groups=groups, items=items, tile=tile)
        splits = tuple(fitted if split.axis == old.axis else split for split in schedule.splits)
        return replace(schedule, splits=splits)
