"""Prints the definitions of kernels and helper functions, around their bodies."""

from xdsl.dialects import func
from xdsl.ir import SSAValue

from clmlc.dialects import opencl
from clmlc.dialects.tensors import dtype_of
from clmlc.lowering.emit.c_preamble import Preamble
from clmlc.lowering.emit.c_printer import BodyPrinter
from clmlc.lowering.emit.c_types import c_type
from clmlc.target import Target


def kernel_definition(op: opencl.KernelOp, target: Target, preamble: Preamble) -> str:
    name, block = op.sym_name.data, op.body.block
    groups = [f"group_{'xyz'[axis]}" for axis in range(len(op.local_size))]
    is_outlined = target.kind == "cpu" and _is_plain_function(op)
    printer = BodyPrinter(target, preamble, groups if is_outlined else None)
    names = _argument_names(op)
    # `restrict` lets a compiler move a load above the barrier that waits for another's store.
    shares_results = any(
        isinstance(each, opencl.BarrierOp) and each.global_memory is not None for each in op.walk()
    )
    parameters = [
        printer.parameter(value, text, restrict=text.startswith("in") or not shares_results)
        for value, text in names.items()
    ]
    size = ", ".join(map(str, (*op.local_size, 1, 1)[:3]))
    head = (
        f"__kernel __attribute__((reqd_work_group_size({size})))\n"
        f"{preamble.use_separate_work_items()}\n{_signature(name, parameters)}"
    )
    if not is_outlined:
        return f"{head} {printer.body(block)}"
    body = printer.body(block).replace("{", f"{{ {preamble.use_no_lifetimes()};", 1)
    arrays = printer.passed_arrays
    parameters += [*(array.parameter for array in arrays), *(f"int {group}" for group in groups)]
    # Adding this 0 keeps clang from putting the array's name in the body, where PoCL misses it.
    arguments = [*names.values(), *(f"{array.name} + get_local_id(0)" for array in arrays)]
    arguments += [f"get_group_id({axis})" for axis in range(len(groups))]
    declarations = "".join(f"  {array.declaration}\n" for array in arrays)
    signature = _signature(f"{name}_body", parameters)
    return (
        f"static {preamble.use_kernel_body()} {signature} {body}\n"
        f"{head} {{\n{declarations}  {name}_body({', '.join(arguments)});\n}}\n"
    )


def helper_definition(op: func.FuncOp, target: Target, preamble: Preamble) -> str:
    printer, block = BodyPrinter(target, preamble), op.body.block
    parameters = [printer.parameter(value, f"x{value.index}") for value in block.args]
    (result,) = op.function_type.outputs
    return (
        "static inline __attribute__((always_inline))\n"
        f"{c_type(dtype_of(result), opencl.lanes_of(result))} "
        f"{op.sym_name.data}({', '.join(parameters)}) {printer.body(block)}"
    )


def _signature(name: str, parameters: list[str]) -> str:
    lines = ",".join(f"\n    {parameter}" for parameter in parameters)
    return f"void {name}({lines})"


def _argument_names(op: opencl.KernelOp) -> dict[SSAValue, str]:
    counts = {"in": 0, "out": 0}
    names: dict[SSAValue, str] = {}
    for argument in op.body.block.args:
        type_ = argument.type
        assert isinstance(type_, opencl.BufferType | opencl.ImageType)
        prefix = "in" if type_.access.data == "read" else "out"
        names[argument] = f"{prefix}{counts[prefix]}"
        counts[prefix] += 1
    return names


def _is_plain_function(op: opencl.KernelOp) -> bool:
    """Whether the kernel needs nothing from the driver but its work-group's id and memory."""
    return (
        max(op.local_size) == 1
        and all(isinstance(type_, opencl.BufferType) for type_ in op.body.block.arg_types)
        and not any(type(inner) is opencl.BarrierOp for inner in op.walk())
    )
