"""A target is data: the limits, features, quirks and rates that compilation depends on."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, cast

from clmlc._common.checked_fields import Between, OneOf, check_fields
from clmlc._common.spelling import respelled, suggestion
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


_Rate = Annotated[float, Between(1e-6, 1e9)]
_Count = Annotated[int, Between(1, 64)]


@dataclass(frozen=True, kw_only=True)
class Rates:
    """What the cost models assume of the hardware. They change speed, and at most the order of a
    sum or the choice of Winograd. Times are in cycles."""

    # A CPU core. Recent x86 and Arm cores differ by less than the choices that these decide.
    cpu_launch_cycles: _Rate = 25_000.0
    """CPU: the cost of launching a kernel."""
    fork_cycles: _Rate = 8_000.0
    """CPU: what waking the other cores adds to a launch."""
    cpu_group_cycles: _Rate = 300.0
    """CPU: the cost of starting a work-group."""
    stage_setup_cycles: _Rate = 100.0
    """CPU: the cost of starting one stage of a grouped kernel."""
    tile_setup_cycles: _Rate = 20.0
    """CPU: the cost of starting a tile."""
    straggling: _Rate = 0.1
    """CPU: cores seldom run equally fast, so this much of the last work-group is waited for."""
    fmas_per_cycle: _Rate = 2.0
    """CPU: multiply-adds of vectors that a core starts in a cycle."""
    fma_latency: _Rate = 4.0
    """CPU: the time until a multiply-add's result can be used."""
    loaded_lanes_per_cycle: _Rate = 16.0
    """CPU: floats loaded in a cycle; two loads of 256 bits, or little more than one of 512."""
    load_interference: _Rate = 0.15
    """CPU: what each load adds to a step of a product, however well the rest overlaps."""
    instructions_per_cycle: _Rate = 3.6
    """CPU: instructions of any kind that a core sustains."""
    vector_instructions_per_cycle: _Rate = 1.6
    """CPU: vector instructions that a core sustains outside products."""
    l2_bytes_per_cycle: _Rate = 28.0
    """CPU: what a core reads from its second-level cache."""
    cpu_far_bytes_per_cycle: _Rate = 6.0
    """CPU: what a core reads from the shared cache or from memory."""
    max_tile_vectors: _Count = 8
    """The most vectors across a tile."""
    panel_vectors: _Count = 1
    """CPU: a matrix product's tiles are at least this many vectors wide, if that divides it."""
    max_broadcast_rows: _Count = 10
    """CPU: the most rows in a tile, before they run out of address registers and cache ways."""

    # A GPU's compute unit. Fitted to timings on an NVIDIA H200, these stand in for other GPUs.
    gpu_launch_cycles: _Rate = 5000.0
    """GPU: the cost of launching a kernel."""
    gpu_group_cycles: _Rate = 45.0
    """GPU: the cost of starting a work-group."""
    items_per_cycle: _Rate = 128.0
    """GPU: work-items that one compute unit advances by an instruction."""
    matrix_instructions: _Rate = 8.0
    """GPU: the instructions that a product of two blocks of 16 by 16 halves counts as."""
    access_instructions: _Rate = 9.0
    """GPU: the instructions that a load from a buffer, or a store, counts as."""
    texel_effort: _Rate = 1.0
    """GPU: an access to a texture, which needs no address, as a share of one to a buffer."""
    guard_instructions: _Rate = 3.7
    """GPU: the instructions that a choice by position, as for padding, counts as."""
    bounds_instructions: _Rate = 11.0
    """GPU: the instructions that keep a load inside its tensor."""
    spill_instructions: _Rate = 0.5
    """GPU: the instructions that each spilled register adds to a step."""
    fetch_instructions: _Rate = 10.0
    """GPU: the instructions that work out which element to copy to local memory, and copy it."""
    setup_instructions: _Rate = 23.0
    """GPU: the instructions with which a work-item finds its place."""
    line_bytes: Annotated[int, Between(1, 4096)] = 128
    """GPU: the size of a cache line."""
    cycles_per_line: _Rate = 1.2
    """GPU: the time that the cache takes to serve a line."""
    cycles_per_local_access: _Rate = 2.5
    """GPU: the time of a wave's access to local memory."""
    gpu_far_bytes_per_cycle: _Rate = 48.0
    """GPU: what a compute unit reads from the shared cache or from memory."""
    instruction_latency: _Rate = 1.2
    """GPU: the time from one instruction of a work-item to its next."""
    load_latency: _Rate = 400.0
    """GPU: the wait for a load from global memory."""
    overlapped_load_latency: _Rate = 93.0
    """GPU: what each further load adds to that wait."""
    local_latency: _Rate = 1.4
    """GPU: the wait for an access to local memory."""
    barrier_latency: _Rate = 40.0
    """GPU: the wait at a barrier."""
    slow_local_memory: _Rate = 3.0
    """GPU: the factor on barriers and local accesses where local memory is not fast."""
    register_file: Annotated[int, Between(1, 1 << 24)] = 1 << 16
    """GPU: the 32-bit registers of a compute unit."""
    max_registers: Annotated[int, Between(1, 4096)] = 255
    """GPU: the most registers that one work-item can have."""
    spare_registers: Annotated[int, Between(1, 4096)] = 24
    """GPU: the registers that a work-item needs for addresses and counters."""
    loaded_registers: Annotated[int, Between(1, 4096)] = 64
    """GPU: the most registers that a driver's compiler fills by loading one operand ahead."""
    max_resident_items: Annotated[int, Between(1, 1 << 20)] = 2048
    """GPU: the most work-items that a compute unit holds at once."""
    local_memories: _Count = 4
    """GPU: a compute unit has room for about this many times `local_memory_bytes`."""
    driver_unrolls: _Count = 4
    """GPU: turns of a short loop whose loads a driver's compiler overlaps."""
    written_terms: Annotated[int, Between(1, 4096)] = 128
    """GPU: the most products of vectors in one turn of a loop, whose operands are loaded first."""
    loads_per_term: _Rate = 0.63
    """GPU: the most loads that a tile should make for each multiply-add. Untiled, there are 2."""

    def __post_init__(self) -> None:
        check_fields(self, "the rate {}")


