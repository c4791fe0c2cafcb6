"""The loaded forms of one model, each for the shapes and values that it was first seen with."""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from clmlc._compiling.options import CompileOptions, Shapes
from clmlc._compiling.sources import Specialiser, open_onnx
from clmlc._serving.executors import executor_for, report_host_use
from clmlc._serving.feeds import Feeds, own_copy
from clmlc._serving.variants import has_values
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Variant
from clmlc.runtime.dtypes import Array, is_device_array
from clmlc.runtime.execution.engine import Engine
from clmlc.runtime.execution.executable import Executable
from clmlc.runtime.hooks import CallContext, CallFunction
from clmlc.runtime.memory.device_arrays import ready_for
from clmlc.runtime.plan import Call
from clmlc.runtime.programs.limits import KernelTooLarge


@dataclass(frozen=True)
class Settings:
    """What a session passes on to the parts of its model that are compiled at run time."""

    options: CompileOptions
    host_fallback: bool
    capacity: int


@dataclass(frozen=True, eq=False)
class _Entry:
    shapes: Shapes
    variant: Variant
    executable: Executable


class Specialisations:
    """Keeps the most recently used. Callers hold the engine's lock."""

    def __init__(self, engine: Engine, source: Specialiser, settings: Settings) -> None:
        self.signature = source.signature
        self.engine = engine
        self._source = source
        self._settings = settings
        self._feeds = Feeds(source.signature)
        self._entries: list[_Entry] = []

    def run(self, output_names: None, input_feed: Mapping[str, Any], /) -> list[Any]:
        executable, inputs = self.bind(input_feed)
        return executable.run(inputs, borrow=True)

    def bind(self, input_feed: Mapping[str, Any]) -> tuple[Executable, list[Any]]:
        """The executable that fits these inputs, and the inputs in its order."""
        values, shapes = self._feeds.check(input_feed)
        for name, value in values.items():
            if is_device_array(value):
                values[name] = ready_for(self.engine.queue, name, value)
        executable = self.load(shapes, values)
        return executable, [values[port.name] for port in executable.plan.inputs]

    def load(self, shapes: Shapes, values: Mapping[str, Any]) -> Executable:
        def value_of(name: str) -> Array | None:
            return own_copy(values[name]) if name in values else None

        for entry in reversed(self._entries):
            if entry.shapes == shapes and has_values(entry.variant, value_of):
                if entry is not self._entries[-1]:
                    self._entries.remove(entry)
                    self._entries.append(entry)
                return entry.executable
        variant, executable = self._load_fitting(shapes, value_of)
        # Evicting only now lets the newcomer take over the weights.
        self._entries.append(_Entry(shapes, replace(variant, plan=executable.plan), executable))
        while len(self._entries) > self._settings.capacity:
            self._entries.pop(0).executable.close()
        return executable

    def _load_fitting(
        self, shapes: Shapes, value_of: Callable[[str], Array | None]
    ) -> tuple[Variant, Executable]:
        """Compiles again, within lower limits, for as long as a built kernel does not fit."""
        options = self._settings.options
        variant = self._source.specialise(shapes, value_of, options)
        report_host_use(variant.plan, self._settings.host_fallback)
        executor = functools.partial(_prepare_call, self.engine, self._settings)
        while True:
            try:
                return variant, self.engine.load(variant.plan, executor)
            except KernelTooLarge as error:
                tried = variant.plan.target
                with contextlib.suppress(Error):
                    smaller = replace(options, target=error.smaller)
                    variant = self._source.specialise(shapes, value_of, smaller)
                if variant.plan.target == tried:
                    raise


def _prepare_call(
    engine: Engine, settings: Settings, call: Call, context: CallContext
) -> CallFunction:
    def open_session(model: Any) -> Specialisations | None:
        if importlib.util.find_spec("xdsl") is None:
            return None
        unpinned = replace(settings, options=replace(settings.options, pins=None))
        return Specialisations(engine, open_onnx(model), unpinned)

    context = replace(context, open_session=open_session, host_fallback=settings.host_fallback)
    return executor_for(call.backend)(call, context)
