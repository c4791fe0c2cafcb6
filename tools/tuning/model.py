"""A model compiled up to its schedules, from which variants are made quickly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from clmlc import pipelines
from clmlc._compiling.driver import pipeline_options, with_bodies
from clmlc._compiling.options import CompileOptions, Shapes
from clmlc._ir.levels import FinishLevel
from clmlc.dialects.compute import KernelAttr, KernelOp
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.device import target_of
from clmlc.dialects.provenance import nodes_of, set_nodes
from clmlc.errors import Error
from clmlc.lowering.emit.plan import emit_plan
from clmlc.lowering.onnx.errors import ValuesNeeded
from clmlc.lowering.onnx.host.importer import HostImporter
from clmlc.lowering.onnx.importer import import_model
from clmlc.lowering.onnx.loading import load_model
from clmlc.passes.compute import schedule
from clmlc.passes.compute.scheduling.problem import Problem
from clmlc.runtime.plan import Plan
from clmlc.tools.tuning.proposals import Schedules


@dataclass
class Tunable:
    """A distinct kernel, with the schedules that compiling gives it today."""

    kernel: Kernel
    problems: Sequence[Problem]
    nodes: list[str] = field(default_factory=list[str])

    @property
    def schedules(self) -> Schedules:
        return tuple(stage.schedule for stage in self.kernel.body.stages)


class TunableModel:
    """In its plans, the last "node" of a tunable kernel's launch is that kernel's key."""

    def __init__(self, module: ModuleOp, options: CompileOptions) -> None:
        passes = pipelines.passes_for(module, "opencl", pipeline_options(module, options))
        kinds = [type(each) for each in passes]
        if schedule.ChooseSchedules not in kinds:
            raise Error("this IR has its schedules already; tune the model that it came from")
        position = kinds.index(schedule.ChooseSchedules)
        pipelines.run(module, passes[:position])
        self._module, self._options, self._target = module, options, target_of(module)
        self._remaining = [each for each in passes[position + 1 :] if type(each) is not FinishLevel]
        found = self._find_kernels()
        pipelines.run(module, [passes[position]])
        self.tunables: dict[str, Tunable] = {}
        for op, (key, problems) in found.items():
            self.tunables.setdefault(key, Tunable(op.kernel, problems)).nodes += nodes_of(op)
            set_nodes(op, (*nodes_of(op), key))

    def plan(self, chosen: Mapping[str, Schedules]) -> Plan:
        """The model with other schedules for the kernels in `chosen`."""
        bodies = {
            key: KernelAttr(schedule.with_schedules(self.tunables[key].kernel, each, self._target))
            for key, each in chosen.items()
        }
        module = self._module.clone()
        for op in module.walk():
            if isinstance(op, KernelOp):
                op.body = bodies.get(nodes_of(op)[-1], op.body)
        pipelines.run(module, self._remaining)
        return with_bodies(emit_plan(module), self._options)

    def _find_kernels(self) -> dict[KernelOp, tuple[str, list[Problem]]]:
        distinct: dict[object, tuple[str, list[Problem]]] = {}
        found: dict[KernelOp, tuple[str, list[Problem]]] = {}
        for op in self._module.walk():
            if isinstance(op, KernelOp):
                context = (schedule.constants_of(op), self._target)
                if (identity := (op.kernel, *context)) not in distinct:
                    default = schedule.with_default_schedules(*identity)
                    key = schedule.tuning_key(default, *context)
                    distinct[identity] = key, schedule.problems(*identity)
                found[op] = distinct[identity]
        return found


def import_for(path: Path, feeds: Mapping[str, Any], shapes: Shapes) -> ModuleOp:
    """The graph of the ONNX model at `path`, for inputs like `feeds`."""
    model = load_model(path)
    values: dict[str, Any] = {}
    while True:
        try:
            return import_model(model, shapes, values, dynamic=HostImporter())
        except ValuesNeeded as needed:
            found = {
                name: feeds[name] for name in needed.names if name in feeds.keys() - values.keys()
            }
            if not found:
                raise
            values |= found
