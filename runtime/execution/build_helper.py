"""The program that `parallel_build` starts. It reads its share, as an artifact, from its input."""

import sys

from clmlc.runtime.artifact.reader import read_artifact
from clmlc.runtime.devices.drivers import load_drivers
from clmlc.runtime.devices.selection import devices_of
from clmlc.runtime.execution.engine import Engine
from clmlc.runtime.execution.parallel_build import warm_up


def main(platform_version: str, device_name: str) -> None:
    _, (variant,) = read_artifact(memoryview(sys.stdin.buffer.read()), "the job")
    platforms = (each for each in load_drivers().platforms if each.version == platform_version)
    devices = (device for platform in platforms for device in devices_of(platform))
    device = next(device for device in devices if device.name == device_name)
    warm_up(Engine(device), variant.plan)


if __name__ == "__main__":
    main(*sys.argv[1:])
