"""Lists the OpenCL devices, best first, and runs a small kernel on each to see if it works."""

import argparse
import json

from clmlc.errors import Error
from clmlc.runtime.devices.drivers import installation_advice
from clmlc.runtime.devices.selection import list_devices
from clmlc.tools import options
from clmlc.tools.console import emit
from clmlc.tools.tables import format_table

_FIELDS = ("index", "platform", "name", "kind", "driver_version", "target", "default", "problem")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> None:
    devices = list_devices()
    if arguments.format == "json":
        records = [{field: getattr(device, field) for field in _FIELDS} for device in devices]
        text = json.dumps(records, indent=1)
    else:
        rows = [
            (
                str(device.index),
                device.platform,
                device.name,
                device.kind,
                device.driver_version,
                device.problem or ("works, default" if device.default else "works"),
            )
            for device in devices
        ]
        text = format_table(("index", "platform", "device", "kind", "driver", "status"), rows)
    emit(f"{text}\n", arguments.output)
    if all(device.problem for device in devices):
        raise Error(f"none of these devices works.\n{installation_advice()}")
