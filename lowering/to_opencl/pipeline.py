"""The passes that take a module from the compute level to the opencl level."""

from xdsl.passes import ModulePass

from clmlc.lowering.to_opencl.lower import ComputeToOpenCL
from clmlc.passes.opencl.expand_math import ExpandMath
from clmlc.passes.opencl.hoist import HoistIndices
from clmlc.passes.opencl.plan_memory import PlanMemory


def opencl_passes() -> list[ModulePass]:
    return [ComputeToOpenCL(), ExpandMath(), HoistIndices(), PlanMemory()]
