"""Hashes of arrays, and arrays made from others: for a spooled array, each is worked out once."""

import hashlib
import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

from clmlc._common.mapped import (
    LARGE_BYTES,
    Array,
    is_spooled,
    map_of,
    pieces,
    release,
    spooled,
)

_REMEMBERED = 8
"""Arrays kept for each source. One that depends on an input's size would pile up otherwise."""


def content_hash(array: Array) -> str:
    """Identifies an array by its dtype, shape and bytes."""
    file_map = map_of(array)
    if file_map is None or not file_map.is_private:
        return _hash(array)
    key = _identity(array)
    if key not in file_map.digests:
        file_map.digests[key] = _hash(array)
    return file_map.digests[key]


def content_hashes(arrays: Sequence[Array]) -> list[str]:
    """The `content_hash` of each, on all cores."""
    if len(arrays) < 2:
        return [content_hash(array) for array in arrays]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(content_hash, arrays))


def derived(sources: Sequence[Array], recipe: Hashable, make: Callable[[], Array]) -> Array:
    """What `make` gives, which `sources` and `recipe` must decide. A large result is spooled.

    It is kept with its first large source, so that the next plan does not make it again.
    """
    large = [source for source in sources if source.nbytes >= LARGE_BYTES]
    keeper = map_of(large[0]) if large and all(map(is_spooled, large)) else None
    if keeper is None:
        return make()
    key = recipe, *map(_identity, sources)
    if (known := keeper.derived.get(key)) is not None:
        return known
    result = make()
    is_view = map_of(result) is not None and map_of(result) in map(map_of, sources)
    if not is_view and result.nbytes >= LARGE_BYTES and not _is_broadcast(result):
        result = spooled(result)
        keeper.derived = dict([*keeper.derived.items(), (key, result)][-_REMEMBERED:])
    for source in large:
        release(source)
    return result


def _is_broadcast(array: Array) -> bool:
    return any(size > 1 and not step for size, step in zip(array.shape, array.strides, strict=True))


def _identity(array: Array) -> Hashable:
    file_map = map_of(array)
    if file_map is None or not file_map.is_private:
        return array.dtype, array.shape, array.tobytes()
    return file_map.identity, array.ctypes.data, array.dtype, array.shape, array.strides


def _hash(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.name}{list(array.shape)}".encode())
    for piece in pieces(array):
        digest.update(piece.data)
    return digest.hexdigest()[:32]
