"""A remote machine with the runner on it, and the devices that it has."""

import json
from dataclasses import dataclass, replace

from clmlc._common.records import from_json_data
from clmlc.runtime.devices.facts import DeviceFacts
from clmlc.runtime.devices.processor import Processor
from clmlc.tools.remote.adb import Adb
from clmlc.tools.remote.address import Address
from clmlc.tools.remote.link import Link
from clmlc.tools.remote.runner import install_runner
from clmlc.tools.remote.settings import Settings
from clmlc.tools.remote.ssh import Ssh


class Machine:
    def __init__(self, address: Address) -> None:
        settings = Settings.from_environment()
        kind = Adb if address.transport == "adb" else Ssh
        self._transport = kind(address.host, settings.timeout)
        self.name = self._transport.name
        folder, runner = install_runner(self._transport, settings)
        # `env` would take a program whose path has a "=" for one more variable.
        self._command = ["env", *settings.environment, "sh", "-c", 'exec "$@"', "sh"]
        self._command += [f"{folder}/{runner}", "--serve", f"--cache={folder}/cache"]
        self._command += [f"--device={address.device}"] if address.device else []
        self._link: Link | None = None

    def link(self) -> Link:
        """To a new runner, which holds no model, if the last one has ended."""
        if self._link is None or not self._link.is_open:
            self.close()
            self._link = Link(self._transport, self._command)
        return self._link

    def devices(self) -> list["RemoteDevice"]:
        """Those that the address allows, best first. There is at least one."""
        return [
            RemoteDevice(self, *each) for each in read_inventory(self.link().ask("devices").data)
        ]

    def close(self) -> None:
        if self._link is not None:
            self._link.close()


@dataclass(frozen=True)
class RemoteDevice:
    machine: Machine
    index: int
    facts: DeviceFacts


def read_inventory(text: bytes) -> list[tuple[int, DeviceFacts]]:
    """The index and the facts of each device in what `clmlc-run --devices` prints."""
    data = json.loads(text.decode(errors="replace"))
    processor = from_json_data(Processor, data["processor"])
    return [
        (each["index"], replace(from_json_data(DeviceFacts, each), processor=processor))
        for each in data["devices"]
    ]
