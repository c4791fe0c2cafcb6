"""Gives each tensor of a plan its place on the device."""

import pyopencl as cl

from clmlc._common.storage import TEXEL_LANES
from clmlc.runtime.devices.targets import image_alignment
from clmlc.runtime.dtypes import dtype_named
from clmlc.runtime.memory.allocator import Allocator, Memory
from clmlc.runtime.plan import Plan, StoredTensor


def allocate_tensors(plan: Plan, allocator: Allocator, device: cl.Device) -> dict[int, Memory]:
    """Memory for the inputs, outputs and arena tensors, by tensor number."""
    overlay = images_fit_over_arena(plan, image_alignment(device))
    arena_bytes = plan.arena_bytes_with_images if overlay else plan.arena_bytes
    # An empty tensor at the very end still needs a byte to be a sub-buffer.
    arena = allocator.buffer(arena_bytes + 1)
    distinct: dict[object, Memory] = {}

    def place(tensor: StoredTensor) -> Memory:
        texture = tensor.texture
        if tensor.storage != "arena":
            return allocator.buffer(tensor.nbytes)
        if texture is None:
            key: object = (tensor.offset, tensor.nbytes)
            if key not in distinct:
                distinct[key] = arena.part(tensor.offset, tensor.nbytes)
        elif overlay:
            key = (tensor.offset, texture.width, texture.height, texture.row_pitch, tensor.dtype)
            if key not in distinct:
                distinct[key] = allocator.image_over(arena, tensor.offset, texture, tensor.dtype)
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


def images_fit_over_arena(plan: Plan, alignment: tuple[int, int] | None) -> bool:
    """Whether every planned pitch and offset suits a device's alignments, which are in pixels."""
    if alignment is None or not plan.arena_bytes_with_images:
        return False
    for tensor in plan.tensors:
        if tensor.storage == "arena" and tensor.texture is not None:
            texel = TEXEL_LANES * dtype_named(tensor.dtype).itemsize
            pitch = tensor.texture.row_pitch
            if (
                not pitch
                or pitch % (alignment[0] * texel)
                or tensor.offset % (alignment[1] * texel)
            ):
                return False
    return True
