"""The one-dimensional transforms of F(m, 3), built by Toom-Cook interpolation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from clmlc.dialects.compute.formula import Expr, apply, const
from clmlc.dialects.functions import Array

TAPS = 3


@dataclass(frozen=True)
class Transform:
    """Interpolates at 0, at plus and minus each of `nodes`, and at infinity.

    Opposite points share their even and their odd terms, which nearly halves the additions.
    """

    nodes: tuple[float, ...]
    instructions: int
    """Of one transform, of inputs or of outputs, with its loads and stores."""
    scale: int = 1
    """What the results come out multiplied by, so that all coefficients are whole."""

    @property
    def inputs(self) -> int:
        return 2 * len(self.nodes) + 2

    @property
    def outputs(self) -> int:
        return self.inputs - TAPS + 1

    @property
    def _points(self) -> list[float]:
        return [0.0, *(sign * node for node in self.nodes for sign in (1, -1))]

    def _vanishing(self, *, but: float | None) -> Array:
        """The polynomial that is zero at all points but one."""
        return polyfromroots([point for point in self._points if point != but])

    def filter_matrix(self) -> Array:
        rows = [
            point ** np.arange(TAPS) / np.polyval(self._vanishing(but=point)[::-1], point)
            for point in self._points
        ]
        # The last row would be the largest, so its share of the scale is left to the products.
        return np.array([*(self.scale * row for row in rows), np.eye(TAPS)[-1]])

    def input_matrix(self) -> Array:
        rows = [self._vanishing(but=point) for point in (*self._points, None)]
        return np.array([np.pad(row, (0, self.inputs - len(row))) for row in rows])

    @property
    def input_gain(self) -> float:
        return np.abs(self.input_matrix()).sum(1).max()

    def of_inputs(self, values: Sequence[Expr]) -> list[Expr]:
        results = [_combination(zip(self._vanishing(but=0.0), values, strict=False))]
        for node in self.nodes:
            terms = list(zip(self._vanishing(but=node), values, strict=False))
            even, odd = _combination(terms[0::2]), _combination(terms[1::2])
            results += [apply("add", even, odd), apply("sub", even, odd)]
        return [*results, _combination(zip(self._vanishing(but=None), values, strict=True))]

    def of_products(self, values: Sequence[Expr]) -> list[Expr]:
        pairs = list(zip(self.nodes, values[1:-1:2], values[2:-1:2], strict=True))
        results: list[Expr] = []
        for power in range(self.outputs):
            join = "sub" if power % 2 else "add"
            terms = [(node**power, apply(join, plus, minus)) for node, plus, minus in pairs]
            terms += [
                (power == 0, values[0]),
                ((power == self.outputs - 1) * self.scale, values[-1]),
            ]
            results.append(_combination(terms))
        return results


Pair = tuple[Transform, Transform]
"""Down, and across."""

F2 = Transform((1.0,), 5)
# These nodes round several times less than the usual 1 and 2, and are exact in binary.
F4 = Transform((0.625, 1.5), 14)
WHOLE_F2, WHOLE_F4 = Transform((1.0,), 6, 2), Transform((1.0, 2.0), 20, 24)


def _combination(terms: Iterable[tuple[float, Expr]]) -> Expr:
    """A weighted sum, with a term of weight 1 first so that the others fold into multiply-adds."""

    def scaled(weight: float, value: Expr) -> Expr:
        return value if weight == 1 else apply("mul", value, const(weight, value.dtype))

    def accumulate(total: Expr, term: tuple[float, Expr]) -> Expr:
        return apply("sub", total, term[1]) if term[0] == -1 else apply("add", scaled(*term), total)

    first, *rest = sorted((term for term in terms if term[0]), key=lambda term: term[0] != 1)
    return reduce(accumulate, rest, scaled(*first))
