"""The inputs and outputs that a model declares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto, helper

from clmlc.errors import Error

Dimension = int | str | None
"""A size, the name of a variable size, or None for a variable size that has no name."""

_ANONYMOUS = ("", "?", "-1", "*", "None")


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output."""

    name: str
    type: str
    """As ONNX spells it: "tensor(float)", "seq(tensor(int64))". Empty if it is not declared."""
    shape: tuple[Dimension, ...] | None
    """None if even the rank is open, and for anything but a tensor."""
    dtype: np.dtype[Any] | None
    """None for anything but a tensor. Strings have the dtype `object`."""
    has_default: bool = False
    """Whether an initializer supplies this input when the caller does not."""


def inputs_of(model: ModelProto) -> tuple[ValueInfo, ...]:
    """All inputs in the model's order, with those that have a default."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    inputs = tuple(value_info(value, value.name in defaults) for value in model.graph.input)
    for value in inputs:
        if not value.type and not value.has_default:
            raise Error(f"the model declares no type for its input {value.name!r}")
    return inputs


def outputs_of(model: ModelProto) -> tuple[ValueInfo, ...]:
    return tuple(value_info(value) for value in model.graph.output)


def value_info(value: ValueInfoProto, has_default: bool = False) -> ValueInfo:
    type_ = value.type
    return ValueInfo(
        value.name, type_text(type_), declared_shape(type_), declared_dtype(type_), has_default
    )


def declared_dtype(type_: TypeProto) -> np.dtype[Any] | None:
    if type_.tensor_type.elem_type not in helper.get_all_tensor_dtypes():
        return None
    return helper.tensor_dtype_to_np_dtype(type_.tensor_type.elem_type)


def declared_shape(type_: TypeProto) -> tuple[Dimension, ...] | None:
    if not type_.tensor_type.HasField("shape"):
        return None
    return tuple(_dimension(dimension) for dimension in type_.tensor_type.shape.dim)


def _dimension(dimension: TensorShapeProto.Dimension) -> Dimension:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in _ANONYMOUS else dimension.dim_param


def type_text(type_: TypeProto) -> str:
    """The type in the notation of ONNX's schemas, or "" if some part of it is unknown."""
    match type_.WhichOneof("value"):
        case "tensor_type":
            kind, parts = "tensor", [_element_text(type_.tensor_type.elem_type)]
        case "sequence_type":
            kind, parts = "seq", [type_text(type_.sequence_type.elem_type)]
        case "optional_type":
            kind, parts = "optional", [type_text(type_.optional_type.elem_type)]
        case "map_type":
            entry = type_.map_type
            kind, parts = "map", [_element_text(entry.key_type), type_text(entry.value_type)]
        case _:
            return ""
    return f"{kind}({','.join(parts)})" if all(parts) else ""


def _element_text(element: int) -> str:
    known = element in helper.get_all_tensor_dtypes()
    return TensorProto.DataType.Name(element).lower() if known else ""


def contradicts(declared: TypeProto, actual: TypeProto) -> bool:
    """Whether both types are known and differ. Shapes do not count, nor does being optional."""
    first, second = (
        type_text(each.optional_type.elem_type if each.HasField("optional_type") else each)
        for each in (declared, actual)
    )
    return bool(first and second) and first != second
