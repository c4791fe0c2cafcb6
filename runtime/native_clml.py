"""The session extension that runs CLML regions through a library from `clmlc export`."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_size_t, c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.dtypes import bytes_of
from clmlc.runtime.execution.native_interface import (
    Api,
    Constant,
    Note,
    Request,
    TimedRow,
    load_api,
)
from clmlc.runtime.plan import Plan, Region
from clmlc.runtime.profiling.profile import Row

if TYPE_CHECKING:
    from clmlc.runtime.execution.engine import Engine

BACKEND = "clml"


def graph_text(graph: Mapping[str, Any]) -> bytes:
    """A region's graph as artifacts store it."""
    return json.dumps(dict(graph), separators=(",", ":")).encode()


@dataclass(frozen=True)
class RegionChoice:
    """How one CLML region runs."""

    name: str
    min_version: int
    native: bool
    note: str
    """The driver features that it uses, or why its portable kernels run."""


class NativeClml:
    """`session.extension(NativeClml, library)`. Regions are offered to it at their next run."""

    def __init__(
        self, engine: Engine, library: str | os.PathLike[str], *, tune: bool = False
    ) -> None:
        self._choices: dict[tuple[str, bytes], RegionChoice] = {}
        # Not the regions, weakly: the collector forgets those before it has released them.
        self._releases: list[weakref.finalize[Any, Any]] = []
        self._queue = engine.queue  # The library uses it until it is closed.
        self._device: int | None = None
        try:
            self._api = load_api(library)
        except OSError as error:
            self.note = f"the CLML library does not load: {error}"
        else:
            note = Note()
            self._device = self._api.open(self._queue.int_ptr, _tuning_dir(engine), tune, note)
            self.note = str(note)
            """The CLML version that was agreed on, or why there is none."""
        engine.add_region_provider(self._offer)

    @property
    def regions(self) -> list[RegionChoice]:
        """The regions that have been offered so far."""
        return list(self._choices.values())

    def close(self) -> None:
        while self._releases:
            self._releases.pop()()
        if self._device:
            self._api.close(self._device)
            self._device = None

    def _offer(
        self, plan: Plan, region: Region, memory: Sequence[cl.Buffer | cl.Image | None]
    ) -> _NativeRegion | None:
        if region.backend != BACKEND:
            return None
        ends = (*region.inputs, *region.outputs)
        buffers = [each for index in ends if isinstance(each := memory[index], cl.Buffer)]
        if not self._device:
            handle, note = None, self.note
        elif len(buffers) != len(ends) or any(plan.tensors[index].block for index in ends):
            handle, note = None, "its inputs and outputs are not row-major buffers"
        else:
            handle, note = self._prepare(plan, region, buffers)
        choice = RegionChoice(region.name, region.min_version, handle is not None, note)
        self._choices[region.name, graph_text(region.graph)] = choice
        if handle is None:
            return None
        native = _NativeRegion(self._api, handle, region, buffers)
        self._releases = [each for each in (*self._releases, native.release) if each.alive]
        return native

    def _prepare(
        self, plan: Plan, region: Region, buffers: Sequence[cl.Buffer]
    ) -> tuple[int | None, str]:
        keys = {tensor["constant"] for tensor in region.graph.get("tensors", ())}
        arrays = {key: bytes_of(plan.constants[key]) for key in keys & plan.constants.keys()}
        constants = [Constant(key.encode(), x.ctypes.data, x.size) for key, x in arrays.items()]
        pointers = [buffer.int_ptr for buffer in buffers]
        count = len(region.inputs)
        request = Request(
            graph_text(region.graph),
            *_counted(c_void_p, pointers[:count]),
            *_counted(c_void_p, pointers[count:]),
            *_counted(Constant, constants),
        )
        note = Note()
        return self._api.prepare(self._device, request, note), str(note)


class _NativeRegion:
    def __init__(self, api: Api, handle: int, region: Region, buffers: Sequence[cl.Buffer]) -> None:
        self._api = api
        self._handle = handle
        self._region = region
        self._note = Note()
        # The finalizer holds the buffers, so that they outlive the library's use of them.
        self.release = weakref.finalize(self, _release, api, handle, buffers)
        self.release.atexit = False

    def run(self) -> None:
        self._check(self._api.run(self._handle, self._note))

    def profile(self) -> list[Row]:
        rows, count = POINTER(TimedRow)(), c_size_t()
        self._check(self._api.profile(self._handle, byref(rows), byref(count), self._note))
        return [self._row(rows[position]) for position in range(count.value)]

    def close(self) -> None:
        self.release()

    def _row(self, timed: TimedRow) -> Row:
        return Row(
            timed.name.decode(),
            "transfer" if timed.is_copy else "kernel",
            timed.start_ns,
            timed.duration_ns,
            nodes=tuple(node.decode() for node in timed.nodes[: timed.node_count]),
            flops=timed.flops,
            bytes=timed.bytes,
            reads=self._region.inputs,
            writes=self._region.outputs,
        )

    def _check(self, succeeded: bool) -> None:
        if not succeeded:
            raise Error(
                f"CLML failed in region {self._region.name!r}: {self._note}; "
                "run without the CLML library"
            )


def _release(api: Api, handle: int, buffers: Sequence[cl.Buffer]) -> None:
    api.release(handle)


def _counted(kind: Any, items: Sequence[Any]) -> tuple[Any, int]:
    return (kind * len(items))(*items), len(items)


def _tuning_dir(engine: Engine) -> bytes | None:
    if not engine.cache.limit_bytes:
        return None
    with contextlib.suppress(OSError):
        engine.cache.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.fsencode(engine.cache.directory)
