"""Reads `adb[:SERIAL][/DEVICE]` and `ssh:HOST[/DEVICE]`."""

import re
from dataclasses import dataclass

from clmlc.errors import Error

_FORM = re.compile(r"(adb|ssh)(?::((?://)?[^/]*))?(?:/(.*))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Address:
    transport: str
    host: str
    """Or the serial number, which is empty for the only phone."""
    device: str
    """As `--device` chooses among a machine's own. Empty for the best."""


def address_of(choice: object) -> Address | None:
    """None if `choice` is for a device in this machine."""
    match = _FORM.fullmatch(choice.strip()) if isinstance(choice, str) else None
    if match is None:
        return None
    transport, host, device = match[1].lower(), match[2] or "", match[3] or ""
    name = host.removeprefix("//")
    if transport == "ssh" and not name:
        raise Error("--device ssh needs a host, as in ssh:board or ssh:user@192.168.1.5")
    if name.startswith("-") or not name.isprintable():
        raise Error(f"{name!r} cannot be a host or a serial number; check --device")
    is_uri = transport == "ssh" and host != name
    return Address(transport, f"ssh:{host}" if is_uri else name, device)
