"""Runs small rewrite rules, and carries provenance and placement over to what they build."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp, NoneAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from clmlc.dialects.dtypes import DType
from clmlc.dialects.functions import Array
from clmlc.dialects.graph import ConstantOp, ElementwiseOp, GraphOp, constant_array, create_op
from clmlc.dialects.primitives import Cast, Elementwise, Primitive
from clmlc.dialects.primitives.folding import FoldingBudget
from clmlc.dialects.provenance import ORIGIN, inherit, origin_of, set_origin, value_name_of
from clmlc.dialects.tensors import dtype_of, encoding_of

OpT = TypeVar("OpT", bound=Operation)


class Rewrite:
    """The ops that will replace one op. A rule builds none until it is sure to succeed."""

    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.absorbed: list[Operation] = []

    def apply(self, primitive: Primitive, *operands: SSAValue) -> SSAValue:
        self.ops.append(create_op(primitive, *operands))
        return self.ops[-1].results[0]

    def function(self, name: str, *operands: SSAValue) -> SSAValue:
        return self.apply(Elementwise(name), *operands)

    def cast(self, x: SSAValue, dtype: DType) -> SSAValue:
        return x if dtype_of(x) == dtype else self.apply(Cast(dtype), x)

    def constant(self, array: Array) -> SSAValue:
        self.ops.append(ConstantOp(array))
        return self.ops[-1].results[0]

    def absorb(self, *ops: Operation) -> None:
        """Notes that the new ops also do the work of `ops`, and so stand for their nodes."""
        self.absorbed += ops


Rule = tuple[type[GraphOp], Callable[[Any, Rewrite], SSAValue | None]]
"""A kind of op, and a function that gives the value to replace it with, or None."""


def apply_rules(module: ModuleOp, rules: Iterable[Rule]) -> None:
    """Rewrites until no rule applies, erasing ops as they fall out of use."""
    PatternRewriteWalker(_Rules(rules)).rewrite_module(module)


class _Rules(RewritePattern):
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules: dict[type, list[Callable[..., SSAValue | None]]] = defaultdict(list)
        for kind, rule in rules:
            self._rules[kind].append(rule)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.results and is_trivially_dead(op):
            rewriter.erase(op)
            return
        for rule in self._rules.get(type(op), ()):
            rewrite = Rewrite()
            value = rule(op, rewrite)
            if value is not None and (rewrite.ops or value.type == op.results[0].type):
                _commit(op, rewrite, value, rewriter)
                return


def _commit(op: Operation, rewrite: Rewrite, value: SSAValue, rewriter: PatternRewriter) -> None:
    annotations = {name: each for name, each in op.attributes.items() if name != ORIGIN}
    for new_op in rewrite.ops:
        if not isinstance(new_op, ConstantOp):
            new_op.attributes.update(annotations)
            inherit(new_op, *rewrite.absorbed, op)
    rewriter.insert(rewrite.ops, InsertPoint.before(op))
    if isinstance(owner := value.owner, Operation) and owner in rewrite.ops:
        set_origin(owner, replace(origin_of(owner), value=value_name_of(op)))
        if value.type != op.results[0].type:
            value = rewriter.replace_value_with_new_type(value, op.results[0].type)
    rewriter.replace(op, [], [value])


def producer(value: SSAValue, kind: type[OpT]) -> OpT | None:
    """The op of this kind that defines `value`, unless the IR asks for `value` to be stored."""
    if not isinstance(value.owner, kind):
        return None
    is_placed = not isinstance(encoding_of(value.type), NoneAttr)
    return None if is_placed else value.owner


def function_producer(value: SSAValue, function: str) -> ElementwiseOp | None:
    op = producer(value, ElementwiseOp)
    return op if op is not None and op.function == function else None


def scalar_of(value: SSAValue) -> float | None:
    """The value of a constant that has one element."""
    array = constant_array(value)
    return None if array is None or array.size != 1 else array.item()


def module_budget(module: ModuleOp) -> FoldingBudget:
    constants = (op for op in module.walk() if isinstance(op, ConstantOp))
    return FoldingBudget(sum(op.value.data.spec.nbytes for op in constants))
