"""Spreads a cold build over processes, because CPU drivers compile one kernel at a time.

Each helper builds some of the programs, and leaves the result in a cache where this process then
finds it. A helper that fails therefore only costs time.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from clmlc.runtime.artifact.contents import Signature, Variant
from clmlc.runtime.artifact.writer import artifact_chunks
from clmlc.runtime.devices import processor
from clmlc.runtime.devices.drivers import is_intel_cpu, is_pocl
from clmlc.runtime.devices.verdicts import can_start_python, child_environment
from clmlc.runtime.execution.executable import Executable
from clmlc.runtime.execution.resources import Resources
from clmlc.runtime.plan import Launch, Plan, Region, StoredTensor
from clmlc.runtime.programs.building import BuiltProgram
from clmlc.runtime.programs.limits import require_kernels_fit

SOURCE_BYTES_PER_PROCESS = 100_000
"""Less than this builds in about the time that a helper takes to start."""
_MAX_PROCESSES = 4
_SIZES = "sizes"
_TIMEOUT_SECONDS = 600


def build_programs(
    resources: Resources,
    plan: Plan,
    meanwhile: Callable[[], object] = lambda: None,
    *,
    eagerly: bool = False,
) -> list[BuiltProgram]:
    """Every program of `plan`. Raises `KernelTooLarge` if a kernel does not fit the device.

    `meanwhile` is called while they build. `eagerly` leaves nothing to compile at the first run.
    """
    unbuilt = _unbuilt(resources, plan)
    own, *others = _shares(resources, unbuilt)
    built: list[object] = []
    with contextlib.ExitStack() as stack:
        for share in others:
            with contextlib.suppress(OSError):
                stack.enter_context(_helper(resources, _only(plan, _launches(plan, share))))
        try:
            for number in own:
                resources.ahead.add(plan.programs[number])
            meanwhile()
        finally:
            built += resources.ahead.finish()
        if own and (others or eagerly):
            built += warm_up(resources, _only(plan, _launches(plan, own))).values()
    programs = [resources.programs.build(source) for source in plan.programs]
    require_kernels_fit(plan, programs, resources.device, resources.kernel_functions)
    return programs


def warm_up(resources: Resources, plan: Plan) -> dict[str, BuiltProgram]:
    """Builds into the caches. PoCL compiles a kernel only at its launch, so there each is run."""
    programs = {source: resources.programs.build(source) for source in plan.programs}
    if is_pocl(resources.device):
        in_order = [programs[source] for source in plan.programs]
        require_kernels_fit(plan, in_order, resources.device, resources.kernel_functions)
        # With a queue of its own, since other threads may be running the session.
        apart = Resources(resources.queue, profile=False, replay="launch-list")
        for launch in _launches(plan, range(len(plan.programs))):
            program = programs[plan.programs[launch.program]]
            Executable(apart, _only(plan, [launch]), [program]).run([])
    return programs


def _unbuilt(resources: Resources, plan: Plan) -> dict[int, int]:
    """The size of each program that still has to be compiled, by its number."""
    started = resources.ahead.withdraw()

    def is_unbuilt(source: str) -> bool:
        if source in started:
            return is_pocl(resources.device)  # Most of its work comes with the first launch.
        return not resources.programs.is_cached(source)

    return {number: len(text) for number, text in enumerate(plan.programs) if is_unbuilt(text)}


def _shares(resources: Resources, sizes: Mapping[int, int]) -> list[list[int]]:
    """The programs of each process, this one first, and alone if helpers would not pay."""
    known_driver = is_pocl(resources.device) or is_intel_cpu(resources.device)
    worthwhile = sum(sizes.values()) // SOURCE_BYTES_PER_PROCESS
    count = min(worthwhile, len(sizes), _MAX_PROCESSES)
    if count > 1 and known_driver and resources.cache.limit_bytes and can_start_python():
        count = min(count, processor.usable_cores())
    else:
        count = 1
    shares: list[list[int]] = [[] for _ in range(count)]
    # A helper has to start first.
    loads = [0] + [SOURCE_BYTES_PER_PROCESS // 2] * (count - 1)
    for number in sorted(sizes, key=sizes.__getitem__, reverse=True):
        least_busy = loads.index(min(loads))
        shares[least_busy].append(number)
        loads[least_busy] += sizes[number]
    return shares


def _launches(plan: Plan, programs: Sequence[int]) -> list[Launch]:
    """One launch for each kernel and grid."""
    launches = (s for s in plan.steps if isinstance(s, Launch) and s.program in programs)
    return list({(s.program, s.kernel, s.global_size, s.local_size): s for s in launches}.values())


def _only(plan: Plan, launches: Sequence[Launch]) -> Plan:
    """A plan of just these launches, on blank tensors."""
    tensors: list[StoredTensor] = []
    sources: dict[str, int] = {}
    steps: list[Launch] = []
    for launch in launches:
        arguments = tuple(range(len(tensors), len(tensors) + len(launch.arguments)))
        tensors += [_blank(plan, index) for index in launch.arguments]
        program = sources.setdefault(plan.programs[launch.program], len(sources))
        steps.append(replace(launch, program=program, arguments=arguments))
    regions = (Region("build", "opencl", 0, len(steps), (), ()),)
    parts = tuple(tensors), (), (), tuple(sources), tuple(steps), regions
    constants = {_SIZES: plan.constants[_SIZES]} if _SIZES in plan.constants else {}
    if plan.sizing:
        constants[_SIZES] = np.array([each.typical for each in plan.sizing.symbols], np.int32)
    return Plan(plan.target, plan.precision, *parts, arena_bytes=0, constants=constants)


def _blank(plan: Plan, index: int) -> StoredTensor:
    """The plan's grids and tensors are those of its typical sizes, so kernels are given those."""
    tensor = plan.tensors[index]
    if tensor.constant == _SIZES or (plan.sizing and index == plan.sizing.buffer):
        return replace(tensor, storage="constant", constant=_SIZES)
    texture = tensor.texture and replace(tensor.texture, image=None, row_pitch=0)
    storage = "arena" if texture else "output"
    return replace(tensor, storage=storage, offset=0, constant="", texture=texture)


@contextlib.contextmanager
def _helper(resources: Resources, plan: Plan) -> Generator[None]:
    """Starts a helper, and waits for it when the block ends."""
    device = resources.device
    command = [sys.executable, "-P", "-m", "clmlc.runtime.execution.build_helper"]
    with tempfile.TemporaryFile() as job:
        job.writelines(artifact_chunks(Signature((), ()), [Variant(plan)]))
        job.seek(0)
        process = subprocess.Popen(
            [*command, device.platform.version, device.name],
            env=child_environment(),
            stdin=job,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    try:
        yield
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_TIMEOUT_SECONDS)
    finally:
        process.kill()
        process.wait()
