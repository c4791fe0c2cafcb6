"""The types of values inside a kernel: numbers, vectors of numbers, buffers and images."""

from collections.abc import Sequence
from functools import cache
from typing import cast

import numpy as np
from xdsl.dialects.builtin import StringAttr, VectorType, f16, f32
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from clmlc.dialects.device import is_texture
from clmlc.dialects.tensors import DType, arithmetic_dtype, dtype_of, element_type, is_element_type

LANE_COUNTS = (1, 2, 4, 8, 16)

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
UINT16: DType = np.dtype(np.uint16)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


@cache
def value_type(dtype: DType, lanes: int = 1) -> Attribute:
    """The type of a scalar, or of a vector if `lanes` is above 1."""
    return element_type(dtype) if lanes == 1 else VectorType(element_type(dtype), [lanes])


def lanes_of(value: SSAValue | Attribute) -> int:
    type_ = cast(Attribute, getattr(value, "type", value))
    return type_.shape.data[0].data if type(type_) is VectorType else 1


def is_value_type(type_: Attribute) -> bool:
    """Whether kernels compute on `type_`. Half and bfloat16 exist only in memory."""
    element = type_
    if isinstance(type_, VectorType):
        vector = cast(VectorType[Attribute], type_)
        if len(vector.shape) != 1 or lanes_of(vector) not in LANE_COUNTS[1:]:
            return False
        element = vector.element_type
    return is_element_type(element) and arithmetic_dtype(dtype_of(element)) == dtype_of(element)


def _parse_element_and_access(parser: AttrParser) -> Sequence[Attribute]:
    with parser.in_angle_brackets():
        element = parser.parse_type()
        parser.parse_punctuation(",")
        return element, StringAttr(parser.parse_identifier())


def _print_element_and_access(printer: Printer, element: Attribute, access: StringAttr) -> None:
    with printer.in_angle_brackets():
        printer.print_attribute(element)
        printer.print_string(f", {access.data}")


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    """A pointer to `local` or `private` memory, or to global memory to `read` or also `write`."""

    name = "opencl.buffer"

    element: Attribute
    access: StringAttr

    @property
    def dtype(self) -> DType:
        return dtype_of(self.element)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return _parse_element_and_access(parser)

    def print_parameters(self, printer: Printer) -> None:
        _print_element_and_access(printer, self.element, self.access)

    def verify(self) -> None:
        if not is_element_type(self.element):
            raise VerifyException(f"a buffer cannot hold {self.element}")
        if self.access.data not in ("read", "write", "local", "private"):
            raise VerifyException("a buffer is one of read, write, local and private")


@irdl_attr_definition
class ImageType(ParametrizedAttribute, TypeAttribute):
    """A two-dimensional RGBA image that a kernel can either `read` or `write`."""

    name = "opencl.image"

    element: Attribute
    access: StringAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return _parse_element_and_access(parser)

    def print_parameters(self, printer: Printer) -> None:
        _print_element_and_access(printer, self.element, self.access)

    def verify(self) -> None:
        if self.element not in (f16, f32):
            raise VerifyException(f"an image holds f16 or f32, not {self.element}")
        if self.access.data not in ("read", "write"):
            raise VerifyException("an image is either read or write")


def buffer_type_of(value: SSAValue) -> BufferType:
    return cast(BufferType, value.type)


@cache
def _memory_type(is_image: bool, dtype: DType, access: str) -> Attribute:
    return (ImageType if is_image else BufferType)(element_type(dtype), StringAttr(access))


def argument_type(tensor: Attribute, access: str) -> Attribute:
    """How a kernel that can `read` or `write` a tensor sees it."""
    return _memory_type(is_texture(tensor), dtype_of(tensor), access)
