"""The side file that holds the constants which textual IR names only by hash.

It is an uncompressed `.npz`: `version`, and the bytes of each constant under its hash.
IR that is printed to a stream has no file to stand beside, so its constants go to the disk cache.
"""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation

from clmlc._common.cache import DiskCache, cache_key
from clmlc._common.files import atomic_write
from clmlc.dialects.graph.constant import Content, DataAttr
from clmlc.errors import Error

VERSION = 1


def weights_path(ir_path: Path) -> Path:
    """Where the weights of the IR at `ir_path` are kept. A link may share those of its file."""
    beside = Path(f"{ir_path}.weights.npz")
    if os.path.islink(ir_path) and not os.path.exists(beside):
        return Path(f"{os.path.realpath(ir_path)}.weights.npz")
    return beside


def save_weights(module: Operation, path: Path) -> bool:
    """Writes `path` atomically. Returns False, and writes none, if it would be empty."""
    arrays = {each.digest: _raw(each) for each in _contents(module) if each.literal is None}
    if not arrays:
        return False
    with atomic_write(path) as file:
        np.savez(file, version=np.array(VERSION), **arrays)
    return True


def cache_weights(module: Operation) -> None:
    """Leaves the large constants where `load_cached_weights` finds them."""
    cache = DiskCache.from_environment()
    for content in _contents(module):
        if content.literal is None and content.is_loaded:
            key = cache_key("constant", content.digest)
            if cache.get(key) is None:
                cache.put(key, _raw(content).tobytes())


def load_cached_weights(module: Operation) -> None:
    """Gives their elements to those constants of parsed IR that the disk cache has."""
    cache = DiskCache.from_environment()

    def load(content: Content) -> Content:
        data = None if content.is_loaded else cache.get(cache_key("constant", content.digest))
        if data is None or len(data) != content.spec.nbytes:
            return content
        loaded = _from_raw(np.frombuffer(data, np.uint8), content)
        return loaded if loaded.digest == content.digest else content

    _map_contents(module, load)


def has_missing_weights(module: Operation) -> bool:
    return not all(content.is_loaded for content in _contents(module))


def load_weights(module: Operation, path: Path) -> None:
    """Gives the constants of parsed IR their elements. Reads nothing if they all have them."""
    if not has_missing_weights(module):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            version = _read(archive, "version").item()
            if version != VERSION:
                raise Error(
                    f"{path} has format version {version}, but this clmlc reads {VERSION}; "
                    "save the IR again"
                )
            _map_contents(module, lambda content: _load(archive, content, path))
    except FileNotFoundError:
        raise Error(
            f"the weights file {path} is missing; it is written beside the IR, and must stay there"
        ) from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from None
    except Error:
        raise
    except Exception:  # zipfile, its decompressors and NumPy have a dozen kinds for damage.
        raise Error(f"{path} is damaged, or is not a weights file; save the IR again") from None


def _read(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _load(archive: zipfile.ZipFile, content: Content, path: Path) -> Content:
    if content.is_loaded:
        return content
    try:
        raw = _read(archive, content.digest)
    except KeyError:
        raise Error(f"{path} lacks constant {content.digest}: it belongs to other IR") from None
    loaded = _from_raw(raw, content)
    if loaded.digest != content.digest:
        raise Error(f"{path} is damaged: constant {content.digest} does not match its hash")
    return loaded


def _raw(content: Content) -> Any:
    return content.array.reshape(-1).view(np.uint8)


def _from_raw(raw: Any, like: Content) -> Content:
    return Content.of(raw.view(like.spec.dtype).reshape(like.spec.shape))


def _contents(module: Operation) -> list[Content]:
    found: list[Content] = []

    def collect(content: Content) -> Content:
        found.append(content)
        return content

    _map_contents(module, collect)
    return found


def _map_contents(module: Operation, change: Callable[[Content], Content]) -> None:
    def mapped(attribute: Attribute) -> Attribute:
        if isinstance(attribute, DataAttr):
            return DataAttr(change(attribute.data))
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(map(mapped, cast(ArrayAttr[Attribute], attribute).data))
        return attribute

    for op in module.walk():
        for attributes in (op.properties, op.attributes):
            attributes.update({name: mapped(each) for name, each in attributes.items()})
