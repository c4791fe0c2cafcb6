"""Writes files so that a crash, a signal or a full disk leaves the old contents whole."""

import contextlib
import os
import shutil
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

from clmlc._common.termination import on_termination
from clmlc.errors import Error

TEMPORARY_SUFFIX = ".partial"


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], *, durable: bool = True) -> Generator[BinaryIO]:
    """A file that replaces `path` when the block ends. `durable` also survives a power cut."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            with open(path, "wb") as stream:  # A pipe or a device must not be renamed over.
                yield stream
        else:
            yield from _write_and_rename(Path(os.path.realpath(path)), durable)
    except OSError as error:
        raise Error(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None


def _write_and_rename(path: Path, durable: bool) -> Generator[BinaryIO]:
    temporary = path.with_name(f".{path.name[:32]}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
    with on_termination(temporary.unlink):
        try:
            with open(temporary, "xb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            with contextlib.suppress(OSError):
                shutil.copymode(path, temporary)
            os.replace(temporary, path)
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()
