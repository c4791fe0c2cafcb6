"""Runs the probe in a child process, and remembers what it found."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from clmlc._common.cache import DiskCache, cache_key

_TIMEOUT_SECONDS = 60
_FAILURE_LIFETIME_SECONDS = 600

_passed: set[tuple[DiskCache, str]] = set()
"""Without a disk cache, this keeps every session from probing the same driver again."""


def probe(
    arguments: Sequence[str],
    settings: Mapping[str, str],
    state: object,
    *,
    retry: bool = False,
    failure_seconds: float | None = None,
    if_untried: str | None = None,
) -> str | None:
    """What goes wrong in the probe, if anything, with `settings` added to its environment.

    A success stands until `state` changes. A failure soon expires, and `retry` ignores it.
    `if_untried` is the answer where no process can be started.
    """
    if not can_start_python():
        return if_untried
    cache = DiskCache.from_environment()
    key = cache_key("probe", list(arguments), state)
    if (cache, key) in _passed:
        return None
    if stored := cache.get(key):
        problem, when = json.loads(stored)
        lifetime = failure_seconds or _FAILURE_LIFETIME_SECONDS
        if problem is None or (not retry and time.time() - when < lifetime):
            return problem
    try:
        problem = _run_child(arguments, settings)
    except OSError:
        return if_untried
    cache.put(key, json.dumps([problem, time.time()]).encode())
    if problem is None:
        _passed.add((cache, key))
    return problem


def can_start_python() -> bool:
    """Frozen and embedded applications have no interpreter to start."""
    name = os.path.basename(sys.executable or "").lower()
    return name.startswith(("python", "pypy")) and not getattr(sys, "frozen", False)


def child_environment() -> dict[str, str]:
    """In this a child finds the same packages, and NumPy starts no threads."""
    path = os.pathsep.join(filter(None, sys.path))
    return {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}


def _run_child(arguments: Sequence[str], settings: Mapping[str, str]) -> str | None:
    environment = {
        **child_environment(),
        "PYOPENCL_NO_CACHE": "1",
        "POCL_KERNEL_CACHE": "0",  # A cached kernel would hide a missing linker.
    }
    program = str(Path(__file__).with_name("probe.py"))
    try:
        child = subprocess.run(
            [sys.executable, "-P", program, json.dumps(settings), *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it did not answer within {_TIMEOUT_SECONDS} s"
    if child.returncode == 0:
        return None
    lines = child.stderr.decode(errors="replace").strip().splitlines()
    last_words = f": {lines[-1].strip()[:200]}" if lines else ""
    if child.returncode < 0:
        return f"it crashed ({signal.strsignal(-child.returncode)}){last_words}"
    return f"it failed{last_words}"
