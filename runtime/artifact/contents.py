"""What an artifact holds, in the form that the rest of clmlc uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from clmlc._common.ties import stored_shapes
from clmlc.runtime.plan import Plan
from clmlc.runtime.resizing import Numbers, failed_guard, input_ranges, numbers_for
from clmlc.runtime.sizing import SizeGuard, Sizing


@dataclass(frozen=True)
class Argument:
    """An input or output as the model declares it."""

    name: str
    type: str
    """As ONNX Runtime spells it: "tensor(float)", "seq(tensor(int64))"."""
    shape: tuple[int | str | None, ...] | None
    """A variable dimension is its name or None. The whole is None where the rank is unknown."""
    has_default: bool = False


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]


@dataclass(frozen=True, eq=False)
class Variant:
    """The model compiled for one target, precision and set or range of input shapes."""

    plan: Plan
    fixed: Mapping[str, NDArray[Any]] = field(default_factory=dict[str, NDArray[Any]])
    """The inputs whose values were compiled in."""

    @property
    def name(self) -> str:
        """Target and precision, as in "adreno-740:fp16"."""
        return f"{self.plan.target.name}:{self.plan.precision}"

    @property
    def shapes(self) -> dict[str, tuple[int | range, ...]]:
        """A size that varies is a range."""
        plan, shapes = self.plan, dict[str, tuple[int | range, ...]]()
        if plan.sizing is not None:
            shapes |= input_ranges(plan, plan.sizing)
        else:
            tensors = {port.name: plan.tensors[port.tensor] for port in plan.inputs}
            shapes |= {name: x.shape for name, x in tensors.items() if x.storage != "host"}
        return shapes | {tie.input: tie.declared(shapes[tie.input]) for tie in plan.ties}

    def takes(self, shapes: Mapping[str, tuple[int, ...] | None]) -> bool:
        """Whether it runs inputs of these shapes. None stands for a value that is no tensor."""
        plan = self.plan
        if plan.sizing is None:
            return self._has_inputs(shapes) and self.shapes.items() <= shapes.items()
        numbers = self._numbers(plan.sizing, shapes)
        return numbers is not None and failed_guard(plan.sizing, numbers) is None

    def objection(self, shapes: Mapping[str, tuple[int, ...] | None]) -> SizeGuard | None:
        """The guard that these shapes fail, if they are within its ranges."""
        sizing = self.plan.sizing
        numbers = sizing and self._numbers(sizing, shapes)
        return failed_guard(sizing, numbers) if sizing and numbers else None

    def _has_inputs(self, shapes: Mapping[str, object]) -> bool:
        return {port.name for port in self.plan.inputs} == set(shapes)

    def _numbers(
        self, sizing: Sizing, shapes: Mapping[str, tuple[int, ...] | None]
    ) -> Numbers | None:
        if not self._has_inputs(shapes):
            return None
        shapes = stored_shapes(self.plan.ties, shapes)
        ordered = [
            shapes[x.name] if x.tensor in sizing.by_tensor else None for x in self.plan.inputs
        ]
        return numbers_for(self.plan, sizing, ordered)

    def __repr__(self) -> str:
        return f"<Variant {self.name} {self.shapes}>"
