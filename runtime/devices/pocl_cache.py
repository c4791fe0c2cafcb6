"""PoCL compiles through files, and aborts the process if it cannot write one."""

import atexit
import contextlib
import errno
import os
import shutil
import sys
import tempfile

_FREE_MIB = 16
_LARGEST_FILE_BYTES = 1 << 20


def give_pocl_a_cache() -> None:
    """Moves PoCL's files to a temporary folder if its own will not do."""
    if pocl_cache_problem() is None:
        return
    with contextlib.suppress(OSError):
        directory = tempfile.mkdtemp(prefix="clmlc-pocl-")
        atexit.register(_remove, directory, os.getpid())
        _require_room(directory)
        os.environ["POCL_CACHE_DIR"] = directory


def pocl_cache_problem() -> str | None:
    """Why PoCL could not compile now, if it could not."""
    if sys.platform == "win32":
        return None
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = os.environ.get("POCL_CACHE_DIR") or os.path.join(home, "pocl")
    try:
        _require_room(directory)
    except OSError as error:
        return (
            f"PoCL cannot write its files in {directory}: {error.strerror}; "
            f"free {_FREE_MIB} MiB there, or set POCL_CACHE_DIR to another folder"
        )
    return None


def _require_room(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if shutil.disk_usage(directory).free < _FREE_MIB << 20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    # Only a write shows a quota, or a limit on the size of files.
    with tempfile.TemporaryFile(dir=directory) as file:
        file.seek(_LARGEST_FILE_BYTES - 1)
        file.write(b"\0")


def _remove(directory: str, owner: int) -> None:
    if os.getpid() == owner:  # A fork that exits must leave it to its parent.
        shutil.rmtree(directory, ignore_errors=True)
