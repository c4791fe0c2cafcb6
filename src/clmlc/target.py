"""A target is data: the limits, features, quirks and rates that compilation depends on."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, cast

from clmlc._common.spelling import respelled
from clmlc.errors import Error

KIB = 1024
STORAGE_PRECISIONS = ("fp32", "fp16")
HALF_COMPUTE = "fp16-compute"
"""As "fp16", and a GPU also multiplies, and sums a few terms, in half arithmetic."""
PRECISIONS = (*STORAGE_PRECISIONS, HALF_COMPUTE)

DOT_PRODUCTS = frozenset({"dot4_small", "dot4_us", "dot4_ss"})
"""The features that say which of these functions a device has an instruction for."""
SHUFFLES, MATRIX_PRODUCTS = "shuffles", "matrix_products"
"""The features of a GPU whose waves exchange values in registers, and have matrix units."""
_SLOW_DOT_PRODUCTS = {
    "cpu": ("dot4_us", "dot4_ss"),
    "cpu-avx512": ("dot4_ss",),
    "cpu-neon": ("dot4_us",),
    "adreno": ("dot4_ss",),
    "mali": ("dot4_us",),
}


@dataclass(frozen=True, kw_only=True)
class Rates:
    """What the cost models assume of the hardware. Times are in cycles, and all are above zero."""

    # A CPU core. Recent x86 and Arm cores differ by less than the choices that these decide.
    cpu_launch_cycles: float = 25_000.0
    fork_cycles: float = 8_000.0
    """What waking the other cores adds to a launch."""
    cpu_group_cycles: float = 300.0
    stage_setup_cycles: float = 100.0
    tile_setup_cycles: float = 20.0
    straggling: float = 0.1
    """Cores seldom run equally fast, so this much of the last work-group is waited for."""
    fmas_per_cycle: float = 2.0
    fma_latency: float = 4.0
    loaded_lanes_per_cycle: float = 16.0
    """Two loads of 256 bits, or in practice little more than one of 512."""
    load_interference: float = 0.15
    """What each load adds to a step of a product, however well the rest overlaps."""
    instructions_per_cycle: float = 3.6
    vector_instructions_per_cycle: float = 1.6
    l2_bytes_per_cycle: float = 28.0
    cpu_far_bytes_per_cycle: float = 6.0
    """From the shared cache or from memory, for each core."""
    max_tile_vectors: int = 8
    max_broadcast_rows: int = 10
    """Beyond this, a tile's rows run out of address registers and cache ways."""

    # A GPU's compute unit. Fitted to timings on an NVIDIA H200, these stand in for other GPUs.
    gpu_launch_cycles: float = 5000.0
    gpu_group_cycles: float = 45.0
    items_per_cycle: float = 128.0
    """Work-items that one compute unit advances by an instruction."""
    matrix_instructions: float = 8.0
    """What a product of two blocks of 16 by 16 halves counts as."""
    access_instructions: float = 9.0
    texel_effort: float = 1.0
    """An access to a texture, which needs no address, as a share of one to a buffer."""
    guard_instructions: float = 3.7
    bounds_instructions: float = 11.0
    spill_instructions: float = 0.5
    fetch_instructions: float = 10.0
    """To work out which element to copy to local memory, and to copy it."""
    setup_instructions: float = 23.0
    line_bytes: int = 128
    cycles_per_line: float = 1.2
    cycles_per_local_access: float = 2.5
    gpu_far_bytes_per_cycle: float = 48.0
    """From the shared cache or from memory, for each compute unit."""
    instruction_latency: float = 1.2
    load_latency: float = 400.0
    overlapped_load_latency: float = 93.0
    local_latency: float = 1.4
    barrier_latency: float = 40.0
    slow_local_memory: float = 3.0
    """The factor on barriers and local accesses where local memory is not fast."""
    register_file: int = 1 << 16
    max_registers: int = 255
    """Of one work-item."""
    spare_registers: int = 24
    """For a work-item's addresses and counters."""
    max_resident_items: int = 2048
    local_memories: int = 4
    """A compute unit has room for about this many times the local memory of one work-group."""
    driver_unrolls: int = 4
    """Turns of a short loop whose loads a driver's compiler overlaps."""
    written_terms: int = 128
    """The most products of vectors in one turn of a loop. Their operands are all loaded first."""
    loads_per_term: float = 0.63
    """The most that a product's tile should make for each multiply-add. An untiled one makes 2."""

    def __post_init__(self) -> None:
        for rate in fields(self):
            value, kind = getattr(self, rate.name), int if rate.type is int else float
            if (
                not (isinstance(value, int | float) and 0 < value < math.inf)
                or kind(value) != value
            ):
                noun = "a whole number" if kind is int else "a finite number"
                raise Error(f"the rate {rate.name} must be {noun} above 0, not {value!r}")
            # Equal rates must print alike, since keys are made from the text.
            object.__setattr__(self, rate.name, kind(value))


