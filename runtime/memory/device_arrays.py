"""Takes in pyopencl arrays."""

import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from clmlc.runtime.dtypes import Array


def ready_for(queue: cl.CommandQueue, name: str, array: Any) -> Any:
    """`array` once it is final, or a host copy if `queue` cannot copy straight from it."""
    array.finish()
    if array.queue is not None:
        array.queue.finish()
    if not array.size:
        return np.empty(array.shape, array.dtype)
    if array.context != queue.context:
        reason = "belongs to another OpenCL context; pass that context as device="
    elif not array.flags.c_contiguous or not isinstance(array.base_data, cl.MemoryObjectHolder):
        reason = "is not a row-major buffer"
    else:
        return array.with_queue(queue)
    warnings.warn(f"input {name!r} goes through the host, because it {reason}", stacklevel=4)
    return _download(array)


def _download(array: Any) -> Array:
    """pyopencl's own `get` refuses arrays with gaps."""
    data = np.empty(array.base_data.size, np.uint8)
    cl.enqueue_copy(array.queue or cl.CommandQueue(array.context), data, array.base_data)
    return np.ndarray(array.shape, array.dtype, data, array.offset, array.strides)
