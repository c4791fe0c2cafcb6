"""CLML's composite patterns, each beside the selection of the operator that it becomes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

import numpy as np
from xdsl.ir import Operation, SSAValue

from clmlc.dialects import graph
from clmlc.dialects.clml import layers
from clmlc.dialects.functions import Array
from clmlc.dialects.primitives import IllFormed
from clmlc.dialects.tensors import dtype_of, shape_of
from clmlc.passes.device.backend import sole_producer
from clmlc.passes.device.clml.selection import Selection, convolution, global_pooling, scalar_of

OpT = TypeVar("OpT", bound=Operation)


@dataclass(frozen=True)
class Composite:
    match: Callable[[Operation], Sequence[Operation] | None]
    select: Callable[[Sequence[Operation]], Selection]


def _activation(op: Operation | None) -> str | None:
    if not isinstance(op, graph.ElementwiseOp) or shape_of(op.inputs[0]) != shape_of(op.result):
        return None
    if op.function == "clip" and [scalar_of(bound) for bound in op.inputs[1:]] == [0, 6]:
        return "relu6"
    return "relu" if op.function == "relu" else None


def _bias(op: Operation | None) -> tuple[SSAValue, Array] | None:
    """If `op` adds a constant per index of axis 1: its other operand, and those constants."""
    if not isinstance(op, graph.ElementwiseOp) or op.function != "add":
        return None
    shape = shape_of(op.result)
    for value, addend in (op.inputs, op.inputs[::-1]):
        array = graph.constant_array(addend)
        if array is None or len(shape) < 2 or shape_of(value) != shape:
            continue
        aligned = (1,) * (len(shape) - array.ndim) + array.shape
        if aligned[1] == array.size:
            return value, np.broadcast_to(array.reshape(-1), shape[1])
    return None


def _is_zero_padding(op: graph.PadOp) -> bool:
    spatial = not any(op.low[:2] + op.high[:2])
    return spatial and op.mode == "constant" and scalar_of(op.value) == 0


def _match_convolution(root: Operation) -> list[Operation] | None:
    """pad? + convolution + bias? + batch norm? + activation?"""
    tail: list[Operation] = []
    op: Operation | None = root
    if _activation(root):
        tail.append(root)
        op = sole_producer(root.operands[0])
    if isinstance(op, graph.BatchNormOp):
        tail.append(op)
        op = sole_producer(op.input)
    bias = _bias(op)
    if op is not None and bias is not None:
        tail.append(op)
        op = sole_producer(bias[0])
    if not isinstance(op, graph.ConvolutionOp) or (bias is not None and op.bias is not None):
        return None
    ops = [op, *reversed(tail)]
    pad = sole_producer(op.input)
    if isinstance(op, graph.ConvOp) and isinstance(pad, graph.PadOp) and _is_zero_padding(pad):
        ops.insert(0, pad)
    return ops if len(ops) > 1 else None


def _select_convolution(ops: Sequence[Operation]) -> Selection:
    conv = _only(ops, graph.ConvolutionOp)
    operator = replace(convolution(conv), activation=_activation(ops[-1]) or "none")
    operands: list[SSAValue | Array] = list(conv.operands)
    for op in ops:
        if isinstance(op, graph.PadOp):
            operands[0] = op.input
            operator = replace(
                operator,
                pads_before=tuple(map(sum, zip(operator.pads_before, op.low[2:], strict=True))),
                pads_after=tuple(map(sum, zip(operator.pads_after, op.high[2:], strict=True))),
            )
        elif isinstance(op, graph.BatchNormOp):
            operands += op.operands[1:]
            operator = layers.ConvolutionBatchNorm(**asdict(operator), epsilon=op.epsilon)
        elif bias := _bias(op):
            operands.append(bias[1])
    return Selection(operator, operands)


def _match_fully_connected(root: Operation) -> list[Operation] | None:
    """matmul + bias"""
    bias = _bias(root)
    product = sole_producer(bias[0]) if bias else None
    return [product, root] if isinstance(product, graph.MatmulOp) else None


def _select_fully_connected(ops: Sequence[Operation]) -> Selection:
    product, bias = _only(ops, graph.MatmulOp), _bias(ops[-1])
    weights = graph.constant_array(product.rhs)
    if weights is None or bias is None:
        raise IllFormed("the weights and bias must be constant")
    return Selection(layers.FullyConnected(), [product.lhs, weights.T, bias[1]])


def _is_cast(op: Operation | None, source: type[np.floating], result: type[np.floating]) -> bool:
    if not isinstance(op, graph.CastOp):
        return False
    return dtype_of(op.input) == source and dtype_of(op.result) == result


def _match_global_average(root: Operation) -> list[Operation] | None:
    """A sum over height and width + a division by their area, perhaps widened from half."""
    narrows = _is_cast(root, np.float32, np.float16)
    scaling = sole_producer(root.operands[0]) if narrows else root
    if not isinstance(scaling, graph.ElementwiseOp) or scaling.function not in ("div", "mul"):
        return None
    total, factor = sole_producer(scaling.inputs[0]), scalar_of(scaling.inputs[1])
    if not isinstance(total, graph.ReduceOp) or (total.kind, total.axes) != ("add", (2, 3)):
        return None
    area = math.prod(shape_of(total.input)[2:])
    expected = area if scaling.function == "div" else 1 / max(area, 1)
    if factor is None or not math.isclose(factor, expected, rel_tol=1e-6):
        return None
    if not narrows:
        return [total, scaling]
    widening = sole_producer(total.input)
    if widening is None or not _is_cast(widening, np.float16, np.float32):
        return None
    return [widening, total, scaling, root]


def _select_global_average(ops: Sequence[Operation]) -> Selection:
    x = ops[0].operands[0]
    return Selection(global_pooling("average", x), [x])


def _only(ops: Sequence[Operation], kind: type[OpT]) -> OpT:
    found = [op for op in ops if isinstance(op, kind)]
    if len(found) != 1:
        raise IllFormed("the ops do not form the composite that they are tagged with")
    return found[0]


COMPOSITES = {
    "convolution": Composite(_match_convolution, _select_convolution),
    "fully_connected": Composite(_match_fully_connected, _select_fully_connected),
    "global_average": Composite(_match_global_average, _select_global_average),
}
