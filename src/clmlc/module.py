"""A compiled model, and its file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from clmlc._common.files import atomic_write
from clmlc._common.mapped import mapped_file, read_through
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Argument, Signature, Variant
from clmlc.runtime.artifact.reader import read_artifact
from clmlc.runtime.artifact.writer import artifact_chunks
from clmlc.runtime.dtypes import tensor_type_name
from clmlc.runtime.plan import Plan, Port


@dataclass(frozen=True, eq=False)
class Module:
    """A model compiled for one or more targets and input shapes. Needs no device until it runs."""

    signature: Signature
    variants: tuple[Variant, ...]

    @staticmethod
    def from_plan(plan: Plan) -> "Module":
        signature = Signature(_arguments(plan, plan.inputs), _arguments(plan, plan.outputs))
        return Module(signature, (Variant(plan),))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Module":
        """Reads and checks a file. Later changes to the file do not affect the result."""
        return _load(path, lambda file: np.fromfile(file, np.uint8).data)

    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> "Module":
        return Module(*read_artifact(memoryview(bytes(data)), "the artifact"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file atomically: if that fails, whatever was at `path` is still whole."""
        with atomic_write(path) as file:
            file.writelines(read_through(artifact_chunks(self.signature, self.variants)))

    def to_bytes(self) -> bytes:
        return b"".join(artifact_chunks(self.signature, self.variants))


def load_mapped(path: str | os.PathLike[str]) -> Module:
    """Faster than `Module.load`, but the constants are the file's own pages.

    That suits a caller who copies them at once, and a file that is only ever replaced by renaming.
    """
    return _load(path, lambda file: mapped_file(file).data)


def _load(path: str | os.PathLike[str], read: Callable[[BinaryIO], memoryview]) -> Module:
    try:
        with open(path, "rb") as file:
            data = read(file) if file.seekable() else memoryview(file.read())
    except (OSError, MemoryError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Error(f"cannot read {os.fspath(path)}: {reason}") from None
    return Module(*read_artifact(data, os.fspath(path)))


def _arguments(plan: Plan, ports: Sequence[Port]) -> tuple[Argument, ...]:
    tied = {tie.input if ports is plan.inputs else tie.output: tie for tie in plan.ties}

    def argument(port: Port) -> Argument:
        tensor = plan.tensors[port.tensor]
        if tensor.storage == "host":
            return Argument(port.name, "unknown", None)
        shape: Sequence[int | None] = tensor.shape
        if plan.sizing and (sized := plan.sizing.by_tensor.get(port.tensor)):
            is_constant = map(plan.sizing.is_constant, sized.shape)
            shape = [size if same else None for size, same in zip(shape, is_constant, strict=True)]
        if tie := tied.get(port.name):
            shape = tie.declared(shape)
        return Argument(port.name, tensor_type_name(tensor.dtype), tuple(shape))

    return tuple(map(argument, ports))
