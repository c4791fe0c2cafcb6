"""Checking that the tensors in a model hold what their headers declare."""

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from clmlc._common.rounding import ceil_div
from clmlc.dialects.primitives.base import MAX_RANK, MAX_TENSOR_BYTES
from clmlc.errors import Error

_PACKED_BITS = {"INT2": 2, "INT4": 4, "FLOAT4": 4, "FLOAT6": 6}


def _bits(tensor: TensorProto) -> int:
    if tensor.data_type not in helper.get_all_tensor_dtypes():
        raise Error(f"tensor {tensor.name!r} has the unknown data type {tensor.data_type}")
    name = TensorProto.DataType.Name(tensor.data_type).removeprefix("U")
    for prefix, bits in _PACKED_BITS.items():
        if name.startswith(prefix):
            return bits
    return helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize * 8


def is_packed(tensor: TensorProto) -> bool:
    """Whether its elements are smaller than a byte."""
    return _bits(tensor) < 8


def raw_size(tensor: TensorProto) -> int:
    """The bytes that `tensor` declares. Refuses an invalid or oversized header."""
    if len(tensor.dims) > MAX_RANK or any(size < 0 for size in tensor.dims):
        raise Error(f"tensor {tensor.name!r} has the invalid shape {list(tensor.dims)[:40]}")
    size = ceil_div(math.prod(tensor.dims) * _bits(tensor), 8)
    if size > MAX_TENSOR_BYTES:
        raise Error(
            f"tensor {tensor.name!r} of shape {list(tensor.dims)} takes {size:,} bytes, "
            f"over the limit of {MAX_TENSOR_BYTES:,}"
        )
    return size


def check_tensor(tensor: TensorProto, raw_bytes: int | None = None) -> None:
    """Refuses a tensor whose data, or the `raw_bytes` kept apart for it, do not fill its shape."""
    size = raw_size(tensor)
    if raw_bytes is not None:
        complete = raw_bytes == size
    elif tensor.HasField("raw_data") and tensor.data_type != TensorProto.STRING:
        complete = len(tensor.raw_data) == size
    else:
        try:
            complete = numpy_helper.to_array(tensor).size == math.prod(tensor.dims)
        except (ValueError, TypeError):
            complete = False
    if not complete:
        raise Error(
            f"the data of tensor {tensor.name!r} does not match its type and its shape "
            f"{list(tensor.dims)}; the model is damaged"
        )


def densify(sparse: SparseTensorProto) -> TensorProto:
    name = sparse.values.name
    raw_size(TensorProto(name=name, dims=sparse.dims, data_type=sparse.values.data_type))
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    try:
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (IndexError, ValueError, TypeError):
        raise Error(f"sparse tensor {name!r} has invalid indices") from None
    return numpy_helper.from_array(dense, name)
