"""The device stage: decide where each op runs and where each tensor lives."""

from collections.abc import Mapping, Sequence

from xdsl.passes import ModulePass

from clmlc.passes.device.annotate_targets import AnnotateTargets
from clmlc.passes.device.assign_scopes import AssignScopes
from clmlc.passes.device.backend import Backend
from clmlc.passes.device.clml.convert import ConvertGraphToClml
from clmlc.passes.device.clml.gate_versions import GateVersions
from clmlc.passes.device.clml.lower_to_graph import LowerClmlToGraph
from clmlc.passes.device.clml.record_graphs import RecordGraphs
from clmlc.passes.device.compile_external import CompileExternalRegions
from clmlc.passes.device.drop_small_regions import DropSmallRegions
from clmlc.passes.device.expand_parameters import ExpandParameters
from clmlc.passes.device.fold_copies import FoldCopies
from clmlc.passes.device.lower_precision import LowerPrecision
from clmlc.passes.device.match_composites import MatchComposites
from clmlc.passes.device.merge_regions import MergeRegions
from clmlc.passes.device.outline_regions import OutlineRegions
from clmlc.passes.device.pins import ApplyPins, pin_texts
from clmlc.passes.device.registry import installed_backends
from clmlc.passes.device.set_target import SetTarget
from clmlc.passes.graph.pipeline import late_graph_passes
from clmlc.passes.graph.sensitivity.mark import MarkSensitive
from clmlc.target import Target


def device_passes(
    target: Target | str | None = None,
    precision: str = "fp32",
    clml_version: int | None = None,
    pins: Mapping[str, str] | Sequence[str] | None = None,
    min_region_flops: int | None = None,
    backends: Sequence[Backend] = (),
) -> list[ModulePass]:
    """The passes that take a module from the graph level to the device level."""
    backends = backends or installed_backends()
    return [
        SetTarget(target, clml_version),
        MarkSensitive(),
        ExpandParameters(),
        ApplyPins(pin_texts(pins), backends=backends),
        LowerPrecision(precision),
        MatchComposites(backends=backends),
        AnnotateTargets(backends=backends),
        MergeRegions(),
        DropSmallRegions(min_region_flops, backends=backends),
        OutlineRegions(),
        CompileExternalRegions(backends=backends),
        ConvertGraphToClml(),
        GateVersions(),
        *_scope_passes(),
    ]


def portable_passes() -> list[ModulePass]:
    """The passes that leave only graph ops in CLML regions, ahead of the compute level."""
    return [RecordGraphs(), LowerClmlToGraph(), *_scope_passes()]


def _scope_passes() -> list[ModulePass]:
    return [*late_graph_passes(), AssignScopes(), FoldCopies()]
