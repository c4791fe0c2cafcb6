"""The tuning records of a remote device, which are kept on this machine."""

import hashlib
import os
import warnings
from pathlib import Path

from clmlc._common.cache import DiskCache
from clmlc._compiling.tuning_records import RecordFile, as_option
from clmlc._serving.preparation import Destination
from clmlc.errors import Error
from clmlc.runtime.devices.facts import DeviceFacts
from clmlc.runtime.devices.targets import is_cpu


def records_of(facts: DeviceFacts) -> RecordFile:
    """The file that the device would have on its own machine, so the two can be exchanged."""
    identity = {
        "platform": facts.platform,
        "name": facts.name.strip(),
        "version": facts.version,
        "driver": facts.driver_version,
    }
    hardware = facts.processor.identity if facts.processor and is_cpu(facts) else ""
    digest = hashlib.sha256(repr((identity, hardware)).encode()).hexdigest()[:16]
    folder = os.environ.get("CLMLC_TUNING_DIR") or DiskCache.from_environment().directory / "tuning"
    return RecordFile(Path(folder, f"{digest}.json"), identity)


def destination_of(facts: DeviceFacts) -> Destination:
    def tuned() -> tuple[str, ...]:
        try:
            return as_option(records_of(facts).read())
        except Error as error:
            warnings.warn(str(error), stacklevel=2)
            return ()

    return Destination(facts, tuned)
