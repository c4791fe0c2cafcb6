"""Gives every stage a schedule."""

import hashlib
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import ParseError, VerifyException

from clmlc.dialects.compute import KernelAttr, KernelOp
from clmlc.dialects.compute.body import Body, Stage
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.compute.parsing import parse_schedule
from clmlc.dialects.compute.printing import kernel_lines
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.compute.staging import local_bytes
from clmlc.dialects.compute.typical import typical_stage
from clmlc.dialects.compute.verification import verify_schedule
from clmlc.dialects.device import target_of
from clmlc.dialects.graph import ConstantOp
from clmlc.passes.compute.scheduling.any_size import for_any_size
from clmlc.passes.compute.scheduling.cpu import cpu_schedules, has_ragged_rows
from clmlc.passes.compute.scheduling.gpu import gpu_schedules
from clmlc.passes.compute.scheduling.merge import merge_axes, merge_rows
from clmlc.passes.compute.scheduling.problem import Problem
from clmlc.target import DOT_PRODUCTS, MATRIX_PRODUCTS, SHUFFLES, Rates, Target

_OF_INSTRUCTIONS = DOT_PRODUCTS | {MATRIX_PRODUCTS, SHUFFLES}


@dataclass(frozen=True)
class ChooseSchedules(ModulePass):
    """Chooses register tiles, loop orders and work-groups. Stages that have splits keep them.

    It first merges the axes that it can.
    """

    name = "compute-schedule"

    tuned: tuple[str, ...] = ()
    """Each is `KEY; schedule(...); ...`, for the stages of the kernel with that `tuning_key`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        tuned = {key: texts for key, *texts in (each.split("; ") for each in self.tuned)}
        scheduled: dict[Hashable, KernelAttr] = {}
        for each in op.walk():
            if isinstance(each, KernelOp):
                key = (each.kernel, constants_of(each), target_of(each))
                if key not in scheduled:
                    kernel = with_default_schedules(*key)
                    found = map(tuned.get, _tuning_keys(kernel, *key)) if tuned else ()
                    if texts := next(filter(None, found), None):
                        kernel = _with_record(kernel, texts, target_of(each))
                    scheduled[key] = KernelAttr(kernel)
                each.body = scheduled[key]


def with_default_schedules(
    kernel: Kernel, constants: frozenset[Hashable], target: Target
) -> Kernel:
    def scheduled(stage: Stage) -> Stage:
        if stage.schedule.splits:
            return stage
        stage = _merged(stage, kernel, target)
        schedule = next(candidates(_problem(stage, kernel, constants, target)))
        if stage.symbols:
            schedule = for_any_size(schedule, stage, target, kernel.body.is_grouped)
        return replace(stage, schedule=schedule)

    return replace(kernel, body=Body(tuple(map(scheduled, kernel.body.stages)), kernel.body.grid))


def tuning_key(kernel: Kernel, constants: frozenset[Hashable], target: Target) -> str:
    """Covers the default schedules in `kernel`, so a record lapses when they have improved."""
    # Records from before "auto" had these features still hold, and `kernel` shows what they chose.
    target = replace(target, features=tuple(set(target.features) - _OF_INSTRUCTIONS))
    if target.kind == "cpu":  # Nor does a CPU's local memory bear on its schedules.
        usual = min(target.local_memory_bytes, Target.local_memory_bytes)
        target = replace(target, local_memory_bytes=usual)
    packable = (name for name in constants if kernel.layouts[name].block is None)
    text = repr((list(kernel_lines(kernel)), sorted(map(str, packable)), target))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _tuning_keys(
    scheduled: Kernel, kernel: Kernel, constants: frozenset[Hashable], target: Target
) -> Iterator[str]:
    yield tuning_key(scheduled, constants, target)
    if target.rates != Rates():  # Release 0.1.0 gave no target rates of its own.
        plain = replace(target, rates=Rates())
        yield tuning_key(with_default_schedules(kernel, constants, plain), constants, plain)


def with_schedules(kernel: Kernel, schedules: Sequence[Schedule], target: Target) -> Kernel:
    """Raises `VerifyException` unless the schedules suit the stages and the target."""
    if len(schedules) != len(kernel.body.stages):
        raise VerifyException("there must be one schedule for each stage")
    if any(schedule.items > target.max_work_group for schedule in schedules):
        raise VerifyException(f"a work-group of {target.name} is smaller")
    pairs = zip(kernel.body.stages, schedules, strict=True)
    stages = tuple(replace(stage, schedule=schedule) for stage, schedule in pairs)
    for stage in stages:
        verify_schedule(stage, kernel)
        if local_bytes(stage, stage.schedule, target) > target.local_memory_bytes:
            raise VerifyException(f"{target.name} has less local memory")
    return replace(kernel, body=Body(stages, kernel.body.grid))


def read_schedule(text: str) -> Schedule:
    parser = Parser(Context(), text)
    parser.parse_keyword("schedule")
    return parse_schedule(parser)


def _with_record(kernel: Kernel, texts: Sequence[str], target: Target) -> Kernel:
    try:
        return with_schedules(kernel, [read_schedule(text) for text in texts], target)
    except (ParseError, VerifyException):
        warnings.warn(f"ignoring the invalid tuning record {'; '.join(texts)!r}", stacklevel=1)
        return kernel


def constants_of(op: KernelOp) -> frozenset[Hashable]:
    """The names of the operands that are constants."""
    operands = zip(op.kernel.types, op.inputs, strict=False)
    return frozenset(name for name, value in operands if isinstance(value.owner, ConstantOp))


def problems(kernel: Kernel, constants: frozenset[Hashable], target: Target) -> list[Problem]:
    """One for each stage, with its axes merged unless it already has splits."""
    stages = (x if x.schedule.splits else _merged(x, kernel, target) for x in kernel.body.stages)
    return [_problem(stage, kernel, constants, target) for stage in stages]


def _merged(stage: Stage, kernel: Kernel, target: Target) -> Stage:
    stage = merge_axes(stage, kernel.layouts)
    return merge_rows(stage) if target.kind == "gpu" or has_ragged_rows(stage) else stage


def _problem(
    stage: Stage, kernel: Kernel, constants: frozenset[Hashable], target: Target
) -> Problem:
    """Schedulers see only constant sizes."""
    layouts = kernel.layouts
    if kernel.symbols:
        stage, layouts = typical_stage(stage), {name: x.typical for name, x in layouts.items()}
    return Problem(stage, layouts, constants, target, kernel.body.is_grouped)


def candidates(problem: Problem) -> Iterator[Schedule]:
    """Schedules for a stage, the most promising first."""
    return (cpu_schedules if problem.target.kind == "cpu" else gpu_schedules)(problem)
