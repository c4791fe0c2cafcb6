"""Puts a session's state under a plan's tied tensors before a run, and updates it afterwards."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clmlc.errors import Error
from clmlc.runtime.execution.values import Values
from clmlc.runtime.memory.allocator import Memory
from clmlc.runtime.memory.slots import Slot
from clmlc.runtime.plan import Plan

ShapeOf = Callable[[int], tuple[int, ...]]


class TiedTensors:
    def __init__(self, plan: Plan) -> None:
        positions = {port.name: position for position, port in enumerate(plan.inputs)}
        outputs = {port.name: port.tensor for port in plan.outputs}
        self._ties = [(positions[x.input], outputs[x.output], x.in_place) for x in plan.ties]
        self._plan = plan
        self.positions = {position for position, _, _ in self._ties}
        """Of the inputs that are state."""
        self.tensors = {plan.inputs[position].tensor for position in self.positions}
        """Those that lie in the state's memory."""
        self.tensors |= {output for _, output, in_place in self._ties if in_place}

    def places(self, inputs: Sequence[Any], shape_of: ShapeOf) -> dict[int, Memory]:
        """Where each of `tensors` lies, with room for what this run appends."""
        places: dict[int, Memory] = {}
        for position, output, in_place in self._ties:
            slot, port = inputs[position], self._plan.inputs[position]
            if not isinstance(slot, Slot):
                raise Error(f"the input {port.name!r} is state; run the model through its session")
            if in_place:
                slot.reserve(math.prod(shape_of(output)) * slot.dtype.itemsize)
                places[output] = slot.memory
            places[port.tensor] = slot.memory
        return places

    def commit(
        self,
        inputs: Sequence[Slot],
        shape_of: ShapeOf,
        values: Values,
        memory: Mapping[int, Memory],
    ) -> None:
        """Until now the state was as before the run, so a run that fails leaves it so."""
        # An output may be a constant, or other state that is about to be overwritten.
        through_host = {
            position: values.download(output)
            for position, output, _ in self._ties
            if self._plan.tensors[output].storage in ("constant", "input")
            and output != self._plan.inputs[position].tensor
        }
        for position, output, in_place in self._ties:
            if in_place:
                inputs[position].shape = shape_of(output)
            elif position in through_host:
                inputs[position].write(through_host[position])
            elif output != self._plan.inputs[position].tensor:
                inputs[position].take(memory[output], shape_of(output))
