"""Lower bounds, which show that a guarded root, logarithm or divisor stays away from zero."""

import math

from xdsl.ir import Operation, SSAValue

from clmlc.dialects import graph
from clmlc.dialects.dtypes import kind_of
from clmlc.dialects.sizes import least
from clmlc.dialects.tensors import dtype_of
from clmlc.passes.graph.kinds import MOVEMENTS

_MAX_SCANNED = 1 << 16
"""Larger constants are weights, and not worth reading."""
_NEVER_NEGATIVE = ("abs", "exp", "relu", "sigmoid")


class LowerBounds:
    """Give it each op in order."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, float] = {}

    def __getitem__(self, value: SSAValue) -> float:
        return self._known.get(value, -math.inf)

    def visit(self, op: Operation) -> None:
        if isinstance(op, graph.SizeListOp):
            self._known[op.result] = min(map(least, op.values), default=0)
        elif isinstance(op, graph.GraphOp | graph.ConstantOp) and _is_float(op.result):
            bound = self._bound(op)
            self._known[op.result] = -math.inf if math.isnan(bound) else bound

    def _bound(self, op: Operation) -> float:
        lows = [self[operand] for operand in op.operands]
        match op:
            case graph.ConstantOp() if 0 < op.value.data.spec.size <= _MAX_SCANNED:
                return float(op.array.min())
            case graph.ElementwiseOp():
                return _elementwise_bound(op, lows)
            case graph.ReduceOp(kind="add") | graph.PoolOp() if lows[0] >= 0:
                return 0
            case graph.CastOp():
                return lows[0]
            case _:
                return min(lows) if isinstance(op, MOVEMENTS) else -math.inf


def _is_float(value: SSAValue) -> bool:
    return kind_of(dtype_of(value)) == "f"


def _elementwise_bound(op: graph.ElementwiseOp, lows: list[float]) -> float:
    match op.function:
        case function if function in _NEVER_NEGATIVE:
            return 0
        case "add":
            return sum(lows)
        case "mul" if min(lows) >= 0:
            return math.prod(lows)
        case "mul" if op.inputs[0] is op.inputs[1]:
            return 0
        case "div" if min(lows) >= 0:
            return 0
        case "sqrt":
            return math.sqrt(max(lows[0], 0))
        case "max":
            return max(lows)
        case "min":
            return min(lows)
        case "clip":
            return min(max(lows[:2]), lows[2])
        case _:
            return -math.inf
