"""Digests of what a compiled module depends on, for the keys of the disk cache."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import ModelProto

_LIBRARIES = ("xdsl", "onnx", "numpy", "ml_dtypes")


def model_digest(model: ModelProto) -> str:
    """Covers detached weights by their hashes. Protobuf cannot serialise over 2 GB."""
    digest = hashlib.sha256()
    for message in (model, model.graph):
        for descriptor, value in message.ListFields():
            if descriptor.name == "graph":
                continue
            scalar = descriptor.message_type is None
            for part in [repr(value).encode()] if scalar else map(_serialised, value):
                digest.update(f"{descriptor.full_name} {len(part)} ".encode())
                digest.update(part)
    return digest.hexdigest()


def compiler_digest() -> str:
    """Changes with clmlc's source, the libraries that it compiles with, and its plug-ins."""
    plug_ins = sorted(
        (entry.name, entry.value, entry.dist and entry.dist.version, _source_of(entry.module))
        for entry in importlib.metadata.entry_points(group="clmlc.backends")
    )
    return hashlib.sha256(repr((own_digest(), plug_ins)).encode()).hexdigest()


@functools.cache
def own_digest() -> tuple[object, ...]:
    return _source_digest(Path(__file__).parents[1]), *map(_version, _LIBRARIES)


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _source_of(module: str) -> str:
    """A plug-in under development changes without a new version. Finding it imports nothing."""
    for finder in sys.meta_path:
        if spec := finder.find_spec(module.partition(".")[0], None):
            places = spec.submodule_search_locations or [spec.origin or ""]
            return " ".join(_source_digest(Path(place)) for place in places)
    return ""


def _source_digest(root: Path) -> str:
    files = [root] if root.is_file() else []
    for directory, _, names in os.walk(root, followlinks=True):
        files += [Path(directory, name) for name in names if name.endswith(".py")]
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(os.fsencode(file.relative_to(root)))
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _serialised(message: Any) -> bytes:
    return message.SerializeToString(deterministic=True)
