"""How tensors are stored, as the compiler and the runtimes agree."""

from dataclasses import dataclass

TEXEL_LANES = 4

ARENA_ALIGNMENT = 512
"""Every arena offset is a multiple of this, which suits sub-buffers on all known drivers."""


@dataclass(frozen=True)
class Block:
    """A blocked layout: `axis` is cut into blocks of `size`, and a block is stored innermost.

    [N, C, H, W] with Block(1, 4) is stored as [N, ceil(C / 4), H, W, 4]. The lanes that pad the
    last block hold zero in constants, and anything at all in other tensors.
    """

    axis: int
    size: int
