"""Converts between a tensor's logical, row-major value and the order in which it is stored."""

import math

import numpy as np

from clmlc._common.rounding import aligned, ceil_div
from clmlc.runtime.dtypes import Array, bytes_of, dtype_named
from clmlc.runtime.plan import StoredTensor


def stored_shape(tensor: StoredTensor) -> tuple[int, ...]:
    if tensor.block is None:
        return tensor.shape
    shape = list(tensor.shape)
    shape[tensor.block.axis] = ceil_div(shape[tensor.block.axis], tensor.block.size)
    return (*shape, tensor.block.size)


def stored_bytes(tensor: StoredTensor) -> int:
    return math.prod(stored_shape(tensor)) * dtype_named(tensor.dtype).itemsize


def row_major(tensor: StoredTensor, stored: Array) -> Array:
    """The logical value of `tensor`, given its bytes. A view of them, unless it is blocked."""
    array = bytes_of(stored)[: stored_bytes(tensor)].view(dtype_named(tensor.dtype))
    array = array.reshape(stored_shape(tensor))
    if tensor.block is None:
        return array
    axis = tensor.block.axis
    padded = list(tensor.shape)
    padded[axis] = aligned(padded[axis], tensor.block.size)
    merged = np.moveaxis(array, -1, axis + 1).reshape(padded)
    return merged.take(np.arange(tensor.shape[axis]), axis)


def as_stored(tensor: StoredTensor, value: Array) -> Array:
    """The bytes of `tensor`, given its logical value."""
    array = np.asarray(value, dtype_named(tensor.dtype)).reshape(tensor.shape)
    if tensor.block is not None:
        axis, size = tensor.block.axis, tensor.block.size
        padding = [(0, -extent % size if i == axis else 0) for i, extent in enumerate(array.shape)]
        split = list(stored_shape(tensor)[:-1])
        split.insert(axis + 1, size)
        array = np.moveaxis(np.pad(array, padding).reshape(split), axis + 1, -1)
    return bytes_of(array)
