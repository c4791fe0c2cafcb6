"""The interface through which every kernel is written."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import IntAttr, StringAttr, TensorType, UnitAttr, f16, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from clmlc.dialects import opencl
from clmlc.dialects.dtypes import DType
from clmlc.dialects.opencl.builder import HALF_FORMAT, Index, ValueBuilder
from clmlc.dialects.opencl.memory import TEXEL
from clmlc.dialects.opencl.types import (
    FLOAT16,
    UINT16,
    argument_type,
    buffer_type_of,
    lanes_of,
    value_type,
)
from clmlc.dialects.opencl.values import constant_number
from clmlc.dialects.sizes import (
    Size,
    Symbol,
    least,
)
from clmlc.dialects.sizes.algebra import Compound, Factor
from clmlc.dialects.tensors import arithmetic_dtype, element_type
from clmlc.errors import Error

_READ_ONLY_HALVES = [
    kind(f16, StringAttr("read")) for kind in (opencl.BufferType, opencl.ImageType)
]


class KernelBuilder(ValueBuilder):
    """Builds one kernel. Addresses count elements; half and bfloat16 load and store as float32."""

    def __init__(
        self,
        name: str,
        reads: Sequence[TensorType[Attribute]],
        writes: Sequence[TensorType[Attribute]],
        local_size: Sequence[int],
        symbols: Sequence[Symbol] = (),
    ):
        """A kernel that uses any of `symbols` reads their values from one more operand."""
        types = [argument_type(type_, "read") for type_ in reads]
        types += [argument_type(type_, "write") for type_ in writes]
        super().__init__(Block(arg_types=types))
        self._name = name
        self._symbols, self._read_count = symbols, len(reads)
        self._sizes: dict[object, SSAValue] = {}
        self._local_size = tuple(local_size)
        self.arguments: Sequence[SSAValue] = self._entry.args
        for position, argument in enumerate(self.arguments):
            is_read = position < len(reads)
            argument.name_hint = f"in{position}" if is_read else f"out{position - len(reads)}"

    def finish(self) -> opencl.KernelOp:
        """The kernel, without the values that nothing uses."""
        _remove_unused(self._entry)
        return opencl.KernelOp(self._name, self._local_size, Region(self._entry))

    def as_index(self, index: Index) -> SSAValue:
        if type(index) is not Size:
            return super().as_index(index)
        if index not in self._sizes:
            with self._at_entry():
                terms = (
                    reduce(partial(self.index, "mul"), map(self._factor, monomial), scale)
                    for monomial, scale in index.terms.items()
                )
                self._sizes[index] = self.as_index(reduce(partial(self.index, "add"), terms))
        return self._sizes[index]

    def size(self, size: int, dtype: DType) -> SSAValue:
        """A size, which may vary, as a value of any dtype."""
        if type(size) is Size:
            return self.cast(self.as_index(size), dtype)
        return self.constant(size, dtype)

    def group_id(self, axis: int) -> SSAValue:
        return self._id("group", axis)

    def local_id(self, axis: int) -> SSAValue:
        return self._id("local", axis)

    def global_id(self, axis: int) -> SSAValue:
        return self._id("global", axis)

    def load(
        self,
        buffer: SSAValue,
        base: SSAValue | None,
        offset: int = 0,
        lanes: int = 1,
        aligned: bool = False,
    ) -> SSAValue:
        """`aligned` promises that the element's index in its buffer is a multiple of `lanes`."""
        buffer_type = buffer_type_of(buffer)
        type_ = value_type(arithmetic_dtype(buffer_type.dtype), lanes)
        operands, properties = _address(buffer, base, offset, aligned and lanes > 1)
        if buffer_type.access.data == "read":
            detail = (properties["offset"], lanes)
            return self._pure(opencl.LoadOp, operands, type_, detail, properties)
        op = opencl.LoadOp.create(operands=operands, result_types=[type_], properties=properties)
        return self._added(op)

    def store(
        self,
        buffer: SSAValue,
        base: SSAValue | None,
        offset: int,
        value: SSAValue,
        aligned: bool = False,
    ) -> None:
        if format_ := HALF_FORMAT.get(buffer_type_of(buffer).dtype):
            value = _before_rounding(value, format_)
        operands, properties = _address(buffer, base, offset, aligned and lanes_of(value) > 1)
        op = opencl.StoreOp.create(operands=[*operands, value], properties=properties)
        self._block.add_op(op)

    def advance(self, buffer: SSAValue, index: Index) -> SSAValue:
        index = self.as_index(index)
        if constant_number(index) == 0:
            return buffer
        return self._pure(opencl.AdvanceOp, (buffer, index), buffer.type)

    def words(self, buffer: SSAValue) -> SSAValue:
        type_ = opencl.BufferType(i32, buffer_type_of(buffer).access)
        return self._pure(opencl.WordsOp, (buffer,), type_)

    def prefetch(self, buffer: SSAValue, base: SSAValue | None, offset: int = 0) -> None:
        operands, properties = _address(buffer, base, offset, aligned=False)
        self._block.add_op(opencl.PrefetchOp.create(operands=operands, properties=properties))

    def read_image(self, image: SSAValue, x: Index, y: Index, inside: bool = False) -> SSAValue:
        """Negative coordinates give zeros. Texels beyond the tensor may hold anything."""
        operands = image, self.as_index(x), self.as_index(y)
        promise: dict[str, Attribute] = {"inside": UnitAttr()} if inside else {}
        return self._pure(opencl.ReadImageOp, operands, TEXEL, properties=promise)

    def write_image(self, image: SSAValue, x: Index, y: Index, value: SSAValue) -> None:
        operands = [image, self.as_index(x), self.as_index(y), value]
        self._block.add_op(opencl.WriteImageOp.create(operands=operands))

    def local_array(self, dtype: DTypeLike, count: int) -> SSAValue:
        """Memory that a work-group shares, aligned for any vector."""
        return _array(self._entry, dtype, count, "local")

    def private_array(self, dtype: DTypeLike, count: int) -> SSAValue:
        """Memory of one work-item, aligned for any vector, until the current scope ends."""
        return _array(self._block, dtype, count, "private")

    def barrier(self, global_memory: bool = False) -> None:
        """Orders the work-group's accesses to local memory, and to global memory if asked."""
        properties = {"global_memory": UnitAttr()} if global_memory else {}
        self._block.add_op(opencl.BarrierOp.create(properties=properties))

    def half_mad(self, a: SSAValue, b: SSAValue, sums: SSAValue) -> SSAValue:
        """Of two floats and of the bits of halves, which is also what it gives."""
        factors = [self.broadcast(self._half_bits(x), lanes_of(sums)) for x in (a, b)]
        return self._pure(opencl.HalfMadOp, (*factors, sums), sums.type)

    def _half_bits(self, value: SSAValue) -> SSAValue:
        """What was read from halves is read again as bits, which spares two conversions."""
        op, type_ = value.owner, value_type(UINT16, lanes_of(value))
        match op:
            case opencl.ConstantOp():
                with np.errstate(over="ignore"):
                    return self.constant(
                        np.float16(op.number).view(UINT16), UINT16, lanes_of(value)
                    )
            case opencl.ExtractOp():
                return self.extract(self._half_bits(op.input), op.start.data, lanes_of(value))
            case opencl.BroadcastOp():
                return self.broadcast(self._half_bits(op.input), lanes_of(value))
            case opencl.PackOp():
                return self.pack([self._half_bits(part) for part in op.parts])
            case opencl.ApplyOp() if op.function.data == "select":
                return self.apply("select", op.inputs[0], *map(self._half_bits, op.inputs[1:]))
            case opencl.LoadOp() | opencl.ReadImageOp() if op.operands[0].type in _READ_ONLY_HALVES:
                return self._pure(type(op), op.operands, type_, op, dict(op.properties))
            case _:
                return self.bitcast(value, FLOAT16, UINT16)

    def shuffle(self, value: SSAValue, mask: int, scratch: SSAValue) -> SSAValue:
        """`value` as the work-item has it whose number differs in the bit `mask`."""
        operands = [value, self.as_index(mask), scratch]
        return self._added(opencl.ShuffleOp.create(operands=operands, result_types=[value.type]))

    def matrix(self, kind: str, sums: SSAValue, *operands: SSAValue) -> SSAValue:
        """The operands are the rows, the columns and a local array: see `opencl.MatrixOp`."""
        op = opencl.MatrixOp.create(
            operands=[sums, *operands],
            result_types=[sums.type],
            properties={"kind": StringAttr(kind)},
        )
        return self._added(op)

    def _added(self, op: Operation) -> SSAValue:
        self._block.add_op(op)
        return op.results[0]

    def _factor(self, factor: Factor) -> SSAValue:
        if factor not in self._sizes:
            is_symbol = isinstance(factor, Symbol)
            self._sizes[factor] = self._symbol(factor) if is_symbol else self._compound(factor)
        return self._sizes[factor]

    def _symbol(self, symbol: Symbol) -> SSAValue:
        if symbol not in self._symbols:
            raise Error(f"no argument of @main has the size {symbol.text(declare=True)}")
        if len(self._entry.args) == len(self.arguments):
            type_ = opencl.BufferType(i32, StringAttr("read"))
            self._entry.insert_arg(type_, self._read_count).name_hint = "sizes"
        return self.load(self._entry.args[self._read_count], None, self._symbols.index(symbol))

    def _compound(self, operation: Compound) -> SSAValue:
        left, right = operation.left, operation.right
        if operation.kind != "floordiv":
            return self.apply(operation.kind, self.as_index(left), self.as_index(right))
        if least(left) >= 0:
            return self.index("div", left, right)
        # C rounds towards zero.
        is_negative = self.apply("lt", self.as_index(left), self.as_index(0))
        lowered = self.apply("select", is_negative, *map(self.as_index, (left - right + 1, left)))
        return self.apply("div", lowered, self.as_index(right))

    def _id(self, kind: str, axis: int) -> SSAValue:
        properties: dict[str, Attribute] = {"kind": StringAttr(kind), "axis": IntAttr(axis)}
        return self._pure(opencl.IdOp, (), i32, (kind, axis), properties)


