"""`session.state`: the tensors that a session keeps on its device from one run to the next."""

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from clmlc._common.spelling import as_whole
from clmlc._common.ties import Tie
from clmlc._compiling.options import Shapes
from clmlc._serving.feeds import Feeds, own_copy
from clmlc.errors import Error
from clmlc.runtime.artifact.contents import Signature
from clmlc.runtime.artifact.ties import starts_of
from clmlc.runtime.devices.forks import DriverLock
from clmlc.runtime.dtypes import Array, element_dtype
from clmlc.runtime.execution.engine import Engine
from clmlc.runtime.execution.resources import driver_errors
from clmlc.runtime.memory.slots import Slot


def without_state(signature: Signature, ties: Sequence[Tie]) -> Signature:
    """The inputs and outputs that a caller deals with."""
    inputs, outputs = {tie.input for tie in ties}, {tie.output for tie in ties}
    return Signature(
        tuple(each for each in signature.inputs if each.name not in inputs),
        tuple(each for each in signature.outputs if each.name not in outputs),
    )


def require_state(ties: Sequence[Tie], state: object) -> None:
    """A compiled model, or IR, has the state that it was made with."""
    pairs = {tie.output: tie.input for tie in ties}
    if state is not None and not (pairs and isinstance(state, str)) and state != pairs:
        raise Error(
            f"this model was compiled with {f'the state {pairs}' if pairs else 'no state'}; "
            "give the state when you compile the .onnx file"
        )


class Store:
    """A session's state, by the name of each tied input. Hold `turn`."""

    def __init__(self, engine: Engine, signature: Signature, ties: Sequence[Tie]) -> None:
        self.ties = {tie.input: tie for tie in ties}
        self.arguments = {each.name: each for each in signature.inputs}
        self.started: dict[str, Slot] = {}
        """The tensors that have been set since the last reset."""
        self.turn = DriverLock() if ties else contextlib.nullcontext()
        """A run holds it from choosing a plan for the state's shapes until that plan has run."""
        self._engine, self._signature = engine, signature
        self._slots: dict[str, Slot] = {}

    def join(self, values: dict[str, Any], shapes: Shapes) -> Shapes:
        """Adds the state to a run's `values`, and gives all their shapes."""
        for name in self.ties.keys() - self.started.keys():
            self._fill(name, self._initial(self.ties[name], shapes))
        values |= self._slots
        return {**shapes, **{x: tie.declared(values[x].shape) for x, tie in self.ties.items()}}

    def keep(self) -> None:
        """After a run that succeeded. Until then, the next may start with other sizes."""
        self.started |= self._slots

    def read(self, name: str) -> Array:
        return self.joined(name) if name in self.started else self._initial(self.ties[name], {})

    def joined(self, name: str) -> Array:
        """The value that `join` gave."""
        axis = self.ties[name].axis
        with self._on_device():
            stored = self._slots[name].read()
        return np.ascontiguousarray(np.moveaxis(stored, 0, axis)) if axis else stored

    def write(self, name: str, value: Array) -> None:
        self._fill(name, value)
        self.started[name] = self._slots[name]

    def _fill(self, name: str, value: Array) -> None:
        engine, axis = self._engine, self.ties[name].axis
        with self._on_device():
            if name not in self._slots:
                self._slots[name] = Slot(engine.allocator, engine.queue, value.dtype)
            self._slots[name].write(np.moveaxis(value, axis, 0) if axis else value)

    def _initial(self, tie: Tie, shapes: Shapes) -> Array:
        given = {name: shape for name, shape in shapes.items() if shape}
        shape = [
            given[start.namesake[0]][start.namesake[1]] if start.namesake else start.size
            for start in starts_of(self._signature, tie, given)
        ]
        return np.zeros(shape, element_dtype(self.arguments[tie.input].type))

    @contextlib.contextmanager
    def _on_device(self) -> Generator[None]:
        with self._engine.lock, driver_errors(self._engine.device, "move the state"):
            if self._engine.closed:
                raise Error("this session is closed; open a new one")
            yield


class State(Mapping[str, Array]):
    """By the name of each tied input. Reading a tensor copies it from the device."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def length(self) -> int:
        """How many positions the caches hold: 0 at first, and for state that does not grow."""
        store = self._store
        with store.turn:
            caches = (x for name, x in store.started.items() if store.ties[name].axis is not None)
            return min((slot.shape[0] for slot in caches), default=0)

    def reset(self) -> None:
        """Empties the caches, and sets other state to zeros, as before the first run."""
        with self._store.turn:
            self._store.started.clear()

    def rewind(self, length: int) -> None:
        """Keeps the first `length` positions of each cache. It copies nothing."""
        store, kept = self._store, as_whole(length)
        if fixed := [name for name, tie in store.ties.items() if tie.axis is None]:
            raise Error(
                f"the model does not simply append to the state {fixed[0]!r}, so that cannot be "
                "rewound; save it with dict(session.state), and later assign it again"
            )
        with store.turn:
            if type(kept) is not int or not 0 <= kept <= self.length:
                raise Error(f"the state can be rewound to 0 to {self.length}, not to {length!r}")
            for slot in store.started.values():
                slot.shape = (kept, *slot.shape[1:])

    def __getitem__(self, name: str) -> Array:
        with self._store.turn:
            return self._store.read(name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self:
            raise Error(f"{name!r} is not state, which is {', '.join(map(repr, self)) or 'empty'}")
        values, _ = Feeds(Signature((self._store.arguments[name],), ())).check({name: value})
        with self._store.turn:
            self._store.write(name, own_copy(values[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._store.ties

    def __iter__(self) -> Iterator[str]:
        return iter(self._store.ties)

    def __len__(self) -> int:
        return len(self._store.ties)
