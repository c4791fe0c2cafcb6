"""Compiled modules in the disk cache."""

import contextlib

from clmlc._common.cache import DiskCache
from clmlc.errors import Error
from clmlc.module import load_mapped
from clmlc.runtime.artifact.contents import Signature, Variant
from clmlc.runtime.artifact.writer import artifact_chunks


class ModuleCache:
    def __init__(self, cache: DiskCache) -> None:
        self._cache = cache

    def get(self, key: str) -> Variant | None:
        """What `put` stored, unless it is absent or damaged."""
        if path := self._cache.find(key):
            with contextlib.suppress(Error):
                return load_mapped(path).variants[0]
        return None

    def put(self, key: str, signature: Signature, variant: Variant) -> Variant:
        """Stores `variant`, and returns the one to use in its place."""
        self._cache.put_file(key, artifact_chunks(signature, [variant]))
        return variant
