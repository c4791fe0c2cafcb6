"""Ops that compute scalars and vectors, with no effect on memory."""

import math
from typing import ClassVar, Self, cast

import numpy as np
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IntAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from clmlc.dialects.functions import FUNCTIONS
from clmlc.dialects.opencl.base import (
    BodyOp,
    parse_value,
    require,
    require_indices,
    require_values,
)
from clmlc.dialects.opencl.types import BOOL, FLOAT32, UINT16, is_value_type, lanes_of, value_type
from clmlc.dialects.tensors import DType, dtype_of, element_type

Number = bool | int | float

INDEX_OPERATORS = ("add", "sub", "mul", "div", "rem")
HALF_FORMATS = ("f16", "bf16")


def number_attribute(value: Number, dtype: DType) -> Attribute:
    element = element_type(dtype)
    if isinstance(element, AnyFloat):
        return FloatAttr(float(value), element)
    return IntegerAttr(int(value), cast(IntegerType, element))


def float_text(value: float, dtype: DType) -> str:
    """The shortest decimal that reads back as the finite `value`. It always has a point."""
    scalar = dtype.type(value)
    if value == 0 or 1e-4 <= abs(value) < 1e9:
        return np.format_float_positional(scalar, trim="0")
    return np.format_float_scientific(scalar, trim="0")


def _parse_number(parser: Parser) -> Number:
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if word := parser.parse_optional_keyword_in(("inf", "nan")):
        return sign * float(word)
    return sign * parser.parse_number(allow_boolean=True)


@irdl_op_definition
class ConstantOp(BodyOp):
    """A number, in every lane: `opencl.constant 0.5 : vector<8xf32>`."""

    name = "opencl.constant"

    value = prop_def(FloatAttr | IntegerAttr)
    result = result_def()
    traits = traits_def(Pure())

    @property
    def number(self) -> Number:
        data = self.value.value.data
        return bool(data) if dtype_of(self.result) == BOOL else data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        number = _parse_number(parser)
        op = cls.parse_ending(parser, [], {})
        if not op.results or not is_value_type(op.result.type):
            parser.raise_error("expected the type of a scalar or a vector", start)
        dtype = dtype_of(op.result)
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                number = float(dtype.type(number))
        elif isinstance(number, float):
            parser.raise_error("expected an integer constant", start)
        op.properties["value"] = number_attribute(number, dtype)
        return op

    def print(self, printer: Printer) -> None:
        number = self.number
        if isinstance(number, float) and math.isfinite(number):
            printer.print_string(f" {float_text(number, dtype_of(self.result))}")
        else:
            printer.print_string(f" {str(number).lower()}")
        self.print_ending(printer)

    def verify_(self) -> None:
        require_values(self.result)
        require(
            self.value.type == element_type(dtype_of(self.result)),
            "the value must have the result's element type",
        )


def constant_number(value: SSAValue) -> Number | None:
    """What every lane of `value` holds, if it is a constant."""
    owner = value.owner
    return owner.number if type(owner) is ConstantOp else None


@irdl_op_definition
class ApplyOp(BodyOp):
    """One of the shared scalar functions, lane by lane: `opencl.apply max %a, %b : f32`.

    Operands have one type, except that the condition of `select` is boolean and may be a scalar.
    """

    name = "opencl.apply"
    KEYWORD: ClassVar = "function"

    function = prop_def(StringAttr)
    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        name = self.function.data
        require(name in FUNCTIONS, f"unknown function '{name}'")
        function = FUNCTIONS[name]
        inputs = tuple(self.operands)
        require(len(inputs) == function.arity, f"{name} takes {function.arity} operands")
        last = inputs[-1]
        require_values(last)
        dtype, lanes = dtype_of(last), lanes_of(last)
        if name == "select":
            require(
                inputs[0].type in (value_type(BOOL), value_type(BOOL, lanes)),
                "the condition must be one boolean, or one for each lane",
            )
            inputs = inputs[1:]
        require(all(value.type == last.type for value in inputs), "operands must have one type")
        require(function.takes(dtype), f"{name} is not defined on {dtype}")
        expected = value_type(BOOL if function.returns_bool else dtype, lanes)
        if self.result.type != expected:
            raise VerifyException(f"the result must be {expected}")


@irdl_op_definition
class IndexOp(BodyOp):
    """Arithmetic on i32 that cannot overflow. `div` and `rem` take x >= 0 and a divisor > 0."""

    name = "opencl.index"
    KEYWORD: ClassVar = "operator"

    operator = prop_def(StringAttr)
    lhs = operand_def(i32)
    rhs = operand_def(i32)
    result = result_def(i32)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require(self.operator.data in INDEX_OPERATORS, f"unknown operator {self.operator}")


