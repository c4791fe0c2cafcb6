"""Chooses a device's spelling of each optional instruction that a program uses."""

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices.drivers import load_drivers
from clmlc.runtime.devices.selection import describe, devices_of
from clmlc.runtime.devices.targets import build_options, offers_of, source_guard
from clmlc.runtime.devices.verdicts import probe
from clmlc.runtime.instructions.spelling import (
    PORTABLE,
    SELF_TEST_ITEMS,
    SETTING,
    Instruction,
    Spelling,
)
from clmlc.runtime.instructions.table import INSTRUCTIONS, allowed, candidates

_FAILURE_LIFETIME_SECONDS = 24 * 3600


class Spellings:
    """Those of one device. Nothing is tried before a program needs it."""

    def __init__(self, device: cl.Device) -> None:
        self._device = device
        self._guard = source_guard(device)
        self._sources: dict[str, str] = {}

    def complete(self, source: str) -> str:
        """The program, after the spellings that it can use."""
        used = [each for each in INSTRUCTIONS if each.prefix in source]
        for instruction in used:
            if instruction.prefix not in self._sources:
                spelling = choose(instruction, self._device)
                self._sources[instruction.prefix] = spelling.source if spelling else ""
        return "".join([self._guard, *(self._sources[each.prefix] for each in used), source])


def choose(instruction: Instruction, device: cl.Device) -> Spelling | None:
    """The first spelling that passes the self-test, or None for the portable form."""
    names = allowed(instruction)
    is_forced, problem = PORTABLE not in names, "it lacks the instruction"
    for spelling in candidates(instruction, offers_of(device)):
        problem = _problem(spelling.source + instruction.self_test, device, retry=is_forced)
        if problem is None:
            return spelling
    if is_forced:
        raise Error(
            f"{describe(device)} cannot use {' or '.join(sorted(names))}: {problem}; "
            f"unset {SETTING}, or set it to {PORTABLE}"
        )
    return None


def _problem(test: str, device: cl.Device, *, retry: bool) -> str | None:
    drivers, platform = load_drivers(), device.platform
    # By name, because a sub-device is not among its platform's devices.
    names = [each.name for each in devices_of(platform)]
    if device.name not in names:
        return "its platform does not list it"
    place = [platform.name, platform.version, str(names.index(device.name))]
    return probe(
        [*place, source_guard(device) + test, build_options(device), str(SELF_TEST_ITEMS)],
        drivers.settings,
        (drivers.state, device.name, device.driver_version),
        retry=retry,
        failure_seconds=_FAILURE_LIFETIME_SECONDS,
        if_untried="no process could be started to test it",
    )
