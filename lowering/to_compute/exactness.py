"""Writes what an op's contract rules out into its formulas, where it survives fusion."""

from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from clmlc.dialects import device, graph
from clmlc.dialects.compute import formula
from clmlc.dialects.compute.formula import Apply, Expr, Reduce
from clmlc.dialects.numerics import Inexact, allows
from clmlc.dialects.tensors import dtype_of
from clmlc.passes.graph.kinds import PRODUCTS
from clmlc.target import HALF_COMPUTE

_EXACT_FORMS = {
    Inexact.CONTRACTION: ("mul",),
    Inexact.DEVICE_DIVISION: ("div", "sqrt"),
    Inexact.APPROXIMATION: ("exp", "sigmoid", "tanh", "erf"),
}


@dataclass(frozen=True)
class Exactness:
    """Rewrites one node of an op's formula, after its operands."""

    _exact: frozenset[str]
    _is_product: bool
    _term: str

    @staticmethod
    def of(op: Operation) -> "Exactness":
        exact = frozenset(
            function
            for rewrite, functions in _EXACT_FORMS.items()
            if not allows(op, rewrite)
            for function in functions
        )
        term = "mul" if allows(op, Inexact.WINOGRAD) else "direct_mul"
        term = "half_mul" if _sums_in_halves(op) else term
        return Exactness(exact, isinstance(op, PRODUCTS), term)

    @property
    def changes_anything(self) -> bool:
        return bool(self._exact) or self._term == "half_mul"

    def __call__(self, node: Expr) -> Expr:
        if isinstance(node, Apply) and node.function in self._exact and node.dtype.kind == "f":
            return Apply(f"exact_{node.function}", node.arguments)
        if isinstance(node, Reduce) and self._is_product:
            return formula.rewrite([node], self._as_term)[0]
        return node

    def _as_term(self, node: Expr) -> Expr:
        """A convolution or a matrix product may always fuse a term with its own sum."""
        replaced = ("exact_mul", "mul") if self._term == "half_mul" else ("exact_mul",)
        is_product = isinstance(node, Apply) and node.function in replaced
        return Apply(self._term, node.operands) if is_product else node


def _sums_in_halves(op: Operation) -> bool:
    """A CPU has no faster half arithmetic."""
    return (
        isinstance(op, graph.ConvolutionOp | graph.MatmulOp)
        and dtype_of(op.result) == np.float16
        and device.precision_of(op) == HALF_COMPUTE
        and device.target_of(op).kind == "gpu"
        and allows(op, Inexact.HALF_SUMS)
    )
