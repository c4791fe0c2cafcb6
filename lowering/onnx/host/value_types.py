"""ONNX types, as a record of how much is known about a value before it exists."""

from typing import cast

import numpy as np
from onnx import TensorProto, TypeProto, helper

from clmlc.dialects.dtypes import DType
from clmlc.dialects.functions import Array
from clmlc.dialects.primitives import Shape, Spec
from clmlc.lowering.onnx.dtypes import is_narrow, is_tensor_dtype
from clmlc.lowering.onnx.host.operators.invocation import Value
from clmlc.lowering.onnx.signature import declared_dtype, declared_shape


def tensor_type(dtype: DType, shape: Shape | None) -> TypeProto:
    """The host needs numbers, so this fixes any variable size."""
    sizes = None if shape is None else list(map(int, shape))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), sizes)


def open_type_of(value: Value) -> TypeProto:
    """The type of a run-time value, less its shape. With no element, any dtype will do."""
    element = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    if value is None:
        return helper.make_optional_type_proto(element)
    if isinstance(value, list):
        items = cast(list[Array], value)
        return helper.make_sequence_type_proto(open_type_of(items[0]) if items else element)
    return tensor_type(value.dtype, None)


def static_spec(type_: TypeProto) -> Spec | None:
    """The shape and dtype, if they are known and can pass between the host and kernels."""
    dtype, shape = declared_dtype(type_), declared_shape(type_)
    if dtype is None or shape is None or not is_tensor_dtype(dtype) or is_narrow(dtype):
        return None
    sizes = tuple(size for size in shape if isinstance(size, int))
    return Spec(sizes, dtype) if len(sizes) == len(shape) else None


def may_be_numeric(type_: TypeProto) -> bool:
    """Whether nothing rules out that this is a tensor which kernels can hold."""
    dtype = declared_dtype(type_)
    is_tensor = type_.WhichOneof("value") in ("tensor_type", None)
    return is_tensor and (dtype is None or is_tensor_dtype(dtype))


def is_compilable(type_: TypeProto) -> bool:
    """Whether one plan serves every value of this type: it is static, or no kernel sees it."""
    if type_.HasField("tensor_type"):
        return static_spec(type_) is not None or type_.tensor_type.elem_type == TensorProto.STRING
    return type_.HasField("sequence_type")


def without_shapes(type_: TypeProto) -> TypeProto:
    match type_.WhichOneof("value"):
        case "tensor_type":
            return helper.make_tensor_type_proto(type_.tensor_type.elem_type, None)
        case "sequence_type":
            return helper.make_sequence_type_proto(without_shapes(type_.sequence_type.elem_type))
        case "optional_type":
            return helper.make_optional_type_proto(without_shapes(type_.optional_type.elem_type))
        case _:
            return type_


def trusted(type_: TypeProto) -> TypeProto:
    """Without what no run checks: the names of dimensions, and the shapes inside containers."""
    shape = declared_shape(type_)
    if shape is None:
        return without_shapes(type_)
    sizes = [size if isinstance(size, int) else None for size in shape]
    return helper.make_tensor_type_proto(type_.tensor_type.elem_type, sizes)


def either(first: TypeProto, second: TypeProto) -> TypeProto:
    """What is known of a value that has one of two types."""
    shapes = declared_shape(first), declared_shape(second)
    if without_shapes(first) != without_shapes(second):
        return TypeProto()
    if shapes[0] is None or shapes[1] is None or len(shapes[0]) != len(shapes[1]):
        return without_shapes(first)
    sizes = [a if a == b else None for a, b in zip(shapes[0], shapes[1], strict=True)]
    return helper.make_tensor_type_proto(first.tensor_type.elem_type, sizes)


def stacked(type_: TypeProto, count: int | None, axis: int = 0) -> TypeProto:
    """The type of `count` values of `type_`, stacked along a new axis."""
    shape = declared_shape(type_)
    if shape is None:
        return type_
    sizes = list(shape)
    sizes.insert(axis % (len(shape) + 1), count)
    return helper.make_tensor_type_proto(type_.tensor_type.elem_type, sizes)


def unstacked(type_: TypeProto, axis: int) -> TypeProto:
    """The type of one position along `axis`."""
    shape = declared_shape(type_)
    if shape is None:
        return type_
    sizes = list(shape)
    del sizes[axis]
    return helper.make_tensor_type_proto(type_.tensor_type.elem_type, sizes)


def empty_stack(type_: TypeProto, axis: int = 0) -> Array:
    """No values of `type_`, stacked."""
    dtype, shape = declared_dtype(type_), declared_shape(stacked(type_, 0, axis)) or (0,)
    sizes = [size if isinstance(size, int) else 0 for size in shape]
    return np.empty(sizes, np.float32 if dtype is None else dtype)
