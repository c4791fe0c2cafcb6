"""How a stage's axes map onto work-groups, work-items, loops, registers and vector lanes.

A schedule never changes what a stage computes, so any valid one may be tried.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from clmlc.dialects.compute.index import Axis

LONGEST_RUN = 2048
"""The terms that one accumulator may take, which keeps its error under 1e-4. A longer sum is done
in parts, with a second accumulator."""
HALF_RUN = 32
"""Likewise, for an accumulator of halves."""


@dataclass(frozen=True)
class Split:
    """One parallel axis, cut into tiles that work-groups, then work-items, then a loop share."""

    axis: str
    groups: int = 1
    """It alone may be a variable size."""
    items: int = 1
    tile: int = 1
    """Points that one work-item holds in registers; on the vector axis, vectors."""
    interleaved: bool = False
    """Whether those points lie `items` apart, so that neighbouring work-items touch neighbours."""


@dataclass(frozen=True)
class Schedule:
    """The default is a scalar loop nest in one work-item."""

    vector: str = ""
    """The axis, parallel or reduced, whose neighbouring points fill a vector."""
    lanes: int = 1
    splits: tuple[Split, ...] = ()
    """Outermost first. Axes that are not named are plain loops outside these."""
    strip: str = ""
    """A reduced axis cut into strips of `width`, with the loop within a strip innermost."""
    width: int = 1
    unroll: int = 0
    """How many of the innermost reduction loops are written out."""
    team: int = 1
    """Work-items that share each tile's longest reduction loop."""
    prefetch: bool = False
    """Whether to fetch the next panel of the vector operand while this one is in use."""
    staged: int = 0
    """Steps (strips, if there are any) of the reduction whose operands the work-group copies to
    local memory at a time. Every split of such a schedule is interleaved."""
    matrix: int = 0
    """If waves multiply on their matrix units, the steps in one turn of their loop. A step takes
    four strips, and a team's members are whole waves. Here too every split is interleaved."""

    @property
    def groups(self) -> int:
        return prod(split.groups for split in self.splits)

    @property
    def items(self) -> int:
        return self.team * prod(split.items for split in self.splits)

    @property
    def needs_barriers(self) -> bool:
        return self.team > 1 or self.staged > 0 or self.matrix > 0

    def split(self, axis: str) -> Split:
        return next((split for split in self.splits if split.axis == axis), Split(axis))

    def span(self, axis: str) -> int:
        """Points of a parallel axis in one tile."""
        return self.split(axis).tile * (self.lanes if axis == self.vector else 1)


def team_place(schedule: Schedule, reduced: Sequence[Axis], longest: int) -> int:
    """Where the loop that a team shares goes: outermost, but channels stay inside their taps."""
    is_last_strip = longest == len(reduced) - 1 and reduced[longest].name == schedule.strip
    return longest if is_last_strip else 0
