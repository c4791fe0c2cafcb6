"""The program that `Helpers` starts. It reads its share, as an artifact, from its input."""

import os
import sys

from clmlc.runtime.artifact.reader import read_artifact
from clmlc.runtime.devices.drivers import load_drivers
from clmlc.runtime.devices.selection import devices_of
from clmlc.runtime.execution.engine import Engine
from clmlc.runtime.execution.parallel_build import warm_up


def main(platform_version: str, device_name: str) -> None:
    platforms = (each for each in load_drivers().platforms if each.version == platform_version)
    devices = (device for platform in platforms for device in devices_of(platform))
    device = next(device for device in devices if device.name == device_name)
    engine, given = Engine(device), sys.stdin.buffer
    _, (variant,) = read_artifact(memoryview(given.read(int(given.readline()))), "the job")
    warm_up(engine, variant.plan)
    os._exit(0)  # Its parent is waiting, and unloading a driver is slow.


if __name__ == "__main__":
    main(*sys.argv[1:])