@dataclass(frozen=True, repr=False)
class Target:
    """What the compiler may assume about a device."""

    # Give a new feature or quirk a name in `features` or `quirks`, not a field: the fields are part
    # of every stored tuning key.

    name: str
    """Names its variant in an artifact. A GPU prefers the variant whose name starts with its
    family and model, as `adreno-740-mine` does."""
    kind: Literal["cpu", "gpu"] = "gpu"
    """Which schedules are used: one work-item to a group and long loops, or many work-items."""
    compute_units: Annotated[int, Between(1, 1 << 16)] = 8
    """Cores of a CPU, or units of a GPU that each run whole work-groups."""
    vector_lanes: Annotated[int, OneOf(2, 4, 8, 16)] = 4
    """Floats in the vector that kernels compute on."""
    vector_registers: Annotated[int, Between(4, 256)] = 16
    """Such vectors that one work-item holds without spilling."""
    l1_bytes: Annotated[int, Between(KIB, 1 << 40)] = 32 * KIB
    """First-level data cache of one compute unit."""
    l2_bytes: Annotated[int, Between(8 * KIB, 1 << 40)] = 512 * KIB
    """Second-level cache of one compute unit."""
    wave_size: Annotated[int, OneOf(1, 2, 4, 8, 16, 32, 64, 128)] = 32
    """Work-items that a GPU runs in step: a warp, a wavefront or a sub-group."""
    max_work_group: Annotated[int, Between(1, 1 << 16)] = 256
    """The most work-items that a kernel may put in a group."""
    local_memory_bytes: Annotated[int, Between(0, 1 << 30)] = 32 * KIB
    """The most local memory that a work-group may use."""
    fast_local_memory: bool = True
    """False where local memory is no faster than the cache in front of global memory."""
    max_arguments: Annotated[int, Between(16, 1 << 16)] = 120
    """The most tensors that a kernel may take."""
    textures: bool = False
    """Whether tensors are placed in images where they can be."""
    max_image_side: Annotated[int, Between(1, 1 << 20)] = 16384
    """The most texels across or down an image. A larger tensor stays in a buffer."""
    image_from_buffer: bool = False
    """Whether an image can lie in a buffer, so that textures share memory with other tensors."""
    image_pitch_pixels: Annotated[int, Between(1, 1 << 16)] = 64
    """The rows of such an image start at multiples of this many texels."""
    fp64: bool = True
    """Whether kernels may compute on doubles. Without them, such ops go to the host."""
    one_kernel_per_program: bool = False
    """Whether each kernel is built alone. Adreno 6xx compilers crash on programs with several."""
    vector_bool_loads: bool = True
    """Whether booleans may be loaded as vectors, on which Adreno compilers break."""
    clml_version: Annotated[int, Between(0, 1 << 16)] = 0
    """The version of Qualcomm's CLML interface. 0 offloads nothing."""
    features: tuple[str, ...] = ()
    """Names of what else the device can do. clmlc reads `dot4_small`, `dot4_us`, `dot4_ss`,
    `shuffles` and `matrix_products`; your own passes may read others."""
    quirks: tuple[str, ...] = ()
    """Names of the faults of its driver that your own passes avoid."""
    rates: Rates = Rates()
    """What the cost models assume: `Rates`, or a dictionary of those that differ."""

    def __post_init__(self) -> None:
        _check_name(self.name)
        check_fields(self, "a target's {}")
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


def _check_name(name: object) -> None:
    is_text = isinstance(name, str) and name.strip() and name.isprintable()
    if not is_text or ":" in str(name) or respelled(name, ["auto"]) == "auto":
        raise Error(
            f"a target's name must be printable text without a colon, other than auto, not {name!r}"
        )


def _sorted_names(field: str, given: object) -> tuple[str, ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise Error(f"a target's {field} must be a collection of names, not {given!r}")
    names: set[str] = set()
    for name in cast(Iterable[object], given):
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise Error(f"{name!r} in a target's {field} must be a name, such as 'shuffles'")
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
        advice = suggestion(unknown[0], Rates.__dataclass_fields__) or "see docs/reference.md"
        raise Error(f"a target has no rate {unknown[0]!r}; {advice}")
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
        loaded_registers=192,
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
        # Of the tiles that fill 16 registers, 4 rows by 3 vectors loads the least.
        replace(_CPU, rates=Rates(panel_vectors=3)),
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
        raise Error(
            f"unknown target {name!r}; choose auto, {', '.join(NAMED_TARGETS)}, or a .json file"
        )
    return NAMED_TARGETS[name]
