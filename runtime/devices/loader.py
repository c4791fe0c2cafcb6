"""Reaches the parts of OpenCL that pyopencl does not bind, through pyopencl's own ICD loader."""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import pyopencl as cl
from pyopencl import _cl  # pyright: ignore[reportPrivateUsage]

from clmlc.errors import Error

_EXTENSIONS_WITH_VERSION = 0x1060
_LOOK_UP_SLOT = 107
"""The place of clGetExtensionFunctionAddressForPlatform in an ICD's dispatch table."""


class _NameVersion(ctypes.Structure):
    _fields_ = (("version", c_uint32), ("name", ctypes.c_char * 64))


def device_info(device: cl.Device, query: int) -> bytes:
    """The answer to clGetDeviceInfo, which is empty if the device does not know the query."""
    arguments = (c_void_p, c_uint32, c_size_t, c_void_p, c_void_p)
    get_info = core_function("clGetDeviceInfo", c_int32, *arguments)
    size = c_size_t()
    if get_info(device.int_ptr, query, 0, None, byref(size)):
        return b""
    data = ctypes.create_string_buffer(size.value)
    return b"" if get_info(device.int_ptr, query, size, data, None) else data.raw


def device_number(device: cl.Device, query: int) -> int:
    return int.from_bytes(device_info(device, query), sys.byteorder)


def extension_revision(device: cl.Device, extension: str) -> tuple[int, int, int] | None:
    data = device_info(device, _EXTENSIONS_WITH_VERSION)
    for entry in (_NameVersion * (len(data) // ctypes.sizeof(_NameVersion))).from_buffer_copy(data):
        if entry.name == extension.encode():
            return entry.version >> 22, entry.version >> 12 & 0x3FF, entry.version & 0xFFF
    return None


def extension_function(
    platform: cl.Platform, name: str, result: Any, *arguments: Any
) -> Callable[..., int]:
    """Raises LookupError if the platform has no such function."""
    signature = (c_void_p, c_void_p, c_char_p)
    look_up = core_function("clGetExtensionFunctionAddressForPlatform", *signature)
    address = look_up(platform.int_ptr, name.encode())
    if not address and "cl_khr_icd" in platform.extensions.split():
        # With PoCL 7 loaded, ocl-icd finds none of Intel's functions. The driver's own table does.
        table = ctypes.cast(platform.int_ptr, POINTER(POINTER(c_void_p)))[0]
        address = ctypes.CFUNCTYPE(*signature)(table[_LOOK_UP_SLOT])(
            platform.int_ptr, name.encode()
        )
    if not address:
        raise LookupError(name)
    return ctypes.CFUNCTYPE(result, *arguments)(address)


def core_function(name: str, result: Any, *arguments: Any) -> Callable[..., int]:
    for library in loader_libraries(sys.platform, _cl.__file__):
        with contextlib.suppress(OSError, AttributeError):
            function = ctypes.CDLL(library)[name]
            function.restype = result
            if arguments:
                function.argtypes = arguments
            return function
    raise Error(f"cannot find {name} in pyopencl's OpenCL library; reinstall pyopencl")


def loader_libraries(system: str, module: str) -> list[str | None]:
    """Where to look for the functions that pyopencl's extension `module` calls."""
    if system != "win32":
        # A preloaded replacement comes first. A module's handle also finds what it links to.
        return [None, module]
    # The wheel has a renamed loader of its own. The system's is another, or is missing.
    bundled = Path(module).parents[1].glob("pyopencl.libs/[Oo]pen[Cc][Ll]*.dll")
    return [*map(str, bundled)] or ["OpenCL"]
