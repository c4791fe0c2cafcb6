"""A plan loaded on a device: memory allocated, kernels built and arguments bound, all once."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices.drivers import require_same_process
from clmlc.runtime.execution.resources import Resources, driver_errors
from clmlc.runtime.execution.steps import CallStep, KernelStep, NativeStep, Step
from clmlc.runtime.execution.values import Values
from clmlc.runtime.hooks import CallFunction, NativeRegion, Observer
from clmlc.runtime.memory.placement import allocate_tensors
from clmlc.runtime.plan import Call, Launch, Plan, Region
from clmlc.runtime.programs.building import BuiltProgram
from clmlc.runtime.programs.kernels import BoundLaunch


def no_executor(call: Call, *_: object) -> CallFunction:
    raise Error(f"no executor was given for the backend {call.backend!r}")


class Executable:
    """Not safe to run from two threads at once: hold the engine's lock."""

    def __init__(
        self,
        resources: Resources,
        plan: Plan,
        programs: Sequence[BuiltProgram],
        prepare_call: Callable[[Call], CallFunction] = no_executor,
    ) -> None:
        self._resources = resources
        self._programs = programs
        self._prepare_call = prepare_call
        self._queue = resources.queue
        self._natives: list[NativeRegion] = []
        self._providers_seen = -1
        self._scheduled: list[Step] = []
        self._recorded: list[Callable[[], None]] = []
        with driver_errors(resources.device, "load the model"):
            self._memory = allocate_tensors(plan, resources.allocator, resources.device)
            self._memory |= resources.weights.upload(plan)
            self.plan = resources.weights.share(plan)
            self._values = Values(self.plan, self._memory, self._queue)
            self._steps = [
                self._bind(region, step)
                for region in self.plan.regions
                for step in self.plan.steps[region.start : region.stop]
            ]
        assert len(self._steps) == len(plan.steps), "regions must cover every step"

    def run(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[int] | None = None,
        *,
        on_device: bool = False,
        observer: Observer | None = None,
        borrow: bool = False,
    ) -> list[Any]:
        """From inputs that fit their ports to the outputs at the positions `outputs`, or all.

        With `borrow`, outputs that are host values or constants are not copied.
        """
        plan, values, profiler = self.plan, self._values, self._resources.profiler
        require_same_process(self._resources.device, self._resources.process)
        try:
            if self._providers_seen != len(self._resources.region_providers):
                self._schedule()
            for port, value in zip(plan.inputs, inputs, strict=True):
                values.write(port.tensor, value, profiler)
            if observer is not None:
                self._run_observed(observer)
            elif profiler is not None:
                for step in self._scheduled:
                    step.run(profiler)
            else:
                for enqueue in self._recorded:
                    enqueue()
            self._queue.finish()
            for check in plan.checks:
                if values.read(check.tensor, profiler).any():
                    raise Error(check.message)
            ports = plan.outputs if outputs is None else [plan.outputs[i] for i in outputs]
            read = values.read_on_device if on_device else values.read_output
            if borrow:
                read = values.read
            return [read(port.tensor, profiler) for port in ports]
        except BaseException:
            # Kernels in flight use memory that the caller may be about to free or overwrite.
            with contextlib.suppress(cl.Error):
                self._queue.finish()
            with driver_errors(self._resources.device, "run the model"):
                raise
        finally:
            values.on_host.clear()

    def run_step(self, number: int) -> None:
        """Runs one step to its end. With `read` and `write`, this is for debugging."""
        with driver_errors(self._resources.device, "run the model"):
            self._steps[number].run()
            self._queue.finish()

    def read(self, tensor: int) -> Any:
        """A live tensor in row-major order, whatever its layout and scope."""
        return self._values.download(tensor)

    def write(self, tensor: int, value: Any) -> None:
        """Sets any tensor but a constant, from a row-major value."""
        self._values.write(tensor, value, None)

    def close(self) -> None:
        """Releases native regions now. Everything else goes with the last reference."""
        self._providers_seen = -1
        self._scheduled, self._recorded = [], []
        while self._natives:
            self._natives.pop().close()

    def _run_observed(self, observer: Observer) -> None:
        observer(self.plan, -1, self._values.download)
        for number, step in enumerate(self._steps):
            step.run(self._resources.profiler)
            observer(self.plan, number, self._values.download)

    def _bind(self, region: Region, step: Launch | Call) -> Step:
        if isinstance(step, Call):
            function = self._prepare_call(step)
            return CallStep(self.plan, region, step, function, self._values, self._queue)
        bound = BoundLaunch(
            self._resources.kernel_functions,
            self._queue,
            self._programs[step.program].pointer,
            step.kernel,
            [self._memory[index].handle for index in step.arguments],
            (step.global_size, step.local_size),
        )
        return KernelStep(self.plan, region, step, bound)

    def _schedule(self) -> None:
        """Offers each region to the providers, and records each unbroken series of launches."""
        self.close()
        for region in self.plan.regions:
            native = self._native(region)
            if native is None:
                self._scheduled += self._steps[region.start : region.stop]
            else:
                self._natives.append(native)
                self._scheduled.append(NativeStep(region, native, self._queue))
        for kind, series in itertools.groupby(self._scheduled, type):
            if kind is not KernelStep:
                self._recorded += [step.run for step in series]
                continue
            launches = [cast(KernelStep, step).bound for step in series]
            if launches := [launch for launch in launches if not launch.is_empty]:
                self._recorded.append(self._resources.replay.record(launches))
        self._providers_seen = len(self._resources.region_providers)

    def _native(self, region: Region) -> NativeRegion | None:
        for provider in self._resources.region_providers:
            places = map(self._memory.get, range(len(self.plan.tensors)))
            native = provider(self.plan, region, [place and place.handle for place in places])
            if native is not None:
                return native
        return None
