"""Weights that are kept out of a model's message, which names them by their hash."""

import threading
from collections.abc import Iterator, Sequence
from weakref import WeakValueDictionary

from onnx import ModelProto, TensorProto, helper, numpy_helper

from clmlc._common.contents import content_hashes, derived
from clmlc._common.mapped import LARGE_BYTES, Array
from clmlc.lowering.onnx.stored_tensors import is_packed, raw_size

_HASH_KEY = "clmlc.hash"
_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data")
_LEFT_INSIDE = (TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128)

_by_hash = WeakValueDictionary[str, Array]()
_registering = threading.Lock()


def detachable_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """The large constants of the main graph. Other tensors may be passed on inside their node."""
    constants = (n for n in model.graph.node if (n.op_type, n.domain) == ("Constant", ""))
    values = (each.t for node in constants for each in node.attribute if each.HasField("t"))
    for tensor in (*model.graph.initializer, *values):
        if tensor.data_type not in _LEFT_INSIDE and raw_size(tensor) >= LARGE_BYTES:
            yield tensor


def detach(tensors: Sequence[TensorProto], raw_data: Sequence[Array]) -> tuple[Array, ...]:
    """Makes each tensor refer to its bytes, for as long as the caller holds the result."""
    arrays = list(map(_typed, tensors, raw_data))
    held: list[Array] = []
    for tensor, array, digest in zip(tensors, arrays, content_hashes(arrays), strict=True):
        with _registering:
            held.append(_by_hash.setdefault(digest, array))
        for field in (*_DATA_FIELDS, "external_data"):
            tensor.ClearField(field)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key=_HASH_KEY, value=digest)
    return tuple(held)


def _typed(tensor: TensorProto, raw: Array) -> Array:
    if is_packed(tensor):
        return raw
    return raw.view(helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tensor.dims)


def array_of(tensor: TensorProto) -> Array:
    """The elements of a tensor of a loaded model."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return numpy_helper.to_array(tensor)
    stored = _by_hash[tensor.external_data[0].value]
    if not is_packed(tensor):
        return stored

    def unpack() -> Array:
        whole = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=stored.tobytes())
        return numpy_helper.to_array(whole)

    return derived([stored], (tensor.data_type, *tensor.dims), unpack)
