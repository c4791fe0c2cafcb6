"""The compute stage: from placed graph ops to scheduled kernels."""

from xdsl.passes import ModulePass

from clmlc.lowering.to_compute.convert import ConvertGraphToCompute
from clmlc.passes.compute.fuse import Fuse
from clmlc.passes.compute.grouping.group import GroupKernels
from clmlc.passes.compute.guard_indices import GuardIndices
from clmlc.passes.compute.layouts import AssignLayouts
from clmlc.passes.compute.masks import SkipMasked
from clmlc.passes.compute.pack import PackConstants
from clmlc.passes.compute.pack_operands import PackOperands
from clmlc.passes.compute.schedule import ChooseSchedules
from clmlc.passes.compute.simplify import Simplify
from clmlc.passes.compute.split_sums import SplitSums
from clmlc.passes.compute.trim import Trim
from clmlc.passes.compute.views import MakeViews
from clmlc.passes.compute.winograd.rewrite import Winograd


def compute_passes(tuned: tuple[str, ...] = ()) -> list[ModulePass]:
    return [
        ConvertGraphToCompute(),
        Trim(),
        SkipMasked(),
        Fuse(),
        Winograd(),
        Fuse(),
        Simplify(),
        PackOperands(),
        SplitSums(),
        AssignLayouts(),
        MakeViews(),
        GroupKernels(),
        ChooseSchedules(tuned),
        PackConstants(),
        GuardIndices(),
    ]
