"""Keeps one connection to each machine while a command runs, however many sessions it opens."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clmlc.tools.remote.address import Address, address_of

if TYPE_CHECKING:
    from clmlc.runtime.devices.facts import DeviceFacts
    from clmlc.tools.remote.machine import Machine, RemoteDevice

_machines: dict[Address, Machine] = {}


def remote_devices(choice: object) -> list[RemoteDevice]:
    """Those that a `--device` allows, best first. Empty if it is for this machine."""
    address = address_of(choice)
    if address is None:
        return []
    if address not in _machines:
        from clmlc.tools.remote.machine import Machine

        _machines[address] = Machine(address)
    return _machines[address].devices()


def remote_device(choice: object) -> RemoteDevice | None:
    return next(iter(remote_devices(choice)), None)


def remote_facts(choice: object) -> DeviceFacts | None:
    """To compile for."""
    device = remote_device(choice)
    return device and device.facts


def disconnect() -> None:
    while _machines:
        _machines.popitem()[1].close()
