"""A kernel: a body, and the types of the tensors that it names."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, cached_property

from xdsl.ir import Attribute

from clmlc.dialects.compute.body import Body
from clmlc.dialects.compute.layout import Layout
from clmlc.dialects.sizes import (
    Symbol,
    symbols_of,
)

READ, WRITE, SCRATCH = "in", "out", "tmp"


@cache
def tensor_names(reads: int, writes: int, scratch: int) -> tuple[str, ...]:
    roles = ((READ, reads), (WRITE, writes), (SCRATCH, scratch))
    return tuple(f"{role}{position}" for role, count in roles for position in range(count))


@dataclass(frozen=True)
class Kernel:
    """The body calls its tensors in0, in1, ..., out0, ... and tmp0, ..., by position.

    Kernels compare by value, so equal layers are scheduled and generated once.
    """

    reads: tuple[Attribute, ...]
    writes: tuple[Attribute, ...]
    scratch: tuple[Attribute, ...]
    body: Body

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.body, *(layout.shape for layout in self.layouts.values())))

    @cached_property
    def types(self) -> dict[Hashable, Attribute]:
        names = tensor_names(len(self.reads), len(self.writes), len(self.scratch))
        return dict(zip(names, (*self.reads, *self.writes, *self.scratch), strict=True))

    @cached_property
    def layouts(self) -> dict[Hashable, Layout]:
        return {name: Layout.of(type_) for name, type_ in self.types.items()}

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        sizes = [size for layout in self.layouts.values() for size in layout.shape]
        sizes += [axis.extent for axis in self.body.grid]
        return symbols_of(sizes).union(*(stage.symbols for stage in self.body.stages))
