"""Compiled modules in the disk cache. A large weight is an entry of its own, which plans share."""

import contextlib

from clmlc._common.cache import DiskCache, cache_key
from clmlc._common.mapped import LARGE_BYTES, crc32, mapped_file, release
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Signature, Variant
from clmlc.runtime.artifact.reader import read_artifact
from clmlc.runtime.artifact.writer import artifact_chunks
from clmlc.runtime.dtypes import Array, bytes_of
from clmlc.runtime.plan import Call, Plan

_CHECKSUM_BYTES = 4


class ModuleCache:
    def __init__(self, cache: DiskCache) -> None:
        self._cache = cache
        self._sound: set[str] = set()
        """The weights whose entries were whole when last read or written."""

    def get(self, key: str) -> Variant | None:
        """What `put` stored, unless any part of it is absent or damaged."""
        with contextlib.suppress(OSError, Error):
            return read_artifact(self._map(key).data, key, self._weight)[1][0]
        return None

    def put(self, key: str, signature: Signature, variant: Variant) -> Variant:
        """Stores `variant`, and returns the one to use in its place."""
        weights = _large_constants(variant.plan)
        if sum(array.nbytes for array in weights.values()) < self._cache.limit_bytes:
            for digest, array in weights.items():
                if not self._has_weight(digest):
                    self._put_weight(digest, array)
            self._cache.put_file(key, artifact_chunks(signature, [variant], omitted=weights))
        return variant

    def _map(self, key: str) -> Array:
        if (path := self._cache.find(key)) is None:
            raise FileNotFoundError(key)
        with path.open("rb") as file:
            return mapped_file(file)

    def _weight(self, digest: str) -> Array:
        self._sound.discard(digest)
        stored = self._map(cache_key("weight", digest))
        data = stored[:-_CHECKSUM_BYTES]
        if _checksum(digest, data) != stored[-_CHECKSUM_BYTES:].tobytes():
            raise Error(f"weight {digest} is damaged")
        release(stored)
        self._sound.add(digest)
        return data

    def _has_weight(self, digest: str) -> bool:
        if digest not in self._sound:
            with contextlib.suppress(OSError, Error):
                self._weight(digest)
        return digest in self._sound and self._cache.find(cache_key("weight", digest)) is not None

    def _put_weight(self, digest: str, array: Array) -> None:
        data = bytes_of(array)
        chunks = [data.data, _checksum(digest, data)]
        # The module's own entry follows, and makes room for them all at once.
        self._cache.put_file(cache_key("weight", digest), chunks, evict=False)
        self._sound.add(digest)


def _checksum(digest: str, data: Array) -> bytes:
    return crc32([digest.encode(), data.data]).to_bytes(_CHECKSUM_BYTES, "little")


def _large_constants(plan: Plan) -> dict[str, Array]:
    found = {key: array for key, array in plan.constants.items() if array.nbytes >= LARGE_BYTES}
    for step in plan.steps:
        for body in step.bodies if isinstance(step, Call) else ():
            found |= _large_constants(body)
    return found
