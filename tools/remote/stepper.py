"""Runs a plan on a remote device one step at a time, with its tensors in reach."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clmlc.runtime.layouts import as_stored, row_major
from clmlc.runtime.plan import Plan, StoredTensor
from clmlc.tools.remote.link import Link


@dataclass(frozen=True)
class RemoteStepper:
    """It fails once its runner has ended, since the tensors have gone with that."""

    link: Link
    model: int
    plan: Plan
    timeout: float | None

    def run_step(self, number: int) -> None:
        self.link.ask("step", self.model, number, timeout=self.timeout)

    def read(self, tensor: int) -> Any:
        stored = self.plan.tensors[tensor]
        if stored.storage == "constant":
            return row_major(stored, self.plan.constants[stored.constant])
        data = self.link.ask("read", self.model, tensor).data
        return row_major(stored, np.frombuffer(data, np.uint8))

    def write(self, tensor: int, value: Any) -> None:
        data = as_stored(self.plan.tensors[tensor], value).tobytes()
        self.link.ask("write", self.model, tensor, data=data)

    def has_same(self, tensor: int, other: "RemoteStepper", source: int) -> bool:
        """Whether two tensors have the same layout and bytes. Neither is fetched."""
        if _form(self.plan.tensors[tensor]) != _form(other.plan.tensors[source]):
            return False
        if other.link is not self.link:
            return False
        return self.link.ask("equal", self.model, tensor, other.model, source).words == ["1"]


def _form(tensor: StoredTensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.block, tensor.scope
