"""Runs commands on another machine, through a program that the user has set up."""

import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from clmlc.errors import Error
from clmlc.tools.remote.errors import ConnectionLost
from clmlc.tools.tables import printable

# Neither program's own status will do: adb's is 0 when the connection drops, and ssh's failures
# look like a command's. A login script may also print before the command does.
_START, _STATUS = "clmlc-start\n", "\nclmlc-status "
_FRAMED = r'echo clmlc-start; "$@"; printf "\nclmlc-status %d\n" $?'
_LINES_QUOTED = 12


class Transport(ABC):
    default_folder: str
    advice: str
    """What to check when the machine cannot be reached."""

    def __init__(self, name: str, shell: Sequence[str], timeout: float) -> None:
        """`shell` is the start of a local command, whose last argument the remote shell reads."""
        self.name, self.timeout = name, timeout
        self._shell = shell

    def local_command(self, command: Sequence[str]) -> list[str]:
        return [*self._shell, shlex.join(command)]

    def run(self, command: Sequence[str], purpose: str, data: IO[bytes] | None = None) -> str:
        """Its output. `purpose` completes "cannot"."""
        ended = self.run_locally(self.local_command(["sh", "-c", _FRAMED, "sh", *command]), data)
        # adb on Windows writes its output as text.
        text = ended.stdout.decode(errors="replace").replace("\r\n", "\n")
        output, has_ended, status = text.partition(_START)[2].rpartition(_STATUS)
        if not (has_ended and "\n" in status):
            raise self.lost(ended.stderr)
        if int(status.partition("\n")[0]):
            raise Error(f"cannot {purpose} on {self.name}{quoted(ended.stderr)}")
        return output

    @abstractmethod
    def push(self, source: Path, destination: str) -> None:
        """A failure may leave part of the file."""

    def lost(self, complaint: bytes) -> ConnectionLost:
        return ConnectionLost(f"no connection to {self.name}; {self.advice}{quoted(complaint)}")

    def run_locally(
        self, command: Sequence[str], data: IO[bytes] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                command, stdin=data or subprocess.DEVNULL, capture_output=True, timeout=self.timeout
            )
        except subprocess.TimeoutExpired:
            raise self.lost(silence(self.timeout).encode()) from None


def silence(seconds: float) -> str:
    return f"there was no answer in {seconds:.0f} s (see CLMLC_REMOTE_TIMEOUT)"


def quoted(complaint: bytes) -> str:
    """The end of what a program said, to follow a message."""
    lines = filter(None, map(str.strip, complaint.decode(errors="replace").splitlines()))
    return "".join(f"\n  {printable(line)}" for line in list(lines)[-_LINES_QUOTED:])
