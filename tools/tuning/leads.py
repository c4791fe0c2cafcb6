"""Schedules that looked faster when the connection dropped. The next search starts with them.

They were never confirmed, so they lie beside the records, where no compile looks.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from xdsl.utils.exceptions import ParseError

from clmlc._compiling.tuning_records import Record, RecordFile
from clmlc.dialects.compute.printing import schedule_text
from clmlc.errors import Error
from clmlc.passes.compute.schedule import read_schedule
from clmlc.tools.tuning.proposals import Schedules


def record_of(schedules: Schedules, ratio: float) -> Record:
    """`ratio` is the new time over the old."""
    return Record(tuple(map(schedule_text, schedules)), round(1 / ratio, 3))


class Leads:
    def __init__(self, records: RecordFile, kernels: Iterable[str]) -> None:
        """Each model has a file of its own, named after the keys of its `kernels`."""
        search = hashlib.sha256(repr(sorted(kernels)).encode()).hexdigest()[:8]
        self._file = replace(records, path=records.path.with_suffix(f".{search}.leads"))

    def read(self) -> dict[str, Schedules]:
        """By kernel key. Damage only costs the head start."""
        with contextlib.suppress(Error, ParseError):
            found = self._file.read().items()
            return {key: tuple(map(read_schedule, each.schedules)) for key, each in found}
        self.discard()
        return {}

    def add(self, leaders: Mapping[str, tuple[Schedules, float]]) -> None:
        self._file.add({key: record_of(*each) for key, each in leaders.items()})

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._file.path.unlink()
