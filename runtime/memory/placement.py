"""Gives each tensor of a plan its place on the device."""

import pyopencl as cl

from clmlc._common.rounding import aligned
from clmlc._common.storage import TEXEL_LANES
from clmlc.runtime.devices.rules import MOST_SEPARATE_BYTES
from clmlc.runtime.devices.targets import image_alignment
from clmlc.runtime.dtypes import dtype_named
from clmlc.runtime.memory.allocator import Allocator, Memory
from clmlc.runtime.plan import Plan, StoredTensor


def allocate_tensors(plan: Plan, allocator: Allocator, device: cl.Device) -> dict[int, Memory]:
    """Memory for the inputs, outputs and arena tensors, by tensor number."""
    pixels = image_alignment(device)
    overlay = images_fit_over_arena(plan, pixels)
    offsets = aligned_offsets(plan, allocator.alignment, pixels[1] if pixels and overlay else None)
    arena_bytes = plan.arena_bytes_with_images if overlay else plan.arena_bytes
    arena_bytes += max((moved - planned for planned, moved in offsets.items()), default=0)
    # An empty tensor at the very end still needs a byte to be a sub-buffer.
    separate = _separate_buffers(plan, allocator) if allocator.avoids_parts and not overlay else {}
    arena = allocator.buffer(0 if separate else arena_bytes + 1)
    distinct: dict[object, Memory] = {}

    def place(tensor: StoredTensor) -> Memory:
        texture = tensor.texture
        if tensor.storage != "arena":
            return allocator.buffer(tensor.nbytes)
        if texture is None and separate:
            return separate[tensor.offset]
        if texture is None:
            key: object = (tensor.offset, tensor.nbytes)
            if key not in distinct:
                distinct[key] = arena.part(offsets[tensor.offset], tensor.nbytes)
        elif overlay:
            key = (tensor.offset, texture.width, texture.height, texture.row_pitch, tensor.dtype)
            if key not in distinct:
                offset = offsets[tensor.offset]
                distinct[key] = allocator.image_over(arena, offset, texture, tensor.dtype)
        elif texture.image is None:
            return allocator.image(texture.width, texture.height, tensor.dtype)
        else:
            key, image = texture.image, plan.images[texture.image]
            if key not in distinct:
                distinct[key] = allocator.image(image.width, image.height, image.dtype)
        return distinct[key]

    return {
        index: place(tensor)
        for index, tensor in enumerate(plan.tensors)
        if tensor.storage not in ("constant", "host")
    }


def _separate_buffers(plan: Plan, allocator: Allocator) -> dict[int, Memory]:
    """One for each planned offset, which keeps a view with its source; or none, if too large."""
    sizes: dict[int, int] = {}
    for tensor in plan.tensors:
        if tensor.storage == "arena" and tensor.texture is None:
            sizes[tensor.offset] = max(sizes.get(tensor.offset, 0), tensor.nbytes)
    if sum(sizes.values()) > plan.arena_bytes + MOST_SEPARATE_BYTES:
        return {}
    return {offset: allocator.buffer(size) for offset, size in sizes.items()}


def aligned_offsets(plan: Plan, alignment: int, image_pixels: int | None) -> dict[int, int]:
    """Where each planned offset lies on a device. `image_pixels` is given if images lie there too.

    No gap between two offsets shrinks, so tensors that were apart stay so. A view starts where its
    source does, and moves with it.
    """
    wanted: dict[int, int] = {}
    for tensor in plan.tensors:
        if tensor.storage == "arena" and (tensor.texture is None or image_pixels):
            for_image = (image_pixels or 0) * _texel_bytes(tensor) if tensor.texture else 0
            wanted[tensor.offset] = max(wanted.get(tensor.offset, alignment), for_image)
    offsets: dict[int, int] = {}
    shift = 0
    for planned in sorted(wanted):
        offsets[planned] = aligned(planned + shift, wanted[planned])
        shift = offsets[planned] - planned
    return offsets


def images_fit_over_arena(plan: Plan, alignment: tuple[int, int] | None) -> bool:
    """Whether every planned pitch suits a device's alignment, which is in pixels."""
    if alignment is None or not plan.arena_bytes_with_images:
        return False
    for tensor in plan.tensors:
        if tensor.storage == "arena" and tensor.texture is not None:
            pitch = tensor.texture.row_pitch
            if not pitch or pitch % (alignment[0] * _texel_bytes(tensor)):
                return False
    return True


def _texel_bytes(tensor: StoredTensor) -> int:
    return TEXEL_LANES * dtype_named(tensor.dtype).itemsize
