"""Builds the arithmetic and the control flow of device code."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntAttr, IntegerAttr, StringAttr, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from clmlc.dialects.functions import FUNCTIONS
from clmlc.dialects.opencl.kernel import UNROLL
from clmlc.dialects.opencl.types import (
    BOOL,
    FLOAT16,
    FLOAT32,
    INT32,
    UINT16,
    lanes_of,
    value_type,
)
from clmlc.dialects.opencl.values import (
    ApplyOp,
    BitcastOp,
    BroadcastOp,
    CastOp,
    ConstantOp,
    DecodeOp,
    EncodeOp,
    ExtractOp,
    IndexOp,
    Number,
    PackOp,
    constant_number,
    number_attribute,
)
from clmlc.dialects.tensors import BFLOAT16, DType, arithmetic_dtype, dtype_of

Index = SSAValue | int
Values = Sequence[SSAValue]

HALF_FORMAT = {FLOAT16: "f16", BFLOAT16: "bf16"}


@cache
def _word(text: str) -> StringAttr:
    return StringAttr(text)


class ValueBuilder:
    """Appends ops to a block. An op without effects is built once in each scope that needs it."""

    def __init__(self, entry: Block):
        self._entry = entry
        self._block = entry
        self._constants: dict[Hashable, SSAValue] = {}
        self._known: dict[Hashable, SSAValue] = {}

    def constant(self, value: Number | np.generic, dtype: DTypeLike, lanes: int = 1) -> SSAValue:
        """`value` rounded to `dtype`. Half and bfloat16 constants are float32 values."""
        key = (repr(value), dtype, lanes)  # By text, since -0.0 equals 0.0 and NaN nothing.
        if key not in self._constants:
            computed = arithmetic_dtype(np.dtype(dtype))
            with np.errstate(all="ignore"):
                number: Number = np.asarray(value).astype(dtype).astype(computed).item()
            exact = (repr(number), computed, lanes)
            if exact not in self._constants:
                op = ConstantOp.create(
                    result_types=[value_type(computed, lanes)],
                    properties={"value": number_attribute(number, computed)},
                )
                self._entry.add_op(op)
                self._constants[exact] = op.results[0]
            self._constants[key] = self._constants[exact]
        return self._constants[key]

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        """A function from `FUNCTIONS`. Scalars among vectors are broadcast."""
        counts = [lanes_of(operand) for operand in operands]
        lanes = max(counts)
        if min(counts) != lanes:
            kept = operands[:1] if function == "select" else ()
            operands = (*kept, *(self.broadcast(value, lanes) for value in operands[len(kept) :]))
        type_ = value_type(BOOL, lanes) if FUNCTIONS[function].returns_bool else operands[-1].type
        return self._pure(ApplyOp, operands, type_, function, {"function": _word(function)})

    def product(self, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        """A product that is not shared with an equal one, so that its one user can absorb it."""
        return self._pure(ApplyOp, (lhs, rhs), lhs.type, object(), {"function": _word("mul")})

    def index(self, operator: str, lhs: Index, rhs: Index) -> SSAValue:
        """Unchecked `add`, `sub` or `mul` on i32, or `div` or `rem` of non-negative ones."""
        lhs, rhs = self.as_index(lhs), self.as_index(rhs)
        neutral = 0 if operator in ("add", "sub") else 1
        if operator != "rem" and constant_number(rhs) == neutral:
            return lhs
        if operator in ("add", "mul") and constant_number(lhs) == neutral:
            return rhs
        return self._pure(IndexOp, (lhs, rhs), i32, operator, {"operator": _word(operator)})

    def as_index(self, index: Index) -> SSAValue:
        return index if isinstance(index, SSAValue) else self.constant(index, INT32)

    def cast(self, value: SSAValue, dtype: DTypeLike) -> SSAValue:
        """Converts as ONNX's Cast. To half or bfloat16, it rounds and gives float32."""
        dtype = np.dtype(dtype)
        if dtype in HALF_FORMAT:
            return self._decode(self._encode(self.cast(value, FLOAT32), dtype), dtype)
        if dtype_of(value) == dtype:
            return value
        return self._pure(CastOp, (value,), value_type(dtype, lanes_of(value)), dtype)

    def bitcast(self, value: SSAValue, from_dtype: DTypeLike, to_dtype: DTypeLike) -> SSAValue:
        """Reads the bits that `value` has as a `from_dtype` as a `to_dtype` of the same width."""
        source, result = np.dtype(from_dtype), np.dtype(to_dtype)
        if source == result:
            return value
        if source in HALF_FORMAT:
            return self.bitcast(self._encode(value, source), UINT16, result)
        if result in HALF_FORMAT:
            return self._decode(self.bitcast(value, source, UINT16), result)
        if BOOL in (source, result):
            return self.cast(value, result)
        return self._pure(BitcastOp, (value,), value_type(result, lanes_of(value)), result)

    def broadcast(self, value: SSAValue, lanes: int) -> SSAValue:
        """A scalar in each of `lanes` lanes. A value that has them already is returned as it is."""
        if lanes_of(value) == lanes:
            return value
        if (number := constant_number(value)) is not None:
            return self.constant(number, dtype_of(value), lanes)
        return self._pure(BroadcastOp, (value,), value_type(dtype_of(value), lanes), lanes)

    def pack(self, parts: Values) -> SSAValue:
        """Joins scalars, or shorter vectors, into one vector."""
        first = parts[0]
        lanes = sum(map(lanes_of, parts))
        if lanes == len(parts) and all(part is first for part in parts):
            return self.broadcast(first, lanes)
        if len(parts) == 1:
            return first
        return self._pure(PackOp, parts, value_type(dtype_of(first), lanes))

    def extract(self, vector: SSAValue, lane: int, lanes: int = 1) -> SSAValue:
        """The `lanes` lanes from `lane` on."""
        if lanes_of(vector) == lanes:
            return vector
        owner, dtype = vector.owner, dtype_of(vector)
        if (number := constant_number(vector)) is not None:
            return self.constant(number, dtype, lanes)
        if type(owner) is BroadcastOp:
            return self.broadcast(owner.input, lanes)
        if type(owner) is PackOp and len(owner.operands) == lanes_of(vector):
            return self.pack(owner.operands[lane : lane + lanes])
        type_ = value_type(dtype, lanes)
        return self._pure(ExtractOp, (vector,), type_, (lane, lanes), {"start": IntAttr(lane)})

    def halves(self, vector: SSAValue) -> tuple[SSAValue, SSAValue]:
        half = lanes_of(vector) // 2
        return self.extract(vector, 0, half), self.extract(vector, half, half)

    def loop(
        self,
        start: Index,
        stop: Index,
        step: Index,
        initial: Values,
        body: Callable[[SSAValue, Values], Values | None],
        unroll: int | None = None,
    ) -> Values:
        """Counts up from `start` while below `stop`. `body` maps the carried values to the next."""
        bounds = [self.as_index(bound) for bound in (start, stop, step)]
        block = Block(arg_types=[i32, *(value.type for value in initial)])
        self._fill(block, lambda: body(block.args[0], block.args[1:]))
        op = scf.ForOp.create(
            operands=[*bounds, *initial],
            result_types=[value.type for value in initial],
            attributes={} if unroll is None else {UNROLL: IntegerAttr(unroll, i64)},
            regions=[Region(block)],
        )
        self._block.add_op(op)
        return op.results

    def branch(
        self,
        condition: SSAValue,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] | None = None,
    ) -> Values:
        """Runs one side, by a scalar condition, and gives what that side returns."""
        regions = [Region(Block()), Region()]
        values = self._fill(regions[0].block, then)
        if otherwise is not None:
            regions[1].add_block(Block())
            self._fill(regions[1].block, otherwise)
        op = scf.IfOp.create(
            operands=[condition], result_types=[value.type for value in values], regions=regions
        )
        self._block.add_op(op)
        return op.results

    @contextmanager
    def _at_entry(self) -> Generator[None]:
        """Builds ahead of the loop or branch that is being filled, for all that follows."""
        inner = self._block, self._known
        self._block, self._known = self._entry, {}
        yield
        self._block, self._known = inner

    def _fill(self, block: Block, build: Callable[[], Values | None]) -> Values:
        outer, known_outside = self._block, len(self._known)
        self._block = block
        values = build() or ()
        block.add_op(scf.YieldOp.create(operands=values))
        self._block = outer
        while len(self._known) > known_outside:
            self._known.popitem()
        return values

    def _pure(
        self,
        op_type: type[Operation],
        operands: Values,
        type_: Attribute,
        detail: Hashable = None,
        properties: dict[str, Attribute] | None = None,
    ) -> SSAValue:
        """The op's result. `detail` must tell apart the ops of this type on these operands."""
        key = (op_type, detail, *map(id, operands))
        value = self._known.get(key)
        if value is None:
            op = op_type.create(
                operands=operands, result_types=(type_,), properties=properties or {}
            )
            self._block.add_op(op)
            value = self._known[key] = op.results[0]
        return value

    def _encode(self, value: SSAValue, dtype: DType) -> SSAValue:
        format_, owner = HALF_FORMAT[dtype], value.owner
        if type(owner) is DecodeOp and owner.format.data == format_:
            return owner.input
        type_ = value_type(UINT16, lanes_of(value))
        return self._pure(EncodeOp, (value,), type_, format_, {"format": _word(format_)})

    def _decode(self, bits: SSAValue, dtype: DType) -> SSAValue:
        format_, type_ = HALF_FORMAT[dtype], value_type(FLOAT32, lanes_of(bits))
        return self._pure(DecodeOp, (bits,), type_, format_, {"format": _word(format_)})
