"""Reading the tensors that a model keeps in files beside it."""

import os
from pathlib import Path

from onnx import TensorProto

from clmlc._common.mapped import Array
from clmlc.errors import Error
from clmlc.lowering.onnx.stored_tensors import raw_size
from clmlc.lowering.onnx.wire import copied


class ExternalData:
    """The files beside the model at `path`."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.files: dict[str, Path] = {}
        """Those read so far, by their location."""

    def take(self, tensor: TensorProto) -> Array:
        """A copy of the tensor's bytes. The tensor is then no longer marked as external."""
        if self._path is None:
            raise Error(
                f"tensor {tensor.name!r} is stored in a separate file; "
                "pass the model's path, so that the file can be found"
            )
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self.files:
            self.files[location] = _locate(tensor, location, self._path)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        return _read(tensor, self.files[location], entries)


def _locate(tensor: TensorProto, location: str | bytes, model_path: Path) -> Path:
    # Protobuf gives bytes for text that is not UTF-8.
    if isinstance(location, bytes) or not location or "\0" in location:
        raise Error(f"tensor {tensor.name!r} is marked as external data, but names no valid file")
    file = Path(os.path.realpath(model_path.parent / location))
    # A model that is itself a link, as in Hugging Face's cache, also owns the folder it lies in.
    folders = [Path(os.path.realpath(model_path.parent))]
    if not Path(location).is_absolute() and ".." not in Path(location).parts:
        folders.append(Path(os.path.realpath(model_path)).parent)
    if Path(location).is_absolute() or not any(file.is_relative_to(each) for each in folders):
        raise Error(
            f"the external data of tensor {tensor.name!r}, {location!r}, is outside the model's "
            "folder; put the file beside the model and refer to it by a relative path"
        )
    if not os.path.isfile(file):
        raise Error(
            f"the external data file {location!r} of tensor {tensor.name!r} is missing; "
            "keep it in the model's folder"
        )
    return file


def _read(tensor: TensorProto, file: Path, entries: dict[str, str]) -> Array:
    size = raw_size(tensor)
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", 0)) or size
    except ValueError:
        offset = length = -1
    if offset < 0 or length != size:
        raise Error(
            f"the external data of tensor {tensor.name!r} has an invalid offset or length "
            f"for its {size} bytes; export the model again"
        )
    try:
        with file.open("rb") as stream:
            if offset + size > os.fstat(stream.fileno()).st_size:
                raise EOFError
            return copied(stream, offset, size)
    except EOFError:
        raise Error(
            f"the external data file {file.name!r} is truncated: "
            f"tensor {tensor.name!r} ends at byte {offset + size}"
        ) from None
    except OSError as error:
        raise Error(f"cannot read the external data file {file}: {error.strerror}") from None
