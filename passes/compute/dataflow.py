"""A function's kernels as a mutable graph, on which passes can merge and split them freely.

Here a body names its tensors by `FlowTensor` objects instead of by position, so that an expression
means the same in whichever kernel it is moved to. The graph is lossless: a kernel keeps its
`Metadata`, and any other op is put back as it was, with its regions.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from clmlc._common.storage import Block
from clmlc.dialects.compute import KernelOp
from clmlc.dialects.compute.body import Body, Stage
from clmlc.dialects.compute.formula import Expr, Load
from clmlc.dialects.compute.index import Index
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.compute.layout import Layout
from clmlc.dialects.compute.schedule import Schedule
from clmlc.dialects.device import target_of, with_placement
from clmlc.dialects.dtypes import DType, arithmetic_dtype
from clmlc.dialects.functions import Array
from clmlc.dialects.graph import ConstantOp
from clmlc.dialects.provenance import value_name_of
from clmlc.dialects.tensors import dtype_of, shape_of, tensor_type
from clmlc.passes.compute.metadata import Metadata
from clmlc.passes.device.annotations import FIXED, set_flag
from clmlc.target import Target


@dataclass(eq=False, repr=False)
class FlowTensor:
    """A value. One that is not `pinned` may change its layout, or be fused away."""

    type: Attribute
    name: str = ""
    constant: ConstantOp | None = None
    producer: Node | None = None
    users: dict[Node, None] = field(default_factory=dict["Node", None])
    pinned: bool = False
    """Whether it is fixed, or an op that is no `Node` writes or reads it, even in a region."""
    fixed: bool = False
    """Whether the IR's author placed it, so that its readers must really read it from there."""

    @staticmethod
    def of_array(
        array: Array, source: ConstantOp | None = None, block: Block | None = None
    ) -> FlowTensor:
        """`source` is the constant that the array was made from, and whose attributes it takes."""
        type_ = tensor_type(array.shape, array.dtype)
        constant = ConstantOp(array, with_placement(type_, block=block) if block else type_)
        if source is not None:
            replace(Metadata.of(source), nodes=()).attach(constant)
        return FlowTensor(constant.result.type, constant=constant)

    @staticmethod
    def fresh(shape: Sequence[int], dtype: DType) -> FlowTensor:
        return FlowTensor(tensor_type(shape, dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.type)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.type)

    @property
    def layout(self) -> Layout:
        return Layout.of(self.type)

    def load(self, subscripts: Iterable[Index | Expr]) -> Load:
        return Load(self, tuple(subscripts), arithmetic_dtype(self.dtype))


def as_tensor(key: Hashable) -> FlowTensor:
    """The tensor of a load or store in a `Node`."""
    return cast(FlowTensor, key)


@dataclass(eq=False, repr=False)
class Node:
    """A kernel. Tensors that it stores to and that are not `results` are its scratch."""

    body: Body
    results: list[FlowTensor]
    metadata: Metadata

    @property
    def inputs(self) -> list[FlowTensor]:
        written = {store.tensor for stage in self.body.stages for store in stage.stores}
        read = (load.tensor for stage in self.body.stages for load in stage.loads)
        return [as_tensor(tensor) for tensor in dict.fromkeys(read) if tensor not in written]

    @property
    def stage(self) -> Stage | None:
        """The stage of a kernel that is just one stage with one result."""
        return None if self.body.is_grouped or len(self.results) != 1 else self.body.stages[0]

    @property
    def free_stage(self) -> Stage | None:
        """That stage, unless its author has settled more than its lanes."""
        if self.stage is None:
            return None
        schedule = self.stage.schedule
        return self.stage if schedule == Schedule(schedule.vector, schedule.lanes) else None

    def link(self) -> None:
        for tensor in self.inputs:
            tensor.users[self] = None
        for tensor in self.results:
            tensor.producer = self

    def unlink(self) -> None:
        for tensor in self.inputs:
            tensor.users.pop(self, None)

    def update(self, body: Body, *earlier: Metadata) -> None:
        """Replaces the body with one that also does the work of the `earlier` kernels."""
        self.unlink()
        self.body = body
        self.metadata = Metadata.merged((*earlier, self.metadata))
        self.link()


