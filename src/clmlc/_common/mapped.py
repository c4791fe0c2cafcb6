"""Large arrays as read-only maps of files, so that they take memory only while they are read."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
import tempfile
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

LARGE_BYTES = 256 << 10
"""A smaller array is not worth a file."""
PIECE_BYTES = 2 << 20

_CAN_MAP = hasattr(mmap, "MADV_DONTNEED")
_MAP_FAILED = ctypes.c_void_p(-1).value


class FileMap:
    """Unlike `mmap.mmap`, this holds no descriptor: a model may have more tensors than that."""

    def __init__(self, file: BinaryIO, size: int, is_private: bool) -> None:
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == _MAP_FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, _libc().munmap, address, size).atexit = False
        self.address: int = address
        self.size = size
        self.is_private = is_private
        """Whether the file has no name, so that nothing can change it."""
        self.identity = object()
        self.digests: dict[Hashable, str] = {}
        self.derived: dict[Hashable, Array] = {}
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, True),
        }


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    span = [ctypes.c_void_p, ctypes.c_size_t]
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [*span, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.munmap.argtypes = span
    libc.madvise.argtypes = [*span, ctypes.c_int]
    return libc


def map_of(array: Array | memoryview) -> FileMap | None:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, FileMap) else None


def mapped_file(file: BinaryIO) -> Array:
    """The bytes of a file that will not be written to while they are in use."""
    if _CAN_MAP:
        with contextlib.suppress(OSError):  # Empty files, and some file systems, cannot be mapped.
            return np.asarray(FileMap(file, os.fstat(file.fileno()).st_size, is_private=False))
    return np.frombuffer(file.read(), np.uint8)


def spool(size: int, make_pieces: Callable[[], Iterable[Array | bytes]]) -> Array:
    """The `size` bytes of the pieces, read-only, in a file without a name if they are many."""
    if _CAN_MAP and size >= LARGE_BYTES:
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=_spool_folder()) as file:
            file.writelines(_bytes(piece).data for piece in make_pieces())
            file.flush()
            assert file.tell() == size, "the pieces do not have the promised size"
            return np.asarray(FileMap(file, size, is_private=True))
    result, start = np.empty(size, np.uint8), 0
    for piece in map(_bytes, make_pieces()):
        result[start : start + piece.size] = piece
        start += piece.size
    result.flags.writeable = False
    return result


def _spool_folder() -> str | None:
    # Many systems keep /tmp in memory.
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None


def _bytes(piece: Array | bytes) -> Array:
    if isinstance(piece, bytes):
        return np.frombuffer(piece, np.uint8)
    return np.ascontiguousarray(piece).reshape(-1).view(np.uint8)


def is_spooled(array: Array) -> bool:
    file_map = map_of(array)
    return file_map is not None and file_map.is_private


def spooled(array: Array) -> Array:
    """The elements, row-major and read-only, where nothing can change them."""
    if is_spooled(array) and array.flags.c_contiguous:
        return array
    return spool(array.nbytes, lambda: pieces(array)).view(array.dtype).reshape(array.shape)


def pieces(array: Array) -> Iterator[Array]:
    """The row-major bytes, a few at a time. Mapped pages are given back once they are read."""
    if array.nbytes <= PIECE_BYTES:
        yield _bytes(array)
    elif array.flags.c_contiguous:
        flat = _bytes(array)
        for start in range(0, flat.size, PIECE_BYTES):
            yield flat[start : start + PIECE_BYTES]
            release(flat[start : start + PIECE_BYTES])
    else:
        rows = max(1, PIECE_BYTES // (math.prod(array.shape[1:]) * array.itemsize))
        for start in range(0, len(array), rows):
            yield _bytes(array[start : start + rows])
    release(array)


def read_through(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """The same bytes, with mapped chunks as their `pieces`."""
    for chunk in chunks:
        if isinstance(chunk, memoryview) and map_of(chunk) is not None:
            yield from (piece.data for piece in pieces(np.frombuffer(chunk, np.uint8)))
        else:
            yield chunk


def crc32(chunks: Iterable[bytes | memoryview]) -> int:
    checksum = 0
    for chunk in read_through(chunks):
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def release(array: Array) -> None:
    """Gives back the pages of a mapped array. Reading it brings them in again."""
    if (file_map := map_of(array)) is not None and array.size:
        low, high = np.lib.array_utils.byte_bounds(array)
        # A read maps the neighbouring pages too, as far as one page table reaches.
        low = max(low - low % PIECE_BYTES, file_map.address)
        high = min(high + -high % PIECE_BYTES, file_map.address + file_map.size)
        _libc().madvise(low, high - low, mmap.MADV_DONTNEED)
