"""Records tensor operations, and computes at once those whose operands are all constant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import TypeProto

from clmlc._common.contents import derived
from clmlc.dialects import primitives
from clmlc.dialects.primitives import IllFormed, Primitive, Spec
from clmlc.dialects.primitives.base import require_within_limits
from clmlc.dialects.primitives.folding import FoldingBudget
from clmlc.lowering.onnx.dtypes import is_narrow
from clmlc.lowering.onnx.errors import Unsupported
from clmlc.lowering.onnx.tensor import Tensor

_ALWAYS_FOLDED = 1024
"""Shape arithmetic is no larger than this, and folds even when the budget is spent."""

_BLIND_TO_DTYPE = (
    primitives.Bitcast,
    primitives.Broadcast,
    primitives.Concat,
    primitives.DepthToSpace,
    primitives.Gather,
    primitives.Pad,
    primitives.Reshape,
    primitives.Slice,
    primitives.Transpose,
)


@dataclass(eq=False)
class Opaque:
    """A run-time value that is not a tensor of static shape. Only foreign ops can touch it."""

    type: TypeProto = field(default_factory=TypeProto)
    name: str = ""


@dataclass(frozen=True, eq=False)
class Instruction:
    """A primitive, or a function from the IR values of the operands to a foreign op."""

    operation: Primitive | Callable[[Sequence[Any]], Any]
    operands: tuple[Tensor | Opaque, ...]
    results: tuple[Tensor | Opaque, ...]
    nodes: tuple[tuple[str, str], ...]


class Builder:
    """Makes tensors. Without a budget, it folds whatever can be folded."""

    def __init__(self, budget: FoldingBudget | None = None) -> None:
        self.budget = budget
        self.instructions: list[Instruction] = []
        self.checks: dict[str, Tensor] = {}
        """For each message, a bool of shape [1] that fails the run if it is true."""
        self.nodes: tuple[tuple[str, str], ...] = ()
        """The name and op type of the ONNX node that new instructions come from."""

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(values, dtype)
        spec = Spec(array.shape, array.dtype)
        require_within_limits(spec)
        return Tensor(self, spec, array, frozenset())

    def full(self, shape: Sequence[int], value: float, dtype: DTypeLike) -> Tensor:
        return self.constant(value, dtype).broadcast(shape)

    def iota(self, shape: Sequence[int], axis: int, dtype: DTypeLike = np.int32) -> Tensor:
        return self.apply(primitives.Iota(tuple(shape), np.dtype(dtype), axis))

    def positions(self, shape: Sequence[int], axis: int, dtype: DTypeLike = np.int32) -> Tensor:
        """The indices along one axis of `shape`, with size 1 along the others."""
        axis %= len(shape)
        return self.iota([size if a == axis else 1 for a, size in enumerate(shape)], axis, dtype)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        axis = parts[0].axis(axis)
        primitive = primitives.Concat(axis)
        primitive.infer([part.spec for part in parts])
        parts = [part for part in parts if part.shape[axis]] or parts[:1]
        return parts[0] if len(parts) == 1 else self.apply(primitive, *parts)

    def stack(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self.concat([part.unsqueeze(axis) for part in parts], axis)

    def placeholder(
        self, shape: Sequence[int], dtype: DTypeLike, sources: frozenset[str] | None = None
    ) -> Tensor:
        """A run-time tensor: a model input, or a result of a foreign op."""
        spec = Spec(tuple(shape), np.dtype(dtype))
        require_within_limits(spec)
        return Tensor(self, spec, None if spec.size else np.empty(spec.shape, dtype), sources)

    def foreign(
        self,
        make_op: Callable[[Sequence[Any]], Any],
        operands: Sequence[Tensor | Opaque],
        results: Sequence[Tensor | Opaque],
    ) -> None:
        """Records that the op which `make_op` builds defines `results`, which are placeholders."""
        self.instructions.append(Instruction(make_op, tuple(operands), tuple(results), self.nodes))

    def apply(self, primitive: Primitive, *operands: Tensor) -> Tensor:
        specs = [operand.spec for operand in operands]
        if not isinstance(primitive, _BLIND_TO_DTYPE):
            for spec in specs:
                if is_narrow(spec.dtype):
                    raise Unsupported(f"{spec.dtype} can only be moved, cast and dequantised")
        result = primitive.infer(specs)
        require_within_limits(result)
        if result.size == 0:
            return self.constant(np.empty(result.shape, result.dtype))
        arrays = [operand.array for operand in operands if operand.array is not None]
        folds = len(arrays) == len(operands) and self._affords(primitive, specs, result)
        array = derived(arrays, primitive, lambda: primitive.evaluate(*arrays)) if folds else None
        tensor = Tensor(self, result, array, _common_sources(operands))
        # A kernel computes an index faster than it loads one, so iota stays an op.
        if not folds or isinstance(primitive, primitives.Iota):
            self.instructions.append(Instruction(primitive, operands, (tensor,), self.nodes))
        return tensor

    def check(self, is_wrong: Tensor, message: str) -> None:
        """Fails the run, or the import if that is known already, when any element is true."""
        if is_wrong.array is not None:
            if is_wrong.array.any():
                raise IllFormed(message)
            return
        place = "".join(f"node {name!r} ({op_type}): " for name, op_type in self.nodes)
        failed = is_wrong.reshape(-1).any()
        earlier = self.checks.get(place + message)
        self.checks[place + message] = failed if earlier is None else earlier | failed

    def _affords(self, primitive: Primitive, operands: Sequence[Spec], result: Spec) -> bool:
        if self.budget is None or isinstance(primitive, primitives.Broadcast):
            return True
        is_small = primitive.work(operands, result) <= _ALWAYS_FOLDED
        return is_small or self.budget.spend(primitive, operands, result)


def _common_sources(operands: Sequence[Tensor]) -> frozenset[str] | None:
    sources = frozenset[str]()
    for operand in operands:
        if operand.array is None:
            if operand.sources is None:
                return None
            sources |= operand.sources
    return sources
