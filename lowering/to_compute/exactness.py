"""Writes what an op's contract rules out into its formulas, where it survives fusion."""

from dataclasses import dataclass

from xdsl.ir import Operation

from clmlc.dialects.compute import formula
from clmlc.dialects.compute.formula import Apply, Expr, Reduce
from clmlc.dialects.numerics import Inexact, allows
from clmlc.passes.graph.kinds import PRODUCTS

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
        return Exactness(exact, isinstance(op, PRODUCTS), term)

    @property
    def changes_anything(self) -> bool:
        return bool(self._exact)

    def __call__(self, node: Expr) -> Expr:
        if isinstance(node, Apply) and node.function in self._exact and node.dtype.kind == "f":
            return Apply(f"exact_{node.function}", node.arguments)
        if isinstance(node, Reduce) and self._is_product:
            return formula.rewrite([node], self._as_term)[0]
        return node

    def _as_term(self, node: Expr) -> Expr:
        """A convolution or a matrix product may always fuse a term with its own sum."""
        is_product = isinstance(node, Apply) and node.function == "exact_mul"
        return Apply(self._term, node.operands) if is_product else node
