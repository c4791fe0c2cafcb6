"""Describes a real device as a target, whether it is in this machine or in another."""

from dataclasses import replace

import pyopencl as cl

from clmlc.runtime.devices.drivers import is_intel_cpu, is_pocl
from clmlc.runtime.devices.facts import AnyDevice, facts_of
from clmlc.runtime.devices.families import distance, family_of
from clmlc.runtime.devices.loader import device_number
from clmlc.runtime.devices.processor import Processor, this_processor
from clmlc.runtime.devices.requirements import Capabilities
from clmlc.runtime.devices.rules import BUILD_OPTIONS, POCL_GUARD, Family
from clmlc.runtime.instructions.table import INSTRUCTIONS, candidates
from clmlc.target import KIB, NAMED_TARGETS, SHUFFLES, Target

_POINTER_BYTES = 8
_HOST_UNIFIED_MEMORY = 0x1035
_CPU_LOCAL_BYTES = 256 * KIB
"""As much as Intel's runtime has, so that what is compiled on PoCL runs there too."""


def is_cpu(device: AnyDevice) -> bool:
    """Simulators claim to be every type of device, and count as GPUs."""
    return bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU


def has_own_memory(device: cl.Device) -> bool:
    """As a card has. Copies to it cross a bus."""
    return not is_cpu(device) and not device_number(device, _HOST_UNIFIED_MEMORY)


def features_of(device: AnyDevice) -> frozenset[str]:
    """Which of the features that plans and build options ask for the device has."""
    extensions = device.extensions.split()
    rounded = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    present = {
        "images": device.image_support,
        "fp64": "cl_khr_fp64" in extensions,
        "int64": "EMBEDDED" not in device.profile or "cles_khr_int64" in extensions,
        "rounded_division": rounded,
        "pocl": is_pocl(device),
    }
    return frozenset(feature for feature, supported in present.items() if supported)


def offers_of(device: AnyDevice) -> frozenset[str]:
    """What the spellings of optional instructions can need."""
    offers = {*features_of(device), *device.extensions.split()}
    if is_cpu(device):
        offers |= _processor_of(device).flags
        offers |= {f"lanes_{n}" for n in (8, 16) if device.native_vector_width_float >= n}
    if is_intel_cpu(device):
        offers.add("intel_cpu")
    if facts_of(device).compute_capability_major_nv >= 8:
        offers.add("sm_80")
    return frozenset(offers)


def build_options(device: AnyDevice) -> str:
    features = features_of(device)
    return " ".join(option for option, needs in BUILD_OPTIONS.items() if features.issuperset(needs))


def source_guard(device: AnyDevice) -> str:
    """Text that keeps a program from building where the driver would get it wrong."""
    return POCL_GUARD if is_pocl(device) and device.native_vector_width_float >= 16 else ""


def image_alignment(device: AnyDevice) -> tuple[int, int] | None:
    """The pitch and base alignment, in pixels, of images over buffers; None without them."""
    facts = facts_of(device)
    offered = facts.version.startswith("OpenCL 2") or "image2d_from_buffer" in facts.extensions
    if not (facts.image_support and facts.image_pitch_alignment and offered):
        return None
    return facts.image_pitch_alignment, max(facts.image_base_address_alignment, 1)


def target_for(device: AnyDevice) -> Target:
    """The target "auto": the nearest named target, within the limits that the device reports."""
    nearest = _cpu_target(device) if is_cpu(device) else gpu_target(identification(device))
    features, alignment = features_of(device), image_alignment(device)
    image_side = min(device.image2d_max_width, device.image2d_max_height)
    return replace(
        nearest,
        compute_units=_compute_units(device),
        max_work_group=min(nearest.max_work_group, device.max_work_group_size),
        local_memory_bytes=min(nearest.local_memory_bytes, device.local_mem_size),
        max_arguments=min(nearest.max_arguments, device.max_parameter_size // _POINTER_BYTES),
        textures=nearest.textures and "images" in features,
        max_image_side=min(nearest.max_image_side, image_side or nearest.max_image_side),
        image_from_buffer=nearest.image_from_buffer and alignment is not None,
        image_pitch_pixels=alignment[0] if alignment else nearest.image_pitch_pixels,
        fp64="fp64" in features,
        features=(*nearest.features, *_instruction_features(device)),
    )


def _instruction_features(device: AnyDevice) -> list[str]:
    """Of the spellings that will be tried first. If one fails its self-test, only speed suffers."""
    offers = offers_of(device)
    firsts = (first for each in INSTRUCTIONS for first in candidates(each, offers)[:1])
    features = (feature for spelling in firsts for feature in spelling.features)
    # A CPU's work-groups have one work-item.
    return [feature for feature in features if feature != SHUFFLES or not is_cpu(device)]


def identification(device: AnyDevice) -> str:
    """The text in which to look for a model. Some Adrenos give theirs only in the version."""
    return f"{device.name} {device.version} {device.vendor}".lower()


def habits_of(device: AnyDevice) -> Family:
    """Its family, or one that asks for nothing special."""
    return (None if is_cpu(device) else family_of(identification(device))) or Family("", ())


def gpu_target(identification: str) -> Target:
    """The named target that is nearest to a GPU."""
    gpus = (target for target in NAMED_TARGETS.values() if target.kind == "gpu")
    return min(gpus, key=lambda target: distance(target.name, identification))


def _cpu_target(device: AnyDevice) -> Target:
    processor = _processor_of(device)
    if processor.is_arm:
        nearest = NAMED_TARGETS["cpu-neon"]
    elif device.native_vector_width_float >= 16:
        nearest = NAMED_TARGETS["cpu-avx512"]
    elif device.native_vector_width_float == 4:
        nearest = replace(NAMED_TARGETS["cpu"], vector_lanes=4)
    else:
        nearest = NAMED_TARGETS["cpu"]
    return replace(
        nearest,
        local_memory_bytes=_CPU_LOCAL_BYTES,
        l1_bytes=processor.data_cache_bytes(1) or nearest.l1_bytes,
        l2_bytes=processor.data_cache_bytes(2) or nearest.l2_bytes,
    )


def _compute_units(device: AnyDevice) -> int:
    units = device.max_compute_units
    return min(units, _processor_of(device).cores) if is_cpu(device) else units


def _processor_of(device: AnyDevice) -> Processor:
    return facts_of(device).processor or this_processor()


def capabilities_of(device: AnyDevice) -> Capabilities:
    return Capabilities(
        "cpu" if is_cpu(device) else "gpu",
        identification(device),
        device.native_vector_width_float,
        features_of(device),
        device.max_work_group_size,
        device.image2d_max_width,
        device.image2d_max_height,
    )
