"""SIGTERM and SIGHUP end Python at once, without running any `finally` block."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator

_SIGACTION_BYTES = 256
"""More than `struct sigaction` takes on any system."""

_cleanups: list[tuple[int, Callable[[], object]]] = []
"""Each with the process that asked for it, since a fork inherits the list."""


@contextlib.contextmanager
def on_termination(cleanup: Callable[[], object]) -> Generator[None]:
    """Calls `cleanup` if such a signal ends the process during the block.

    A signal that the application handles or ignores is left alone. Only the main thread can catch
    one, and only for the block, so that a driver that hangs later can still be stopped.
    """
    entry = os.getpid(), cleanup
    _cleanups.append(entry)
    with contextlib.ExitStack() as handlers:
        handlers.callback(_cleanups.remove, entry)
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    handlers.enter_context(_catching(number))
        yield


@contextlib.contextmanager
def _catching(number: int) -> Generator[None]:
    # Native code, such as a driver's compiler, may have a handler that Python does not know of.
    sigaction = ctypes.CDLL(None).sigaction
    native = ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(number, None, native)

    def restore() -> None:
        signal.signal(number, signal.SIG_DFL)
        sigaction(number, native, None)

    def clean_up_and_end(*_: object) -> None:
        for process, cleanup in reversed(_cleanups):
            if process == os.getpid():
                with contextlib.suppress(OSError):
                    cleanup()
        restore()
        signal.raise_signal(number)

    signal.signal(number, clean_up_and_end)
    try:
        yield
    finally:
        restore()
