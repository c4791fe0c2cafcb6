"""The conversation with one `clmlc-run --serve`. Its channel.h and server.c define the lines."""

import base64
import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import IO, TypeVar, cast

from clmlc.errors import Error
from clmlc.tools.remote.errors import DriverLost
from clmlc.tools.remote.transport import Transport, quoted, silence
from clmlc.tools.tables import printable

Result = TypeVar("Result")

_GREETING, _VERSION = b"clmlc-serve", b"1"
_ENDED = b"clmlc-ended"
_STARTER = '"$@"; echo; echo clmlc-ended'
_LINE_BYTES = 3 << 16
_WAKE_SECONDS = 0.1
"""Ctrl-C may go to another thread, and the main one then sees it only when it wakes."""
_CLOSING_SECONDS = 2


@dataclass(frozen=True)
class Answer:
    words: list[str]
    data: bytes


class _Refusal(Error):
    """The runner answered with an error, and goes on."""


class Link:
    """Any other failure closes it. The runner then ends, whatever its driver is doing."""

    def __init__(self, transport: Transport, command: Sequence[str]) -> None:
        self._transport = transport
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            transport.local_command(["sh", "-c", _STARTER, "sh", *command]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._worker: threading.Thread | None = None
        self._last_sign = 0.0
        self._is_closed = False
        try:
            self._patiently(self._await_greeting, transport.timeout)
        except TimeoutError:
            raise transport.lost(silence(transport.timeout).encode()) from None

    @property
    def is_open(self) -> bool:
        return not self._is_closed and self._process.poll() is None

    def ask(
        self, *words: object, data: bytes | memoryview = b"", timeout: float | None = None
    ) -> Answer:
        """Without `words`, only sends `data`, for a later request to take."""
        if self._is_closed:
            raise DriverLost(f"the runner on {self._transport.name} was stopped")
        timeout = min(timeout or self._transport.timeout, self._transport.timeout)
        try:
            return self._patiently(lambda: self._exchange(words, memoryview(data)), timeout)
        except TimeoutError:
            problem = f"the driver on {self._transport.name} hangs, or the connection does"
            raise DriverLost(f"{problem}: {silence(timeout)}") from None

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if self._worker and self._worker.is_alive():
            self._process.kill()  # The worker holds the pipes.
            self._worker.join(_CLOSING_SECONDS)
        if not (self._worker and self._worker.is_alive()):
            with contextlib.suppress(OSError):
                self._requests.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_CLOSING_SECONDS)
            self._answers.close()
            self._complaints.close()
        self._process.kill()
        self._process.wait()

    def _patiently(self, work: Callable[[], Result], timeout: float) -> Result:
        """Pipes have no time limit on every system, so a thread does the work."""
        outcome = Future[Result]()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        self._last_sign = time.monotonic()
        self._worker = threading.Thread(target=attempt, daemon=True)
        try:
            self._worker.start()
            while not wait([outcome], _WAKE_SECONDS).done:
                if time.monotonic() - self._last_sign > timeout:
                    raise TimeoutError
            self._worker.join()
            return outcome.result()
        except _Refusal:
            raise
        except BaseException:
            self.close()
            raise

    def _await_greeting(self) -> None:
        while (words := self._read_line().split())[:1] not in ([_GREETING], [_ENDED]):
            pass  # A login script may print anything.
        if words != [_GREETING, _VERSION]:
            raise Error(
                f"the runner does not start on {self._transport.name}; if CLMLC_RUNNER is set, "
                f"build it for that machine from this version of clmlc{quoted(self._complaint())}"
            )

    def _exchange(self, words: Sequence[object], data: memoryview) -> Answer:
        for start in range(0, len(data), _LINE_BYTES):
            self._write_line(b"data " + base64.b64encode(data[start : start + _LINE_BYTES]))
        if not words:
            return Answer([], b"")
        self._write_line(" ".join(map(str, words)).encode())
        pieces: list[bytes] = []
        while True:
            kind, _, rest = self._read_line().partition(b" ")
            if kind == b"data":
                pieces.append(rest)
            elif kind == b"ok":
                return Answer(rest.decode().split(), b"".join(map(base64.b64decode, pieces)))
            elif kind == b"error":
                lines = b"".join(map(base64.b64decode, pieces)).decode(errors="replace").split("\n")
                raise _Refusal("\n".join(map(printable, lines)))
            elif kind in (b"died", _ENDED):
                cause = rest.decode(errors="replace") or "it was killed"
                problem = f"the runner crashed on {self._transport.name} ({cause})"
                raise DriverLost(problem + quoted(self._complaint()))

    def _write_line(self, line: bytes) -> None:
        # If the other end is gone, what it last said tells why.
        with contextlib.suppress(OSError):
            self._requests.write(line + b"\n")
            self._requests.flush()
        self._last_sign = time.monotonic()

    def _read_line(self) -> bytes:
        line = self._answers.readline()
        if not line.endswith(b"\n"):
            raise self._transport.lost(self._complaint())
        self._last_sign = time.monotonic()
        return line.rstrip()

    def _complaint(self) -> bytes:
        with contextlib.suppress(OSError):
            self._requests.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSING_SECONDS)
        self._complaints.seek(0)
        return self._complaints.read()
