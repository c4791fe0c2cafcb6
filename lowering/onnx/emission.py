"""Turns what a builder recorded into a function of graph ops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from clmlc._common.ties import Tie
from clmlc.dialects import primitives
from clmlc.dialects.graph import ConstantOp, create_op, signature
from clmlc.dialects.graph.constant import MAX_INLINE_ELEMENTS
from clmlc.dialects.graph.host import OpaqueType
from clmlc.dialects.graph.state import tie_attributes
from clmlc.dialects.primitives.base import compact
from clmlc.dialects.provenance import Origin, set_origin, set_value_name
from clmlc.dialects.tensors import dtype_of, tensor_type
from clmlc.lowering.onnx.builder import Builder, Instruction, Opaque
from clmlc.lowering.onnx.dtypes import is_narrow, storage_dtype
from clmlc.lowering.onnx.tensor import Tensor

Value = Tensor | Opaque


def ir_type(value: Value) -> Attribute:
    if isinstance(value, Opaque):
        return OpaqueType()
    return tensor_type(value.shape, storage_dtype(value.dtype))


def emit_main(
    builder: Builder,
    inputs: Mapping[str, Value],
    outputs: Sequence[tuple[str, Value]],
    ties: Mapping[str, Tie],
) -> func.FuncOp:
    """`@main`, with only the instructions that the outputs and checks need."""
    results = [*(value for _, value in outputs), *builder.checks.values()]
    emitter = _Emitter(list(inputs.values()))
    for instruction in _live(builder.instructions, results):
        emitter.emit(instruction)
    returned = func.ReturnOp(*map(emitter.value_of, results))
    emitter.block.add_op(returned)
    checks = (DictionaryAttr({signature.CHECK: StringAttr(text)}) for text in builder.checks)
    return func.FuncOp(
        "main",
        (emitter.block.arg_types, returned.operand_types),
        Region(emitter.block),
        arg_attrs=ArrayAttr([_port(*port) for port in inputs.items()]),
        res_attrs=ArrayAttr([*(_port(*port, ties.get(port[0])) for port in outputs), *checks]),
    )


def _port(name: str, value: Value, tie: Tie | None = None) -> DictionaryAttr:
    attributes = {signature.NAME: StringAttr(name), **(tie_attributes(tie) if tie else {})}
    if isinstance(value, Tensor) and is_narrow(value.dtype):
        attributes[signature.DTYPE] = StringAttr(value.dtype.name)
    return DictionaryAttr(attributes)


def _live(instructions: Sequence[Instruction], results: Sequence[Value]) -> list[Instruction]:
    needed = set(results)
    live: list[Instruction] = []
    for instruction in reversed(instructions):
        if not needed.isdisjoint(instruction.results):
            needed.update(instruction.operands)
            live.append(instruction)
    return live[::-1]


class _Emitter:
    def __init__(self, inputs: Sequence[Value]) -> None:
        self.block = Block(arg_types=[ir_type(value) for value in inputs])
        self._values: dict[Value, SSAValue] = dict(zip(inputs, self.block.args, strict=True))

    def emit(self, instruction: Instruction) -> None:
        operands = [self.value_of(operand) for operand in instruction.operands]
        operation = instruction.operation
        if isinstance(operation, primitives.Bitcast):
            operation = replace(operation, dtype=storage_dtype(operation.dtype))
            if operation.dtype == dtype_of(operands[0]):
                self._values[instruction.results[0]] = operands[0]
                return
        is_primitive = isinstance(operation, primitives.Primitive)
        op: Operation = create_op(operation, *operands) if is_primitive else operation(operands)
        first = instruction.results[0]
        is_coded = isinstance(first, Tensor) and is_narrow(first.dtype)
        set_origin(op, Origin(instruction.nodes, "" if is_coded else first.name))
        self.block.add_op(op)
        self._values.update(zip(instruction.results, op.results, strict=True))

    def value_of(self, value: Value) -> SSAValue:
        if value not in self._values:
            assert isinstance(value, Tensor) and value.array is not None
            array = value.array.view(storage_dtype(value.dtype))
            op = ConstantOp(compact(array) if array.size > MAX_INLINE_ELEMENTS else array)
            self.block.add_op(op)
            if op.value.data.spec.shape != array.shape:
                op = create_op(primitives.Broadcast(array.shape), op.result)
                self.block.add_op(op)
            if array.size > MAX_INLINE_ELEMENTS:
                set_value_name(op, value.name)
            self._values[value] = op.result
        return self._values[value]
