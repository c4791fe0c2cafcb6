"""What both runtimes know of devices, as data. `clmlc export` writes it out as a C header."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Family:
    """GPUs that share targets. The texts are sought in a device's identification."""

    name: str
    """The names of its targets, up to any `-`."""
    words: tuple[str, ...]
    model_prefixes: tuple[str, ...] = ()
    """What stands before a model. A model's number has three digits, the first its generation."""
    model_aliases: Mapping[str, int] = field(default_factory=dict[str, int])
    """For models whose name hides their generation, the number of one that is like them."""
    understates_work_groups: bool = False
    """Its driver runs larger groups than CL_KERNEL_WORK_GROUP_SIZE says."""
    has_slow_sub_buffers: bool = False
    """Its tensors get buffers of their own, and are not parts of one."""
    first_flush: int = 0
    flush_period: int = 0
    """Its driver holds launches back until a flush. One follows this many launches of a run, and
    then each so many more. 0 stands for none."""

    def flushes_after(self, launches: int) -> bool:
        beyond = launches - self.first_flush
        return beyond == 0 or (
            beyond > 0 and self.flush_period > 0 and beyond % self.flush_period == 0
        )


FAMILIES = (
    Family(
        "adreno",
        ("adreno", "qualcomm", "freedreno"),
        ("adreno", "fd"),
        {"702": 610, "7c": 635, "8c": 635, "8cx": 690, "a32": 740, "x1": 740, "x2": 840},
        first_flush=10,
    ),
    Family("mali", ("mali", "immortalis"), first_flush=10, flush_period=24),
    Family("nvidia", ("nvidia",), understates_work_groups=True, has_slow_sub_buffers=True),
    Family("intel", ("intel",)),
)

MOST_PINNED_BYTES = 32 << 20
"""Pinned memory cannot be paged out. A driver copies larger tensors well by itself."""
MOST_SEPARATE_BYTES = 256 << 20
"""Where sub-buffers are slow, buffers of their own may take this much more than the arena."""

POCL_PLATFORM = "Portable Computing Language"
INTEL_PLATFORM = "Intel"

BUILD_OPTIONS: Mapping[str, tuple[str, ...]] = {
    "-cl-std=CL1.2": (),
    "-w": (),
    # PoCL 7 declares the image functions only under this OpenCL C 3.0 macro.
    "-D__opencl_c_images=1": ("pocl", "images"),
    # Otherwise floor(a / b) and quantisation can be off by a whole step.
    "-cl-fp32-correctly-rounded-divide-sqrt": ("rounded_division",),
}
"""Each option of the driver's compiler, and the features that a device needs to be given it."""

MISMATCHED_POCL = (
    "this PoCL is older than the processor, and would mix its AVX-512 library into code without "
    "AVX-512, which gives wrong results; use PoCL 3.1 or later, or Intel's CPU runtime"
)
POCL_GUARD = f"""\
#if defined(__x86_64__) && !defined(__AVX512F__) && __clang_major__ < 15
#error "{MISMATCHED_POCL}"
#endif
#line 1
"""
"""Comes before each program where PoCL has vectors of 16 floats. Up to 3.0, it chooses its library
by the processor's flags and compiles by its name, and LLVM 14 takes a Zen 4 for a Zen 3."""

INT64_WORDS = ("long", "ulong", "as_long", "as_ulong", "convert_long", "convert_ulong")
"""A program needs 64-bit integers if a name in it is one of these, and then a digit or nothing."""
