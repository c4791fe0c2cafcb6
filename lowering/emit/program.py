"""Assembles kernels, and the helper functions that they call, into OpenCL C programs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from clmlc.dialects import opencl
from clmlc.dialects.device import target_of
from clmlc.lowering.emit.c_definitions import helper_definition, kernel_definition
from clmlc.lowering.emit.c_preamble import Preamble
from clmlc.target import Target

_PROGRAM_BYTES = 64 << 10
"""Drivers build a program on one core, so a large model is cut into programs of about this size."""


@dataclass
class ProgramSource:
    """Kernels as text, with what they need before them."""

    target: Target
    functions: Mapping[str, func.FuncOp]
    kernels: dict[str, str] = field(default_factory=dict[str, str])
    preamble: Preamble = field(default_factory=Preamble)

    def add(self, kernel: opencl.KernelOp) -> None:
        text = kernel_definition(kernel, self.target, self.preamble)
        self.kernels[kernel.sym_name.data] = text

    @property
    def is_full(self) -> bool:
        limit = 1 if self.target.one_kernel_per_program else _PROGRAM_BYTES
        return sum(map(len, self.kernels.values())) >= limit

    def text(self) -> str:
        called = [self.functions[name] for name in sorted(self.preamble.helpers)]
        helpers = [helper_definition(each, self.target, self.preamble) for each in called]
        return "\n".join([self.preamble.text(), *helpers, *self.kernels.values()])


def programs_of(module: ModuleOp, kernels: Iterable[opencl.KernelOp]) -> list[ProgramSource]:
    """`kernels`, in order, in as many programs as suit the target."""
    target, functions = target_of(module), functions_of(module)
    programs: list[ProgramSource] = []
    for kernel in kernels:
        if not programs or programs[-1].is_full:
            programs.append(ProgramSource(target, functions))
        programs[-1].add(kernel)
    return programs


def functions_of(module: ModuleOp) -> dict[str, func.FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}


def print_module(module: ModuleOp) -> str:
    """Every kernel of `module`, as one program."""
    program = ProgramSource(target_of(module), functions_of(module))
    for op in module.ops:
        if isinstance(op, opencl.KernelOp):
            program.add(op)
    return program.text()
