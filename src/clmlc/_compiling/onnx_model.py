"""An ONNX model, compiled on demand through the disk cache. A hit does not import the compiler."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence

from clmlc._common.cache import DiskCache, cache_key
from clmlc._compiling.fingerprints import compiler_digest, model_digest
from clmlc._compiling.module_cache import ModuleCache
from clmlc._compiling.options import CompileOptions, Shapes
from clmlc.errors import Error
from clmlc.lowering.onnx.errors import ValuesNeeded
from clmlc.lowering.onnx.loading import ModelSource, open_model
from clmlc.lowering.onnx.signature import ValueInfo, inputs_of, outputs_of
from clmlc.runtime.artifact.contents import Argument, Signature, Variant
from clmlc.runtime.dtypes import Array


class OnnxModel:
    def __init__(self, source: ModelSource) -> None:
        self._opened = open_model(source)
        self._model = self._opened.proto
        self._cache = DiskCache.from_environment()
        self._modules = ModuleCache(self._cache)
        inputs, outputs = inputs_of(self._model), outputs_of(self._model)
        self.signature = Signature(_arguments(inputs), _arguments(outputs))

    def check(self) -> None:
        key = cache_key("supported", self._identity)
        if self._cache.get(key) is None:
            from clmlc._compiling.driver import check_model

            check_model(self._model)
            self._cache.put(key, b"")

    def specialise(
        self, shapes: Shapes, value_of: Callable[[str], Array | None], options: CompileOptions
    ) -> Variant:
        values: dict[str, Array] = {}
        while True:
            try:
                return self._variant(shapes, values, options)
            except ValuesNeeded as needed:
                found = {name: value_of(name) for name in needed.names if name not in values}
                if not found or any(value is None for value in found.values()):
                    raise
                values |= {name: value for name, value in found.items() if value is not None}

    @functools.cached_property
    def _identity(self) -> tuple[str, str]:
        return model_digest(self._model), compiler_digest()

    def _variant(
        self, shapes: Shapes, values: Mapping[str, Array], options: CompileOptions
    ) -> Variant:
        # Nothing tells when the code of a user's own pass has changed.
        if options.extra_passes or not self._cache.limit_bytes:
            return self._compile(shapes, values, options)
        fixed = sorted((name, value.tobytes()) for name, value in values.items())
        request = self._identity, sorted(shapes.items()), fixed, options
        module_key, needs_key = cache_key("module", request), cache_key("needs", request)
        if cached := self._modules.get(module_key):
            return cached
        if needs := self._cache.get(needs_key):
            names, message = json.loads(needs)
            remembered = ValuesNeeded(names, "")
            remembered.args = (message,)
            raise remembered
        try:
            variant = self._compile(shapes, values, options)
        except ValuesNeeded as needed:
            self._cache.put(needs_key, json.dumps([needed.names, str(needed)]).encode())
            raise
        return self._modules.put(module_key, self.signature, variant)

    def _compile(
        self, shapes: Shapes, values: Mapping[str, Array], options: CompileOptions
    ) -> Variant:
        from clmlc._compiling.driver import compile_model

        try:
            return Variant(compile_model(self._model, shapes, values, options), dict(values))
        except MemoryError:
            raise Error("not enough memory to compile the model; try smaller shapes") from None


def _arguments(infos: Sequence[ValueInfo]) -> tuple[Argument, ...]:
    return tuple(Argument(info.name, info.type, info.shape, info.has_default) for info in infos)
