"""Finds the files of this machine's working OpenCL drivers, for the runner to load them too.

Drivers from pip's wheels are registered with no system loader, and there may be no such loader.
"""

import ctypes
import os
import sys

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices.selection import list_devices

_GET_PLATFORM_INFO = 1


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def working_drivers() -> list[str]:
    if sys.platform != "linux":
        return []
    try:
        devices = [each.device for each in list_devices() if each.problem is None]
    except Error:
        return []
    files = dict.fromkeys(_library_of(device.platform) for device in devices)
    return [file for file in files if file and os.pathsep not in file]


def _library_of(platform: cl.Platform) -> str | None:
    """A platform starts with a pointer to its driver's table of functions."""
    table = ctypes.cast(platform.int_ptr, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    info = _SymbolInfo()
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(table[_GET_PLATFORM_INFO]), ctypes.byref(info)):
        return None
    return os.path.abspath(os.fsdecode(info.file))