class Dataflow:
    """The ops of one function. Edit `steps` and the nodes in it, then `write` them back."""

    def __init__(self, function: func.FuncOp) -> None:
        self.target: Target = target_of(function)
        self.steps: list[Node | Operation] = []
        self._block = function.body.block
        self._as_read: dict[Node, tuple[Body, list[FlowTensor], Body]] = {}
        """Each kernel's first body, its tensors, and its body by position, to spare renaming."""
        self._tensors: dict[SSAValue, FlowTensor] = {
            argument: FlowTensor(argument.type, pinned=True) for argument in self._block.args
        }
        for op in self._block.ops:
            for result in op.results:
                fixed = FIXED in op.attributes
                self._tensors[result] = FlowTensor(result.type, pinned=fixed, fixed=fixed)
            if op.results:
                self._tensors[op.results[0]].name = value_name_of(op)
            if isinstance(op, ConstantOp):
                self._tensors[op.result].constant = op
            else:
                self.steps.append(self._read(op) if isinstance(op, KernelOp) else op)
        self._pin()

    def tensor(self, value: SSAValue) -> FlowTensor:
        return self._tensors[value]

    @property
    def nodes(self) -> list[Node]:
        return [step for step in self.steps if isinstance(step, Node)]

    def remove_dead(self) -> None:
        """Drops the kernels whose results nothing reads."""
        live: list[Node | Operation] = []
        for step in reversed(self.steps):
            if isinstance(step, Node) and not any(t.pinned or t.users for t in step.results):
                step.unlink()
            else:
                live.append(step)
        self.steps = live[::-1]

    def write(self) -> None:
        old = list(self._block.ops)
        for op in old:
            op.detach()
        values: dict[FlowTensor, SSAValue] = {self._tensors[arg]: arg for arg in self._block.args}

        def value_of(tensor: FlowTensor) -> SSAValue:
            if tensor not in values:
                assert tensor.constant is not None, "a tensor is read before it is computed"
                self._block.add_op(tensor.constant)
                values[tensor] = tensor.constant.result
            return values[tensor]

        for step in self.steps:
            if isinstance(step, Node):
                op = self._kernel_op(step, [value_of(tensor) for tensor in step.inputs])
                results = step.results
            else:
                op, results = step, [self._tensors[result] for result in step.results]
                for user, position, tensor in self._uses(op):
                    user.operands[position] = value_of(tensor)
            self._block.add_op(op)
            values.update(zip(results, op.results, strict=True))
        for op in old:
            if op.parent is None:
                op.drop_all_references()

    def _read(self, op: KernelOp) -> Node:
        tensors = [self._tensors[value] for value in (*op.operands, *op.results)]
        tensors += [FlowTensor(type_) for type_ in op.kernel.scratch]
        body = op.kernel.body.renamed(dict(zip(op.kernel.types, tensors, strict=True)))
        node = Node(body, [self._tensors[result] for result in op.results], Metadata.of(op))
        node.link()
        self._as_read[node] = (body, tensors, op.kernel.body)
        return node

    def _kernel_op(self, node: Node, inputs: Sequence[SSAValue]) -> KernelOp:
        op = KernelOp(self._kernel(node), inputs)
        node.metadata.attach(op, node.results[0].name)
        if any(result.fixed for result in node.results):
            set_flag(op, FIXED)
        return op

    def _kernel(self, node: Node) -> Kernel:
        """The node's body with its tensors named by position."""
        stored = (store.tensor for stage in node.body.stages for store in stage.stores)
        scratch = [as_tensor(each) for each in dict.fromkeys(stored) if each not in node.results]
        roles = (node.inputs, node.results, scratch)
        reads, writes, temporaries = (tuple(tensor.type for tensor in role) for role in roles)
        tensors = [tensor for role in roles for tensor in role]
        body, old_tensors, named = self._as_read.get(node, (None, None, node.body))
        if body is not node.body or old_tensors != tensors:
            names = Kernel(reads, writes, temporaries, node.body).types
            named = node.body.renamed(dict(zip(tensors, names, strict=True)))
        return Kernel(reads, writes, temporaries, named)

    def _pin(self) -> None:
        for step in self.steps:
            if not isinstance(step, Node):
                read = (tensor for _, _, tensor in self._uses(step))
                for tensor in (*read, *map(self.tensor, step.results)):
                    tensor.pinned = True

    def _uses(self, op: Operation) -> list[tuple[Operation, int, FlowTensor]]:
        """Where `op`, or an op in its regions, has a value of this graph as an operand."""
        return [
            (user, position, self._tensors[operand])
            for user in op.walk()
            for position, operand in enumerate(user.operands)
            if operand in self._tensors
        ]


def functions(module: ModuleOp) -> Iterator[func.FuncOp]:
    """Every function with a body, those of nested modules too."""
    found = [op for op in module.walk() if isinstance(op, func.FuncOp)]
    return (function for function in found if function.body.blocks)


@dataclass(frozen=True)
class DataflowPass(ModulePass):
    """A pass that edits each function as a `Dataflow`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            flow = Dataflow(function)
            self.transform(flow)
            flow.remove_dead()
            flow.write()

    @abstractmethod
    def transform(self, flow: Dataflow) -> None: ...
