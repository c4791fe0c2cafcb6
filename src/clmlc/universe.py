"""Every dialect, pass and output format by name, as an `xdsl.universe` plug-in.

Entries are import paths, so that a tool loads only what it runs.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from xdsl.universe import Universe

DIALECTS = {
    "graph": "clmlc.dialects.graph:Graph",
    "control": "clmlc.dialects.control:Control",
    "device": "clmlc.dialects.device:Device",
    "clml": "clmlc.dialects.clml:Clml",
    "compute": "clmlc.dialects.compute:Compute",
    "opencl": "clmlc.dialects.opencl:OpenCL",
}

PASSES = {
    # graph
    "graph-canonicalize": "clmlc.passes.graph.canonicalize:Canonicalize",
    "graph-decompose": "clmlc.passes.graph.decompose:Decompose",
    "graph-deduplicate": "clmlc.passes.graph.deduplicate:Deduplicate",
    "graph-fold-batch-norm": "clmlc.passes.graph.fold_affine:FoldBatchNorm",
    "graph-fold-constants": "clmlc.passes.graph.fold_constants:FoldConstants",
    "graph-fold-padding": "clmlc.passes.graph.fold_padding:FoldPadding",
    "graph-fold-scales": "clmlc.passes.graph.fold_affine:FoldScales",
    "graph-keep-bytes": "clmlc.passes.graph.quantised.keep_bytes:KeepBytes",
    "graph-choose-signs": "clmlc.passes.graph.quantised.signs:ChooseSigns",
    "graph-mark-sensitive": "clmlc.passes.graph.sensitivity.mark:MarkSensitive",
    "graph-merge-products": "clmlc.passes.graph.merge_products:MergeProducts",
    "graph-commute-resampling": "clmlc.passes.graph.commute_resampling:CommuteResampling",
    "graph-multiply-by-reciprocal": "clmlc.passes.graph.reciprocals:MultiplyByReciprocal",
    "graph-recognize-layer-norm": "clmlc.passes.graph.recognize_layer_norm:RecognizeLayerNorm",
    "graph-stabilize-log-sum": "clmlc.passes.graph.stabilize_log_sum:StabilizeLogSum",
    # device
    "device-set-target": "clmlc.passes.device.set_target:SetTarget",
    "device-expand-parameters": "clmlc.passes.device.expand_parameters:ExpandParameters",
    "device-apply-pins": "clmlc.passes.device.pins:ApplyPins",
    "device-lower-precision": "clmlc.passes.device.lower_precision:LowerPrecision",
    "device-match-composites": "clmlc.passes.device.match_composites:MatchComposites",
    "device-annotate-targets": "clmlc.passes.device.annotate_targets:AnnotateTargets",
    "device-merge-regions": "clmlc.passes.device.merge_regions:MergeRegions",
    "device-drop-small-regions": "clmlc.passes.device.drop_small_regions:DropSmallRegions",
    "device-outline-regions": "clmlc.passes.device.outline_regions:OutlineRegions",
    "device-compile-external": "clmlc.passes.device.compile_external:CompileExternalRegions",
    "device-assign-scopes": "clmlc.passes.device.assign_scopes:AssignScopes",
    "device-fold-copies": "clmlc.passes.device.fold_copies:FoldCopies",
    "convert-graph-to-clml": "clmlc.passes.device.clml.convert:ConvertGraphToClml",
    "clml-gate-versions": "clmlc.passes.device.clml.gate_versions:GateVersions",
    "clml-record-graphs": "clmlc.passes.device.clml.record_graphs:RecordGraphs",
    "convert-clml-to-graph": "clmlc.passes.device.clml.lower_to_graph:LowerClmlToGraph",
    # compute
    "convert-graph-to-compute": "clmlc.lowering.to_compute.convert:ConvertGraphToCompute",
    "compute-trim": "clmlc.passes.compute.trim:Trim",
    "compute-skip-masked": "clmlc.passes.compute.masks:SkipMasked",
    "compute-fuse": "clmlc.passes.compute.fuse:Fuse",
    "compute-winograd": "clmlc.passes.compute.winograd.rewrite:Winograd",
    "compute-simplify": "clmlc.passes.compute.simplify:Simplify",
    "compute-pack-operands": "clmlc.passes.compute.pack_operands:PackOperands",
    "compute-split-sums": "clmlc.passes.compute.split_sums:SplitSums",
    "compute-assign-layouts": "clmlc.passes.compute.layouts:AssignLayouts",
    "compute-make-views": "clmlc.passes.compute.views:MakeViews",
    "compute-group": "clmlc.passes.compute.grouping.group:GroupKernels",
    "compute-schedule": "clmlc.passes.compute.schedule:ChooseSchedules",
    "compute-pack-constants": "clmlc.passes.compute.pack:PackConstants",
    "compute-guard-indices": "clmlc.passes.compute.guard_indices:GuardIndices",
    # opencl
    "compute-to-opencl": "clmlc.lowering.to_opencl.lower:ComputeToOpenCL",
    "opencl-expand-math": "clmlc.passes.opencl.expand_math:ExpandMath",
    "opencl-hoist-indices": "clmlc.passes.opencl.hoist:HoistIndices",
    "opencl-plan-memory": "clmlc.passes.opencl.plan_memory:PlanMemory",
    # pipelines
    "finish-level": "clmlc._ir.levels:FinishLevel",
    "to-graph": "clmlc.pipelines:ToGraph",
    "to-device": "clmlc.pipelines:ToDevice",
    "to-compute": "clmlc.pipelines:ToCompute",
    "to-opencl": "clmlc.pipelines:ToOpenCL",
}

OUTPUT_FORMATS = {"opencl-c": "clmlc.lowering.emit.output_format:OpenCLC"}


def _lazy(paths: Mapping[str, str]) -> dict[str, Callable[[], Any]]:
    return {name: partial(resolve_name, path) for name, path in paths.items()}


UNIVERSE = Universe(
    all_dialects=_lazy(DIALECTS), all_passes=_lazy(PASSES), all_targets=_lazy(OUTPUT_FORMATS)
)
