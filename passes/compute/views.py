"""Finds the copies that move nothing."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from clmlc.dialects.compute import KernelOp, ViewOp
from clmlc.dialects.compute.formula import Load
from clmlc.dialects.compute.kernel import Kernel


@dataclass(frozen=True)
class MakeViews(ModulePass):
    """Replaces a kernel that only reshapes a row-major buffer with a view of that buffer."""

    name = "compute-make-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for copy in [each for each in op.walk() if isinstance(each, KernelOp)]:
            if _is_reshape(copy.kernel):
                view = ViewOp(copy.inputs[0], copy.outputs[0].type)
                view.attributes.update(copy.attributes)
                view.location = copy.location
                Rewriter.replace_op(copy, view)


def _is_reshape(kernel: Kernel) -> bool:
    if kernel.body.is_grouped or len(kernel.reads) != 1 or len(kernel.writes) != 1:
        return False
    source, result = kernel.layouts.values()
    stage = kernel.body.stages[0]
    store, load = stage.stores[0], stage.stores[0].value
    return (
        isinstance(load, Load)
        and not (load.operands or store.conditions or source.block or result.block)
        and (len(stage.stores), source.dtype) == (1, result.dtype)
        and source.size == result.size == stage.size
        and source.address(load.indices) == result.address(store.index)
    )
