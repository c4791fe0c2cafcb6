"""The environment variables that concern remote devices."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from clmlc._common.spelling import as_whole
from clmlc.errors import Error
from clmlc.runtime.instructions.spelling import SETTING


@dataclass(frozen=True)
class Settings:
    runner: Path | None
    folder: str | None
    timeout: int
    """Seconds without a sign of life."""
    environment: tuple[str, ...]
    """The runner's, as NAME=VALUE."""

    @staticmethod
    def from_environment() -> "Settings":
        runner = os.environ.get("CLMLC_RUNNER")
        passed_on = (
            f"CLMLC_REMOTE_MIB={_number('CLMLC_REMOTE_MIB', 2048, least=0)}",
            # The target is derived here under the same setting.
            f"{SETTING}={os.environ.get(SETTING, '')}",
        )
        return Settings(
            Path(runner) if runner else None,
            os.environ.get("CLMLC_REMOTE_DIR") or None,
            _number("CLMLC_REMOTE_TIMEOUT", 300, least=1),
            (*passed_on, *_assignments("CLMLC_REMOTE_ENV")),
        )


def _number(name: str, default: int, least: int) -> int:
    value = as_whole(os.environ.get(name) or default)
    if not isinstance(value, int) or value < least:
        raise Error(f"{name} is {value!r}; set it to a whole number of {least} or more")
    return value


def _assignments(name: str) -> list[str]:
    text = os.environ.get(name, "")
    try:
        words = shlex.split(text)
    except ValueError:
        words = [""]
    if not all(re.match(r"[A-Za-z_][A-Za-z0-9_]*=", word) for word in words):
        raise Error(f"{name} is {text!r}; set it to words such as LD_LIBRARY_PATH=/vendor/lib64")
    return words
