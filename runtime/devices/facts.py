"""What a device says of itself, as plain data. `clmlc-run --devices` gives the same as JSON."""

from dataclasses import dataclass

import pyopencl as cl

from clmlc.runtime.devices.loader import device_number
from clmlc.runtime.devices.processor import Processor

_IMAGE_PITCH_ALIGNMENT = 0x104A
_IMAGE_BASE_ADDRESS_ALIGNMENT = 0x104B
_COMPUTE_CAPABILITY_MAJOR_NV = 0x4000


@dataclass(frozen=True)
class DeviceFacts:
    """Each is the answer to the OpenCL query of its name."""

    platform: str
    name: str
    vendor: str
    version: str
    driver_version: str
    profile: str
    extensions: str
    type: int
    single_fp_config: int
    native_vector_width_float: int
    max_compute_units: int
    max_work_group_size: int
    max_parameter_size: int
    local_mem_size: int
    image_support: int
    image2d_max_width: int
    image2d_max_height: int
    image_pitch_alignment: int
    image_base_address_alignment: int
    compute_capability_major_nv: int = 0
    processor: Processor | None = None
    """Of the machine that the device is in, unless that is this one."""


AnyDevice = cl.Device | DeviceFacts


def facts_of(device: AnyDevice) -> DeviceFacts:
    if isinstance(device, DeviceFacts):
        return device
    return DeviceFacts(
        platform=device.platform.name,
        name=device.name,
        vendor=device.vendor,
        version=device.version,
        driver_version=device.driver_version,
        profile=device.profile,
        extensions=device.extensions,
        type=device.type,
        single_fp_config=device.single_fp_config,
        native_vector_width_float=device.native_vector_width_float,
        max_compute_units=device.max_compute_units,
        max_work_group_size=device.max_work_group_size,
        max_parameter_size=device.max_parameter_size,
        local_mem_size=device.local_mem_size,
        image_support=device.image_support,
        image2d_max_width=device.image2d_max_width,
        image2d_max_height=device.image2d_max_height,
        image_pitch_alignment=device_number(device, _IMAGE_PITCH_ALIGNMENT),
        image_base_address_alignment=device_number(device, _IMAGE_BASE_ADDRESS_ALIGNMENT),
        compute_capability_major_nv=(
            device_number(device, _COMPUTE_CAPABILITY_MAJOR_NV)
            if "cl_nv_device_attribute_query" in device.extensions
            else 0
        ),
    )


def platform_name(device: AnyDevice) -> str:
    return device.platform if isinstance(device, DeviceFacts) else device.platform.name
