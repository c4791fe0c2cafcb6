"""clmlc_native.h, the interface of an exported CLML library, in ctypes."""

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_size_t, c_uint64, c_void_p

from clmlc.errors import Error

ABI = 1


class Note(Structure):
    _fields_ = (("text", ctypes.c_char * 512),)

    def __str__(self) -> str:
        return self.text.decode(errors="replace")


class Constant(Structure):
    _fields_ = (("key", c_char_p), ("data", c_void_p), ("size", c_size_t))


class Request(Structure):
    _fields_ = (
        ("graph", c_char_p),
        ("inputs", POINTER(c_void_p)),
        ("input_count", c_size_t),
        ("outputs", POINTER(c_void_p)),
        ("output_count", c_size_t),
        ("constants", POINTER(Constant)),
        ("constant_count", c_size_t),
    )


class TimedRow(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("nodes", POINTER(c_char_p)),
        ("node_count", c_size_t),
        ("start_ns", c_uint64),
        ("duration_ns", c_uint64),
        ("flops", c_uint64),
        ("bytes", c_uint64),
        ("is_copy", c_bool),
    )


_NOTE = POINTER(Note)
_ROWS = POINTER(POINTER(TimedRow))


class Api(Structure):
    _fields_ = (
        ("open", CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_bool, _NOTE)),
        ("prepare", CFUNCTYPE(c_void_p, c_void_p, POINTER(Request), _NOTE)),
        ("run", CFUNCTYPE(c_bool, c_void_p, _NOTE)),
        ("profile", CFUNCTYPE(c_bool, c_void_p, _ROWS, POINTER(c_size_t), _NOTE)),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("close", CFUNCTYPE(None, c_void_p)),
    )


def load_api(path: str | os.PathLike[str]) -> Api:
    """Raises OSError if the library exists and cannot be linked, as on a driver without CLML."""
    if not os.path.isfile(path):
        raise Error(f"there is no CLML library at {os.fspath(path)}; build it with -DCLML_SDK")
    get_api = getattr(ctypes.CDLL(os.path.abspath(path)), "clmlc_native_get_api", None)
    if get_api is not None:
        get_api.restype = POINTER(Api)
        if api := get_api(ABI):
            return api.contents
    raise Error(f"{os.fspath(path)} is no CLML library for this clmlc; export and build it again")
