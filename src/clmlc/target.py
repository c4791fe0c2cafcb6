"""A target is data: the limits, features and quirks that compilation depends on."""

from dataclasses import dataclass, replace
from typing import Literal

from clmlc._common.spelling import respelled
from clmlc.errors import Error

KIB = 1024
PRECISIONS = ("fp32", "fp16")


@dataclass(frozen=True)
class Target:
    """What the compiler may assume about a device."""

    name: str
    kind: Literal["cpu", "gpu"] = "gpu"
    compute_units: int = 8
    vector_lanes: int = 4
    """Floats in the vector that kernels compute on."""
    vector_registers: int = 16
    """Such vectors that one work-item holds without spilling."""
    l1_bytes: int = 32 * KIB
    l2_bytes: int = 512 * KIB
    """Second-level cache of one compute unit."""
    wave_size: int = 32
    max_work_group: int = 256
    local_memory_bytes: int = 32 * KIB
    fast_local_memory: bool = True
    """False where local memory is no faster than the cache in front of global memory."""
    max_arguments: int = 120
    textures: bool = False
    """Whether tensors are placed in images where they can be."""
    max_image_side: int = 16384
    image_from_buffer: bool = False
    image_pitch_pixels: int = 64
    fp64: bool = True
    one_kernel_per_program: bool = False
    """Adreno 6xx compilers crash on programs with several kernels."""
    vector_bool_loads: bool = True
    """Adreno compilers break on vector loads of booleans."""
    clml_version: int = 0


_CPU = Target("cpu", "cpu", vector_lanes=8, wave_size=1, fast_local_memory=False)
_ADRENO = Target(
    "adreno",
    wave_size=64,
    fast_local_memory=False,
    textures=True,
    image_from_buffer=True,
    fp64=False,
    vector_bool_loads=False,
    clml_version=3,
)

NAMED_TARGETS: dict[str, Target] = {
    target.name: target
    for target in (
        _CPU,
        replace(_CPU, name="cpu-avx512", vector_lanes=16, vector_registers=32, l2_bytes=1024 * KIB),
        replace(_CPU, name="cpu-neon", vector_lanes=4, vector_registers=32),
        Target("gpu", compute_units=32),
        replace(_ADRENO, name="adreno-650", compute_units=3, one_kernel_per_program=True),
        replace(_ADRENO, name="adreno-730", compute_units=4),
        replace(_ADRENO, name="adreno-740", compute_units=6),
        replace(_ADRENO, name="adreno-830", compute_units=12),
        Target("mali", wave_size=16, max_work_group=128, fast_local_memory=False, fp64=False),
        Target("intel-gpu", compute_units=24, wave_size=16, fp64=False),
        Target(
            "nvidia",
            compute_units=64,
            vector_registers=32,
            max_work_group=512,
            local_memory_bytes=48 * KIB,
        ),
    )
}


def named_target(name: str) -> Target:
    """The target called `name`."""
    name = respelled(name, NAMED_TARGETS)
    if name not in NAMED_TARGETS:
        raise Error(f"unknown target {name!r}; choose auto, {', '.join(NAMED_TARGETS)}")
    return NAMED_TARGETS[name]
