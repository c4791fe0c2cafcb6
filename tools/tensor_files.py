"""Tensors in .npy, .npz and .pb files. Nothing is ever pickled."""

import contextlib
import zipfile
from collections.abc import Generator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, cast

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from clmlc.errors import Error

_USER_DEFINED = 2


def read_npy(path: Path) -> NDArray[Any]:
    with path.open("rb") as file, _damage_reported(path, ".npy"):
        return npy.read_array(file, allow_pickle=False)


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    with path.open("rb") as file, _damage_reported(path, ".npz"), zipfile.ZipFile(file) as archive:
        return {
            name.removesuffix(".npy"): _read_entry(archive, name) for name in archive.namelist()
        }


def _read_entry(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as entry:
        array = npy.read_array(entry, allow_pickle=False)
        if entry.read(1):  # The checksum is compared only at the end.
            raise ValueError(f"{name} is longer than its header says")
        return array


@contextlib.contextmanager
def _damage_reported(path: Path, kind: str) -> Generator[None]:
    try:
        yield
    except Exception as error:  # zipfile, its decompressors and NumPy have a dozen kinds for it.
        reason = str(error) or "it is truncated"
        raise Error(f"{path} is not a readable {kind} file: {reason}; save it again") from error


def read_pb(path: Path, onnx_type: str) -> tuple[str, Any]:
    """The name and value in a file of ONNX's test data. `onnx_type` says which message it is."""
    import onnx
    from google.protobuf.message import DecodeError
    from onnx import numpy_helper

    data = path.read_bytes()
    try:
        if onnx_type.startswith("seq"):
            sequence = onnx.SequenceProto.FromString(data)
            return sequence.name, numpy_helper.to_list(sequence)
        if onnx_type.startswith("optional"):
            optional = onnx.OptionalProto.FromString(data)
            return optional.name, numpy_helper.to_optional(optional)
        tensor = onnx.TensorProto.FromString(data)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise Error(f"{path} keeps its data in another file; save it as one file")
        return tensor.name, numpy_helper.to_array(tensor)
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise Error(f"{path} is not a readable ONNX tensor: {error}") from error


def arrays_of(values: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Splits a sequence `x` into `x.0`, `x.1`, ... and a map into `x.keys` and `x.values`."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in values.items():
        if isinstance(value, list):
            items = enumerate(cast(list[Any], value))
            arrays |= arrays_of({f"{name}.{position}": item for position, item in items})
        elif isinstance(value, dict):
            entries = cast(dict[Any, Any], value)
            arrays[f"{name}.keys"] = np.array(list(entries))
            arrays[f"{name}.values"] = np.array(list(entries.values()))
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays


def write_npy(file: IO[bytes], array: NDArray[Any]) -> None:
    if array.dtype == object:
        array = array.astype(str)
    elif array.dtype.isbuiltin == _USER_DEFINED:
        array = array.view(f"V{array.itemsize}")
    # Given a real file, NumPy writes in C, which fails on a pipe and hides why a write failed.
    stream = cast(IO[bytes], SimpleNamespace(write=file.write))
    npy.write_array(stream, array, allow_pickle=False)


def with_dtype(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Undoes what saving does to strings, and to dtypes that NumPy lacks, such as bfloat16."""
    if array.dtype == np.dtype(f"V{dtype.itemsize}"):
        return array.view(dtype)
    return array.astype(dtype) if array.dtype.kind == "U" and dtype.kind == "O" else array


def write_npz(file: IO[bytes], arrays: Mapping[str, NDArray[Any]]) -> None:
    """As `numpy.savez`, but for any name: that takes "file" for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                write_npy(entry, array)


def write_pb(file: IO[bytes], name: str, array: NDArray[Any]) -> None:
    from onnx import numpy_helper

    file.write(numpy_helper.from_array(array, name).SerializeToString())
