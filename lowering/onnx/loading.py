"""From a path, bytes or a message to a self-contained, well-formed ONNX model."""

import os
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto

from clmlc.errors import Error
from clmlc.lowering.onnx.external_data import load_external_data
from clmlc.lowering.onnx.protos import all_graphs, all_tensors
from clmlc.lowering.onnx.stored_tensors import check_tensor, densify
from clmlc.lowering.onnx.structure import check_size, check_wiring, name_nodes

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto

_IR_VERSION_TAG = b"\x08"
"""The first byte of a model as every exporter writes it."""
_LFS_POINTER = b"version https://git-lfs"


def load_model(source: ModelSource) -> ModelProto:
    """A private copy of the model, with its external data inside it.

    In the result, nodes have unique names and stand in topological order, every value is defined
    once, and initializers are dense and complete.
    """
    return load_model_and_files(source)[0]


def load_model_and_files(source: ModelSource) -> tuple[ModelProto, list[Path]]:
    """Like `load_model`, and also gives the external data files that were read."""
    model, path = _open(source)
    label = "the model" if path is None else str(path)
    if not model.HasField("graph"):
        raise Error(f"{label} is not an ONNX model, or is truncated: it has no graph")
    if not model.opset_import:
        raise Error(f"{label} is truncated, or is not a valid ONNX model: it names no opset")
    if not model.graph.output:
        raise Error(f"{label} has no outputs")
    check_size(model)
    files = load_external_data(model, path)
    for tensor in all_tensors(model):
        check_tensor(tensor)
    for graph in all_graphs(model):
        graph.initializer.extend(densify(sparse) for sparse in graph.sparse_initializer)
        graph.ClearField("sparse_initializer")
        _drop_repeated_initializers(graph)
    name_nodes(model)
    check_wiring(model)
    return model, files


def external_files(path: Path) -> list[Path]:
    """The files that the model at `path` names for its data; none if it is no model."""
    try:
        tensors = all_tensors(_parse(_read(path), str(path)))
    except Error:
        return []
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    locations = {os.fsdecode(entry.value) for entry in entries if entry.key == "location"}
    return [path.parent / location for location in sorted(locations)]


def _drop_repeated_initializers(graph: GraphProto) -> None:
    """The last of a name counts, as in ONNX Runtime."""
    last = {tensor.name: position for position, tensor in enumerate(graph.initializer)}
    for position in sorted({*range(len(graph.initializer))} - {*last.values()}, reverse=True):
        del graph.initializer[position]


def _open(source: object) -> tuple[ModelProto, Path | None]:
    if isinstance(source, ModelProto):
        model = ModelProto()
        model.CopyFrom(source)
        return model, None
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(bytes(source), "the model"), None  # pyright: ignore[reportUnknownArgumentType]
    if isinstance(source, str | os.PathLike):
        path = Path(source)  # pyright: ignore[reportUnknownArgumentType]
        return _parse(_read(path), str(path)), path
    raise Error(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise Error(f"no such file: {path}") from None
    except IsADirectoryError:
        raise Error(f"{path} is a folder; name the .onnx file in it") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise Error(f"{str(path)[:80]!r} is not a valid path") from None


def _parse(data: bytes, label: str) -> ModelProto:
    if not data:
        raise Error(f"{label} is empty, not an ONNX model")
    if data.startswith(_LFS_POINTER):
        raise Error(f"{label} is a Git LFS pointer, not an ONNX model; run `git lfs pull`")
    try:
        return ModelProto.FromString(data)
    except DecodeError:
        if data.startswith(_IR_VERSION_TAG):
            raise Error(
                f"{label} is not a valid ONNX model: it is truncated, damaged or nested too "
                "deeply; download or export it again"
            ) from None
        raise Error(f"{label} is not an ONNX model") from None
