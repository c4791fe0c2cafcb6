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


FAMILIES = (
    Family(
        "adreno",
        ("adreno", "qualcomm", "freedreno"),
        ("adreno", "fd"),
        {"702": 610, "7c": 635, "8c": 635, "8cx": 690, "a32": 740, "x1": 740, "x2": 840},
    ),
    Family("mali", ("mali", "immortalis")),
    Family("nvidia", ("nvidia",), understates_work_groups=True),
    Family("intel", ("intel",)),
)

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

INT64_WORDS = ("long", "ulong", "as_long", "as_ulong", "convert_long", "convert_ulong")
"""A program needs 64-bit integers if a name in it is one of these, and then a digit or nothing."""