@lru_cache(maxsize=4096)
def _access_properties(offset: int, aligned: bool) -> dict[str, Attribute]:
    return {"offset": IntAttr(offset), **({"aligned": UnitAttr()} if aligned else {})}


def _address(
    buffer: SSAValue, base: SSAValue | None, offset: int, aligned: bool
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    if base is not None and (number := constant_number(base)) is not None:
        base, offset = None, offset + int(number)
    operands = [buffer] if base is None else [buffer, base]
    return operands, _access_properties(int(offset), aligned)


def _array(block: Block, dtype: DTypeLike, count: int, access: str) -> SSAValue:
    type_ = opencl.BufferType(element_type(np.dtype(dtype)), StringAttr(access))
    op = opencl.ArrayOp.create(result_types=[type_], properties={"count": IntAttr(count)})
    block.add_op(op)
    return op.results[0]


def _before_rounding(value: SSAValue, format_: str) -> SSAValue:
    """A store rounds anyway, so it can skip a cast to its own format."""
    decode = value.owner
    if isinstance(decode, opencl.DecodeOp) and decode.format.data == format_:
        encode = decode.input.owner
        if isinstance(encode, opencl.EncodeOp) and encode.format.data == format_:
            return encode.input
    return value


def _remove_unused(block: Block) -> None:
    op: Operation | None = block.last_op
    while op is not None:
        previous = op.prev_op
        if op.regions:
            for region in op.regions:
                for inner in region.blocks:
                    _remove_unused(inner)
        elif op.results and op.results[0].first_use is None:
            block.erase_op(op)
        op = previous
