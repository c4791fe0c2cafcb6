"""Turns division by a constant into multiplication, where the last bit cannot matter."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from clmlc.dialects import graph
from clmlc.dialects.dtypes import arithmetic_dtype, float_limits, kind_of
from clmlc.dialects.numerics import Inexact, allows
from clmlc.passes.graph.rewriting import Rewrite, apply_rules
from clmlc.passes.graph.sensitivity.mark import MarkSensitive


@dataclass(frozen=True)
class MultiplyByReciprocal(ModulePass):
    """Replaces float division by a constant, unless a rounding or a comparison could tell."""

    name = "graph-multiply-by-reciprocal"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        MarkSensitive().apply(ctx, op)

        def multiply(op: graph.ElementwiseOp, rewrite: Rewrite) -> SSAValue | None:
            divisor = graph.constant_array(op.inputs[1]) if op.function == "div" else None
            if divisor is None or kind_of(dtype := divisor.dtype) != "f":
                return None
            magnitude = np.abs(divisor.astype(np.float64))
            smallest = float(float_limits(dtype).smallest_normal)
            if not ((magnitude >= smallest) & (magnitude <= 1 / smallest)).all():
                return None
            is_power_of_two = (np.frexp(magnitude)[0] == 0.5).all()
            may_round = allows(op, Inexact.RECIPROCAL) and dtype == arithmetic_dtype(dtype)
            if not (is_power_of_two or may_round):
                return None
            reciprocal = np.asarray(1 / divisor.astype(np.float64)).astype(dtype)
            return rewrite.function("mul", op.inputs[0], rewrite.constant(reciprocal))

        apply_rules(op, [(graph.ElementwiseOp, multiply)])