@dataclass(frozen=True, repr=False)
class Target:
    """What the compiler may assume about a device.

    Give a new feature or quirk a name in `features` or `quirks`, not a field: the fields are part
    of every stored tuning key.
    """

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
    features: tuple[str, ...] = ()
    """Names of what else the device can do. Any collection may be given, and is kept sorted."""
    quirks: tuple[str, ...] = ()
    """Likewise, names of the faults of its driver that code has to avoid."""
    rates: Rates = Rates()

    def __post_init__(self) -> None:
        for name in ("features", "quirks"):
            object.__setattr__(self, name, _sorted_names(name, getattr(self, name)))
        object.__setattr__(self, "rates", _as_rates(self.rates))

    @property
    def fast_dot_products(self) -> frozenset[str]:
        """Those that `features` lists, or else those of most devices of the target's family.

        The others are exact too, and cost up to twice as much. x86 without VNNI has only
        `dot4_small`, which every target has.
        """
        family = self.name if self.kind == "cpu" else self.name.partition("-")[0]
        usual = DOT_PRODUCTS.difference(_SLOW_DOT_PRODUCTS.get(family, ()))
        return DOT_PRODUCTS.intersection(self.features) or usual

    def as_data(self) -> dict[str, Any]:
        """The fields as JSON data, less empty sets and default rates, so that a new feature, quirk
        or rate changes no artifact or key of a target that lacks it."""
        data, defaults = asdict(self), vars(Rates())
        data["rates"] = {name: x for name, x in data["rates"].items() if x != defaults[name]}
        return {name: value for name, value in data.items() if value not in ((), {})}

    def __repr__(self) -> str:
        """Cache keys and tuning keys are hashes of this."""
        return f"Target({', '.join(f'{name}={x!r}' for name, x in self.as_data().items())})"


def _sorted_names(field: str, given: object) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise Error(f"a target's {field} must be a collection of names, not {given!r}")
    names: set[str] = set()
    for name in cast(Iterable[object], given):
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise Error(f"{name!r} in a target's {field} must be a name, such as 'integer_dot'")
        if name in Target.__dataclass_fields__:
            raise Error(f"{name} is a field of a target; set it there, and not in {field}")
        names.add(name)
    return tuple(sorted(names))


def _as_rates(given: object) -> Rates:
    if isinstance(given, Rates):
        return given
    if not isinstance(given, Mapping):
        raise Error(f"a target's rates must be Rates or a dictionary, not {given!r}")
    rates = cast(Mapping[str, Any], given)
    if unknown := [name for name in rates if name not in Rates.__dataclass_fields__]:
        raise Error(f"a target has no rate {unknown[0]!r}; see clmlc.target.Rates")
    return Rates(**rates)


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
    # Fitted to what Mesa's compiler allocates. Beyond 96 registers, fewer than 8 waves fit.
    rates=Rates(
        access_instructions=14,
        texel_effort=0.3,
        spill_instructions=2,
        local_memories=1,
        register_file=96 << 10,
        max_registers=96,
        spare_registers=16,
        written_terms=32,
        loads_per_term=0.45,
    ),
)
_NVIDIA = Target(
    "nvidia",
    compute_units=64,
    vector_registers=32,
    max_work_group=512,
    local_memory_bytes=48 * KIB,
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
        _NVIDIA,
        replace(_NVIDIA, name="nvidia-sm80", features=(MATRIX_PRODUCTS, SHUFFLES)),
    )
}


def named_target(name: str) -> Target:
    """The target called `name`."""
    name = respelled(name, NAMED_TARGETS)
    if name not in NAMED_TARGETS:
        raise Error(f"unknown target {name!r}; choose auto, {', '.join(NAMED_TARGETS)}")
    return NAMED_TARGETS[name]
