"""A machine that the user's `ssh` reaches, with that program's configuration, keys and agent."""

import shutil
from pathlib import Path

from clmlc.errors import Error
from clmlc.tools.remote.transport import Transport


class Ssh(Transport):
    default_folder = ".cache/clmlc/remote"

    def __init__(self, host: str, timeout: float) -> None:
        program = shutil.which("ssh")
        if program is None:
            raise Error("the program ssh was not found; install OpenSSH's client")
        name = host if host.startswith("ssh://") else f"ssh:{host}"
        super().__init__(name, [program, "-T", "--", host], timeout)
        self.advice = f"check that `ssh {host}` works"

    def push(self, source: Path, destination: str) -> None:
        with source.open("rb") as file:
            self.run(["sh", "-c", 'cat > "$1"', "sh", destination], f"write {destination}", file)
