"""The ops in which the last bit of an operand can decide much more than that of the result."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from clmlc.dialects import graph
from clmlc.dialects.dtypes import kind_of
from clmlc.dialects.functions import Array
from clmlc.dialects.tensors import dtype_of
from clmlc.passes.graph.kinds import MOVEMENTS
from clmlc.passes.graph.rewriting import scalar_of
from clmlc.passes.graph.sensitivity.bounds import LowerBounds

_STEPS = ("floor", "ceil", "trunc", "round", "rem")
_PERIODIC = ("sin", "cos", "tan")
_DOMAIN_EDGES = ("asin", "acos", "acosh", "atanh")
_COMPARISONS = ("eq", "ne", "lt", "le")

_CLEAR_OF_ZERO = 2.0**-10
"""From here up, an error of 1e-7 changes a logarithm or a quotient by at most 1e-4."""
_SAFE_FROM = {"log": _CLEAR_OF_ZERO, "log1p": _CLEAR_OF_ZERO - 1, "sqrt": _CLEAR_OF_ZERO**2}
_MAX_BRANCH_DEPTH = 4


def magnified_operands(op: Operation, bounds: LowerBounds) -> Sequence[SSAValue]:
    """The operands whose every bit counts. Of an op that is not understood, that is all of them."""
    if isinstance(op, (ReturnOp, *MOVEMENTS)):
        return ()
    if isinstance(op, graph.ElementwiseOp):
        return op.operands if _function_magnifies(op, bounds) else ()
    is_smooth = isinstance(op, graph.GraphOp) and kind_of(dtype_of(op.result)) == "f"
    return () if is_smooth and not isinstance(op, graph.BitcastOp) else op.operands


def subtracts_peak(op: Operation) -> bool:
    """As a softmax does. That leaves only the low bits of large scores, and must give one zero."""
    if not isinstance(op, graph.ElementwiseOp) or op.function != "sub":
        return isinstance(op, graph.SoftmaxOp)
    for value in op.inputs:
        while isinstance(value.owner, (graph.CastOp, *MOVEMENTS)):
            value = value.owner.operands[0]
        if isinstance(value.owner, graph.ReduceOp) and value.owner.kind in ("max", "min"):
            return True
    return False


def _function_magnifies(op: graph.ElementwiseOp, bounds: LowerBounds) -> bool:
    first, last = op.inputs[0], op.inputs[-1]
    match op.function:
        case function if function in _SAFE_FROM:
            return bounds[first] < _SAFE_FROM[function]
        case function if function in _COMPARISONS:
            is_class_test = first is last or any(
                math.isinf(scalar_of(each) or 0) for each in op.inputs
            )
            return not is_class_test and not _only_joins_pieces(op)
        case "div":
            return not isinstance(last.owner, graph.ConstantOp) and bounds[last] < _CLEAR_OF_ZERO
        case "pow":
            exponent = scalar_of(last)
            is_polynomial = exponent is not None and exponent >= 0 and exponent % 1 == 0
            return not is_polynomial and bounds[first] < _CLEAR_OF_ZERO
        case function:
            return function in _STEPS + _PERIODIC + _DOMAIN_EDGES


def _only_joins_pieces(test: graph.ElementwiseOp) -> bool:
    """Whether, as in a leaky ReLU, the test chooses between formulas that meet at its threshold."""
    x, limit = test.inputs
    if isinstance(x.owner, graph.ConstantOp):
        x, limit = limit, x
    threshold = graph.constant_array(limit)
    if threshold is None:
        return False
    for use in test.result.uses:
        user = use.operation
        if not isinstance(user, graph.ElementwiseOp) or (user.function, use.index) != ("select", 0):
            return False
        a, b = (_value_at(side, x, threshold, _MAX_BRANCH_DEPTH) for side in user.inputs[1:])
        if a is None or b is None or not np.all(a == b):
            return False
    return True


def _value_at(value: SSAValue, x: SSAValue, at: Array, depth: int) -> Array | None:
    """`value` where `x` is `at`, if it is a short formula of nothing else."""
    if value is x:
        return at
    op = value.owner
    if not isinstance(op, graph.ElementwiseOp) or depth == 0:
        return graph.constant_array(value)
    operands = [_value_at(each, x, at, depth - 1) for each in op.inputs]
    known = [each for each in operands if each is not None]
    return op.primitive.evaluate(*known) if len(known) == len(operands) else None
