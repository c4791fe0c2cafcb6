"""Lists OpenCL devices, and chooses one that works."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import pyopencl as cl

from clmlc.errors import Error
from clmlc.runtime.devices.drivers import (
    Drivers,
    installation_advice,
    is_intel_cpu,
    is_pocl,
    load_drivers,
    require_same_process,
)
from clmlc.runtime.devices.facts import AnyDevice, platform_name
from clmlc.runtime.devices.pocl_cache import pocl_cache_problem
from clmlc.runtime.devices.rules import MISMATCHED_POCL
from clmlc.runtime.devices.targets import has_own_memory, is_cpu, source_guard, target_for
from clmlc.runtime.devices.verdicts import probe

DeviceChoice = str | int | cl.Device | cl.Context | cl.CommandQueue | None


@dataclass(frozen=True)
class DeviceInfo:
    """A row of `clmlc devices`."""

    index: int
    platform: str
    name: str
    kind: str
    driver_version: str
    target: str
    problem: str | None
    """Why the device cannot be used."""
    default: bool
    device: cl.Device


def list_devices() -> list[DeviceInfo]:
    """Every device, best first, each one tried out. Raises an error if there is none."""
    drivers = load_drivers()
    devices = _ranked_devices(drivers)
    if not devices:
        raise _no_device(drivers, [])
    problems = [_problem(drivers, device, retry=True) for device in devices]
    default = None
    with contextlib.suppress(Error):
        default = select_device()
    return [
        DeviceInfo(
            index,
            device.platform.name,
            device.name.strip(),
            "cpu" if is_cpu(device) else "gpu",
            device.driver_version,
            target_for(device).name,
            problem,
            device == default,
            device,
        )
        for index, (device, problem) in enumerate(zip(devices, problems, strict=True))
    ]


def select_device(choice: DeviceChoice = None) -> cl.Device:
    """The best working device among those that `choice` or else the environment allows."""
    if isinstance(choice, cl.Device):
        return choice
    if isinstance(choice, cl.CommandQueue):
        return choice.device
    if isinstance(choice, cl.Context):
        return choice.devices[0]
    choice = os.environ.get("CLMLC_DEVICE", "").strip() or None if choice is None else choice
    drivers = load_drivers()
    candidates = _ranked_devices(drivers)
    setting = os.environ.get("PYOPENCL_CTX")
    if candidates and choice is not None:
        candidates = _matching(choice, candidates)
    elif candidates and setting:
        candidates = _matching_pyopencl(setting, drivers)
    failures: list[str] = []
    for device in candidates:
        problem = _problem(drivers, device, retry=device is candidates[-1])
        if problem is None:
            require_same_process(device, drivers.process)
            return device
        failures.append(f"{describe(device)}: {problem}")
    raise _no_device(drivers, failures)


def describe(device: AnyDevice) -> str:
    return f"{device.name.strip()} ({platform_name(device)})"


def devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:
        return []


def _ranked_devices(drivers: Drivers) -> list[cl.Device]:
    devices = [device for platform in drivers.platforms for device in devices_of(platform)]
    return sorted(devices, key=lambda device: (_rank(device), device.platform.name))


def _rank(device: cl.Device) -> int:
    """GPUs with memory of their own, other GPUs, Intel's CPU runtime, PoCL, and then the rest."""
    kind = device.type & ~cl.device_type.DEFAULT
    if kind == cl.device_type.GPU:
        return 0 if has_own_memory(device) else 1
    if is_intel_cpu(device):
        return 2
    return 3 if is_pocl(device) else 4


def _matching(choice: object, devices: list[cl.Device]) -> list[cl.Device]:
    if isinstance(choice, bool) or not isinstance(choice, str | int):
        raise Error(f"device must be a name, an index or a pyopencl object, not {choice!r}")
    text = str(choice).lower()
    if text.isdecimal() and int(text) < len(devices):
        return [devices[int(text)]]
    if isinstance(choice, str) and not (text.isdecimal() and len(text) < 3):
        # Platforms come first: PoCL names its device after the processor, which may be Intel's.
        for matches in (
            [d for d in devices if text == ("cpu" if is_cpu(d) else "gpu")],
            [d for d in devices if text in d.platform.name.lower()],
            [d for d in devices if text in f"{d.name} {d.version}".lower()],
        ):
            if matches:
                return matches
    listing = "".join(f"\n  {index}: {describe(device)}" for index, device in enumerate(devices))
    raise Error(f"no device matches {choice!r}; give an index or part of a name:{listing}")


def _matching_pyopencl(setting: str, drivers: Drivers) -> list[cl.Device]:
    """Reads PLATFORM[:DEVICE], each an index in the loader's order or part of a name."""

    def positions(part: str, names: Sequence[str]) -> list[int]:
        if part.isdecimal() and int(part) < len(names):
            return [int(part)]
        return [position for position, name in enumerate(names) if part.lower() in name.lower()]

    platform_part, _, device_part = setting.partition(":")
    matches: list[cl.Device] = []
    for position in positions(platform_part, [platform.name for platform in drivers.platforms]):
        devices = devices_of(drivers.platforms[position])
        chosen = positions(device_part.partition(",")[0], [device.name for device in devices])
        matches += [devices[index] for index in chosen]
    if not matches:
        names = ", ".join(f"{i}: {platform.name}" for i, platform in enumerate(drivers.platforms))
        raise Error(f"PYOPENCL_CTX={setting!r} matches no device; the platforms are {names}")
    return matches


def _problem(drivers: Drivers, device: cl.Device, *, retry: bool) -> str | None:
    if is_pocl(device) and (no_room := pocl_cache_problem()):
        return no_room
    platform = device.platform
    arguments = [platform.name, platform.version, str(devices_of(platform).index(device))]
    state = (drivers.state, device.name, device.driver_version)
    problem = probe([*arguments, source_guard(device)], drivers.settings, state, retry=retry)
    if problem and is_pocl(device) and not shutil.which("ld"):
        return "it needs the linker `ld`; install binutils"
    # The probe reports only the start of a long message.
    return MISMATCHED_POCL if problem and MISMATCHED_POCL[:40] in problem else problem


def _no_device(drivers: Drivers, failures: list[str]) -> Error:
    failures = failures + [f"{library}: {problem}" for library, problem in drivers.broken.items()]
    details = "".join(f"\n  {failure}" for failure in failures)
    if no_room := pocl_cache_problem():
        advice = "" if no_room in details else f"\n{no_room}"
    else:
        advice = f"\n{installation_advice()}"
    return Error(f"no working OpenCL device was found.{details}{advice}")