@irdl_op_definition
class CastOp(BodyOp):
    """Converts each lane as ONNX Runtime does on x86.

    Integers wrap around. Floats truncate to a signed integer of 32 bits (64 for ui32, i64 and
    ui64), which is the least such integer for NaN and values out of range, and then wrap.
    """

    name = "opencl.cast"

    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_values(self.input, self.result)
        require(lanes_of(self.input) == lanes_of(self.result), "a cast keeps the number of lanes")


@irdl_op_definition
class BitcastOp(BodyOp):
    """Reads the bits of each lane as another type of the same width."""

    name = "opencl.bitcast"

    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_values(self.input, self.result)
        source, result = dtype_of(self.input), dtype_of(self.result)
        require(BOOL not in (source, result), "booleans have no bits to cast")
        require(
            source.itemsize == result.itemsize and lanes_of(self.input) == lanes_of(self.result),
            "a bitcast keeps the width and the number of lanes",
        )


def _verify_half(format_: StringAttr, number: SSAValue, bits: SSAValue) -> None:
    require(format_.data in HALF_FORMATS, "the format must be f16 or bf16")
    require_values(number, bits)
    require(
        dtype_of(number) == FLOAT32 and bits.type == value_type(UINT16, lanes_of(number)),
        "the numbers must be f32 and their bits ui16, with as many lanes",
    )


@irdl_op_definition
class EncodeOp(BodyOp):
    """The bits of the nearest f16 or bf16: `opencl.encode f16 %x : ui16`."""

    name = "opencl.encode"
    KEYWORD: ClassVar = "format"

    format = prop_def(StringAttr)
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _verify_half(self.format, self.input, self.result)


@irdl_op_definition
class DecodeOp(BodyOp):
    """The value of the bits of an f16 or bf16: `opencl.decode f16 %bits : f32`."""

    name = "opencl.decode"
    KEYWORD: ClassVar = "format"

    format = prop_def(StringAttr)
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _verify_half(self.format, self.result, self.input)


@irdl_op_definition
class HalfMadOp(BodyOp):
    """`a * b + c` in half arithmetic, on the halves' bits. The product may be rounded too."""

    name = "opencl.half_mad"

    a = operand_def()
    b = operand_def()
    c = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_values(self.result)
        bits = value_type(UINT16, lanes_of(self.result))
        require({*self.operand_types, self.result.type} == {bits}, "all must be ui16, and alike")


@irdl_op_definition
class BroadcastOp(BodyOp):
    """A vector with one scalar in every lane."""

    name = "opencl.broadcast"

    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_values(self.input, self.result)
        require(
            lanes_of(self.result) > 1 and self.input.type == value_type(dtype_of(self.result)),
            "a broadcast takes a scalar to a vector of it",
        )


@irdl_op_definition
class PackOp(BodyOp):
    """A vector made of the lanes of its operands, in order."""

    name = "opencl.pack"

    parts = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        require_values(*self.parts, self.result)
        require(
            len(self.parts) > 1
            and all(dtype_of(part) == dtype_of(self.result) for part in self.parts)
            and sum(map(lanes_of, self.parts)) == lanes_of(self.result),
            "two or more operands must add up to the result",
        )


@irdl_op_definition
class ExtractOp(BodyOp):
    """As many lanes as the result has, from `start` on: `opencl.extract %v[4] : vector<4xf32>`."""

    name = "opencl.extract"

    start = prop_def(IntAttr)
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        vector = parse_value(parser)
        with parser.in_square_brackets():
            start = IntAttr(parser.parse_integer())
        return cls.parse_ending(parser, [vector], {"start": start})

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.input)
        printer.print_string(f"[{self.start.data}]")
        self.print_ending(printer)

    def verify_(self) -> None:
        require_values(self.input, self.result)
        require(dtype_of(self.input) == dtype_of(self.result), "lanes keep their type")
        lanes = lanes_of(self.input)
        require(
            lanes > 1 and 0 <= self.start.data <= lanes - lanes_of(self.result),
            "the lanes must lie within a vector",
        )


@irdl_op_definition
class IdOp(BodyOp):
    """The work-item's `global`, `local` or `group` id along one axis: `opencl.id group[0]`."""

    name = "opencl.id"

    kind = prop_def(StringAttr)
    axis = prop_def(IntAttr)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = StringAttr(parser.parse_identifier())
        with parser.in_square_brackets():
            axis = IntAttr(parser.parse_integer())
        return cls.parse_ending(parser, [], {"kind": kind, "axis": axis})

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.kind.data}[{self.axis.data}]")
        self.print_ending(printer)

    def verify_(self) -> None:
        require(self.kind.data in ("global", "local", "group"), "an id is global, local or group")
        require(0 <= self.axis.data < 3, "the axis must be 0, 1 or 2")
        require_indices(self.result)
