"""Generated kernels in the disk cache, for any later plan that has one of them, of any model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from xdsl.context import Context
from xdsl.ir import Attribute, Block, Region
from xdsl.parser import Parser

from clmlc._common.cache import DiskCache, cache_key
from clmlc.dialects import opencl
from clmlc.dialects.compute.kernel import Kernel
from clmlc.dialects.compute.printing import kernel_lines
from clmlc.dialects.sizes import Symbol
from clmlc.dialects.sizes.syntax import parse_sizes, sizes_text
from clmlc.lowering.emit.program import KernelText
from clmlc.lowering.to_opencl.host_builder import Launchable
from clmlc.target import Target

Printed = tuple[Launchable, KernelText]
"""A kernel whose body is in the text alone."""

_SMALLEST_BYTES = 4096
"""A shorter kernel is generated in a few milliseconds, and is not worth a file."""
_NAME = "@"
"""Stands for a kernel's name, which holds its number in one plan. No C has this character."""


def declaration(
    name: str, local_size: Sequence[int], types: Sequence[Attribute]
) -> opencl.KernelOp:
    """A kernel without its body."""
    return opencl.KernelOp(name, local_size, Region(Block(arg_types=types)))


@dataclass(frozen=True)
class KernelCache:
    cache: DiskCache
    compiler: object
    """Changes whenever the generator might."""
    context: Context

    def printed(
        self,
        kernel: Kernel,
        name: str,
        target: Target,
        symbols: Sequence[Symbol],
        generate: Callable[[], Printed],
    ) -> Printed:
        key = cache_key("kernel", self.compiler, target, symbols, list(kernel_lines(kernel)))
        if stored := self.cache.get(key):
            return self._decoded(stored, name)
        launchable, text = generate()
        if len(text.definition) >= _SMALLEST_BYTES:
            # The module's own entry follows, and makes room for them all at once.
            self.cache.put(key, _encoded(launchable, text), evict=False)
        return launchable, text

    def _decoded(self, stored: bytes, name: str) -> Printed:
        text, local_size, arguments, workspaces, sizes = json.loads(stored)
        arguments, workspaces = (
            tuple(Parser(self.context, each).parse_type() for each in types)
            for types in (arguments, workspaces)
        )
        *grid, flops = parse_sizes(Parser(self.context, sizes))
        launchable = Launchable(
            declaration(name, local_size, arguments), tuple(grid), workspaces, flops
        )
        return launchable, _renamed(KernelText(**text), name)


def _encoded(launchable: Launchable, text: KernelText) -> bytes:
    kernel = launchable.kernel
    parts = (
        asdict(_renamed(text, _NAME)),
        kernel.local_size,
        list(map(str, kernel.body.block.arg_types)),
        list(map(str, launchable.workspaces)),
        sizes_text((*launchable.grid, launchable.flops)),
    )
    return json.dumps(parts).encode()


def _renamed(text: KernelText, name: str) -> KernelText:
    definition = text.definition
    for suffix in ("(", "_body("):
        definition = definition.replace(f" {text.name}{suffix}", f" {name}{suffix}")
    return replace(text, name=name, definition=definition)
