"""The steps of a loaded plan, bound to their memory and ready to run."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.execution.values import Values
from clmlc.runtime.hooks import CallFunction, NativeRegion
from clmlc.runtime.plan import Call, Launch, Plan, Region
from clmlc.runtime.profiling.profile import Row
from clmlc.runtime.profiling.profiler import Profiler
from clmlc.runtime.programs.kernels import BoundLaunch


@dataclass
class KernelStep:
    plan: Plan
    region: Region
    launch: Launch
    bound: BoundLaunch

    def run(self, profiler: Profiler | None = None) -> None:
        if self.bound.is_empty:
            return
        if profiler is None:
            self.bound.check(self.bound.enqueue())
        else:
            enqueued = time.perf_counter_ns()
            event = self.bound.enqueue_with_event()
            profiler.add_event(self._row, self.plan.programs[self.launch.program], event, enqueued)

    def describe(self, plan: Plan, number: int) -> None:
        """Takes the sizes for its row from `plan`, of which it is step `number`."""
        if plan is not self.plan:
            self.plan, self.launch = plan, cast(Launch, plan.steps[number])
            vars(self).pop("_row", None)

    @functools.cached_property
    def _row(self) -> Row:
        launch = self.launch
        reads, writes = launch.arguments[: launch.reads], launch.arguments[launch.reads :]
        return replace(
            _row(self.plan, self.region, reads, writes),
            name=launch.kernel,
            kind="kernel",
            nodes=launch.nodes,
            flops=launch.flops,
            global_size=launch.global_size,
            local_size=launch.local_size,
        )


@dataclass(frozen=True)
class CallStep:
    plan: Plan
    region: Region
    call: Call
    function: CallFunction
    values: Values
    queue: cl.CommandQueue

    def run(self, profiler: Profiler | None = None) -> None:
        call = self.call
        self.queue.finish()
        inputs = [self.values.read(index, profiler) for index in call.inputs]
        if profiler:
            row = _row(self.plan, self.region, call.inputs, call.outputs)
            with profiler.call(replace(row, name=call.backend, nodes=call.nodes)):
                outputs = self.function(inputs)
        else:
            outputs = self.function(inputs)
        if len(outputs) != len(call.outputs):
            raise self._misfit(f"{len(outputs)} results instead of {len(call.outputs)}")
        for index, value in zip(call.outputs, outputs, strict=True):
            self.values.write(index, self._checked(index, value), profiler)

    def _checked(self, index: int, value: Any) -> Any:
        tensor = self.plan.tensors[index]
        if tensor.storage == "host":
            return value
        array = np.asarray(value)
        if array.shape != tensor.shape or array.dtype.name != tensor.dtype:
            raise self._misfit(
                f"{array.dtype.name}{list(array.shape)} instead of "
                f"{tensor.dtype}{list(tensor.shape)}"
            )
        return array

    def _misfit(self, problem: str) -> Error:
        nodes = ", ".join(map(repr, self.call.nodes))
        return Error(f"backend {self.call.backend!r} gave {problem} for {nodes or 'a region'}")


@dataclass(frozen=True)
class NativeStep:
    region: Region
    native: NativeRegion
    queue: cl.CommandQueue

    def run(self, profiler: Profiler | None = None) -> None:
        if profiler is None:
            self.native.run()
            return
        self.queue.finish()
        start = time.perf_counter_ns()
        for row in self.native.profile():
            row = replace(row, backend=row.backend or self.region.backend, region=self.region.name)
            profiler.add_interval(row, start + row.start_ns, start + row.stop_ns)


Step = KernelStep | CallStep | NativeStep


def _row(plan: Plan, region: Region, reads: Sequence[int], writes: Sequence[int]) -> Row:
    return Row(
        "",
        "call",
        0,
        0,
        backend=region.backend,
        region=region.name,
        scope=plan.tensors[writes[0]].scope if writes else "",
        bytes=sum(plan.tensors[index].nbytes for index in {*reads, *writes}),
        reads=tuple(reads),
        writes=tuple(writes),
    )
