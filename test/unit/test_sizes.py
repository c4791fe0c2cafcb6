"""Variable sizes agree with integer arithmetic, and prove only what is true."""

import itertools
import operator
import random

import pytest
from xdsl.context import Context
from xdsl.parser import Parser

from clmlc._common.rounding import aligned, ceil_div
from clmlc.dialects.sizes import Symbol, Undecided, divides, evaluate, larger, least, most, smaller
from clmlc.dialects.sizes.algebra import size_text
from clmlc.dialects.sizes.syntax import parse_size

A, B = Symbol("a", 1, 9, 4), Symbol("b", 2, 12, 5)
POINTS = [{A: a, B: b} for a, b in itertools.product(range(1, 10), range(2, 13))]


def random_size(rng, depth):
    """A size, and its value at each point."""
    if not depth or rng.random() < 0.15:
        leaf = rng.choice([A, B, A, B, rng.randint(-5, 8)])
        if isinstance(leaf, int):
            return leaf, [leaf] * len(POINTS)
        return leaf.size, [point[leaf] for point in POINTS]
    (x, xs), (y, ys) = random_size(rng, depth - 1), random_size(rng, depth - 1)
    function = rng.choice([operator.add, operator.sub, operator.mul, smaller, larger, *DIVISIONS])
    if function in DIVISIONS and (least(y) < 1 or rng.random() < 0.5):
        y = rng.choice([2, 3, 4, 6])
        ys = [y] * len(POINTS)
    return function(x, y), list(map(function, xs, ys))


DIVISIONS = [operator.floordiv, operator.mod, ceil_div]


@pytest.mark.parametrize("seed", range(4))
def test_random_arithmetic(seed):
    rng = random.Random(seed)
    for _ in range(100):
        size, values = random_size(rng, 3)
        assert [evaluate(size, point) for point in POINTS] == values
        assert least(size) <= min(values) and max(values) <= most(size)
        assert not divides(4, size) or all(value % 4 == 0 for value in values)
        parsed = parse_size(Parser(Context(), size_text(size, declare=True)))
        assert [evaluate(parsed, point) for point in POINTS] == values


def test_what_layers_do_to_sizes_stays_simple():
    a, b = A.size, B.size
    assert ceil_div(ceil_div(a, 2), 2) == (a + 3) // 4
    assert (a + 1) * (b + 2) * 6 // ((a + 1) * 3) == 2 * b + 4
    assert (a * b - 1) // b == a - 1
    assert least(aligned(b, 4) - b) == 0 and most(aligned(b, 4) - b) == 3
    assert least(a * b - a) > 0 and least(b - smaller(b, 5)) == 0


def test_a_question_without_an_answer_is_refused():
    assert A.size < 10 and A.size
    for question in (lambda: A.size < 5, lambda: range(A.size), lambda: bool(A.size % 2)):
        with pytest.raises(Undecided):
            question()
