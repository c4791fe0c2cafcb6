"""Lists the OpenCL devices, best first, and runs a small kernel on each to see if it works."""

import argparse
import contextlib
import json

from clmlc.errors import Error
from clmlc.runtime.devices.drivers import installation_advice
from clmlc.runtime.devices.selection import DeviceInfo, list_devices
from clmlc.runtime.instructions.spelling import PORTABLE
from clmlc.runtime.instructions.table import INSTRUCTIONS
from clmlc.runtime.programs.spellings import choose
from clmlc.tools import options
from clmlc.tools.console import emit
from clmlc.tools.tables import format_table

_FIELDS = ("index", "platform", "name", "kind", "driver_version", "target", "default", "problem")
_HEADINGS = ("index", "platform", "device", "kind", "driver", "instructions", "status")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> None:
    devices = list_devices()
    if arguments.format == "json":
        records = [
            {field: getattr(device, field) for field in _FIELDS} | {"instructions": _forms(device)}
            for device in devices
        ]
        text = json.dumps(records, indent=1)
    else:
        rows = [
            (
                str(device.index),
                device.platform,
                device.name,
                device.kind,
                device.driver_version,
                ", ".join(filter(None, _forms(device).values())),
                device.problem or ("works, default" if device.default else "works"),
            )
            for device in devices
        ]
        text = format_table(_HEADINGS, rows)
    emit(f"{text}\n", arguments.output)
    if all(device.problem for device in devices):
        raise Error(f"none of these devices works.\n{installation_advice()}")


def _forms(device: DeviceInfo) -> dict[str, str | None]:
    """How it spells each optional instruction. None if it could not run a program that has one."""
    forms: dict[str, str | None] = {each.name: None for each in INSTRUCTIONS}
    for instruction in () if device.problem else INSTRUCTIONS:
        with contextlib.suppress(Error):
            spelling = choose(instruction, device.device)
            forms[instruction.name] = spelling.name if spelling else PORTABLE
    return forms
