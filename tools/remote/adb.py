"""An Android device that the user's `adb` reaches."""

import os
import shutil
import subprocess
from pathlib import Path

from clmlc.errors import Error
from clmlc.tools.remote.android_sdk import sdk_folders
from clmlc.tools.remote.errors import ConnectionLost
from clmlc.tools.remote.transport import Transport, quoted, silence
from clmlc.tools.tables import printable

_READY = "device"


class Adb(Transport):
    default_folder = "/data/local/tmp/clmlc"
    advice = "check the cable, and that `adb devices` lists it"

    def __init__(self, serial: str, timeout: float) -> None:
        program = _program()
        # Naming it every time keeps a command from going on with another phone.
        serial = _chosen(serial or os.environ.get("ANDROID_SERIAL", ""), _states(program, timeout))
        self._adb = [program, "-s", serial]
        # -T fails on a device too old for shells without a terminal, which would alter the text.
        super().__init__(f"adb:{serial}", [*self._adb, "shell", "-T"], timeout)

    def push(self, source: Path, destination: str) -> None:
        ended = self.run_locally([*self._adb, "push", str(source.absolute()), destination])
        if ended.returncode:
            complaint = quoted(ended.stdout + ended.stderr)
            raise Error(f"cannot write {destination} on {self.name}{complaint}")


def _program() -> str:
    in_sdks = (shutil.which("adb", path=folder / "platform-tools") for folder in sdk_folders())
    program = shutil.which("adb") or next(filter(None, in_sdks), None)
    if program is None:
        raise Error(
            "the program adb was not found; install Android's platform tools, and put them on "
            "PATH or set ANDROID_HOME"
        )
    return program


def _states(program: str, timeout: float) -> dict[str, str]:
    """By serial number."""
    try:
        ended = subprocess.run(
            [program, "devices"], stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise ConnectionLost(f"`adb devices` failed: {silence(timeout)}") from None
    if ended.returncode:
        raise ConnectionLost(f"`adb devices` failed{quoted(ended.stderr)}")
    lines = (line.partition("\t") for line in ended.stdout.decode(errors="replace").splitlines())
    return {serial: state.strip() for serial, is_device, state in lines if is_device}


def _chosen(serial: str, states: dict[str, str]) -> str:
    listing = "".join(f"\n  {printable(f'adb:{x} ({state})')}" for x, state in states.items())
    if not states:
        raise ConnectionLost("adb finds no device; connect the phone, and turn on USB debugging")
    if not serial and len(states) > 1:
        raise Error(f"adb finds several devices; give --device one of these:{listing}")
    serial = serial or next(iter(states))
    if serial not in states:
        raise ConnectionLost(f"adb finds no device {serial!r}; it finds:{listing}")
    if states[serial] != _READY:
        raise ConnectionLost(
            printable(f"adb:{serial} is not ready ({states[serial]}); ")
            + "unlock it and allow USB debugging, or connect it again"
        )
    return serial
