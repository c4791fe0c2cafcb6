"""What ops ask of sizes. Where ranges leave it open, it holds because a guard has checked it."""

from collections.abc import Sequence
from dataclasses import dataclass

from clmlc.dialects.sizes.algebra import Size, least, most, typical
from clmlc.dialects.sizes.tracing import current_tracer


def must_be_at_least(size: int, bound: int) -> bool:
    """Whether an op that needs this can run."""
    difference = size - bound
    if least(difference) >= 0 or most(difference) < 0:
        return least(difference) >= 0
    tracer = current_tracer()
    return tracer is None or tracer.require(difference, equal=False)


def must_equal(a: int, b: int) -> bool:
    """Whether an op that needs this can run."""
    difference = a - b
    if type(difference) is not Size:
        return difference == 0
    if least(difference) > 0 or most(difference) < 0:
        return False
    tracer = current_tracer()
    return tracer is None or tracer.require(difference, equal=True)


def must_match(a: Sequence[int], b: Sequence[int]) -> bool:
    return len(a) == len(b) and all(map(must_equal, a, b))


def is_equal(a: int, b: int) -> bool:
    """For when the result depends on the answer, which `==` gives only if it is always yes."""
    return a >= b and a <= b


def broadcast_size(a: int, b: int) -> int | None:
    """The size that two sizes broadcast to. In the IR, only the constant 1 is ever repeated."""
    if a == 1 or b == 1:
        return b if a == 1 else a
    tracer = current_tracer()
    if tracer is not None and a != b and tracer.peek(a) != tracer.peek(b):
        for size in (a, b):
            if type(size) is Size and tracer.peek(size) == 1:
                tracer.fix(size)
    if not must_equal(a, b):
        return None
    return b if type(a) is Size and type(b) is not Size else a


def peek(size: int) -> int:
    """The value in the example that is being imported, for choices that are right either way."""
    tracer = current_tracer()
    return typical(size) if tracer is None else tracer.peek(size)


@dataclass(frozen=True)
class Guard:
    """`size` is at least 0, or is 0."""

    size: int
    is_equality: bool
    is_required: bool
    """Whether the model needs it. Otherwise only this compilation does."""
    node: str

    def __str__(self) -> str:
        return f"{self.size} {'==' if self.is_equality else '>='} 0"
