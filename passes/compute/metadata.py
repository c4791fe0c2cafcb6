"""What an op carries besides its meaning, and how that follows the op's work to other ops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Operation

from clmlc.dialects.provenance import ORIGIN, Origin, origin_of, set_origin
from clmlc.passes.device.annotations import FIXED

_OF_THE_RESULT = (ORIGIN, FIXED)
"""These speak of one tensor, so they do not pass to an op that computes another."""


@dataclass(frozen=True)
class Metadata:
    nodes: tuple[tuple[str, str], ...] = ()
    """The ONNX nodes, as in `Origin`."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict[str, Attribute])
    location: LocationAttr = field(default_factory=UnknownLoc)

    @staticmethod
    def of(op: Operation) -> Metadata:
        attributes = {k: v for k, v in op.attributes.items() if k not in _OF_THE_RESULT}
        return Metadata(origin_of(op).nodes, attributes, op.location)

    @staticmethod
    def merged(parts: Sequence[Metadata]) -> Metadata:
        """For an op that does the work of several, which are given in the order of execution."""
        if len(parts) < 2:
            return parts[0] if parts else Metadata()
        values: dict[str, list[Attribute]] = {}
        for part in parts:
            for name, value in part.attributes.items():
                values.setdefault(name, []).append(value)
        known = (x.location for x in reversed(parts) if not isinstance(x.location, UnknownLoc))
        return Metadata(
            tuple(dict.fromkeys(node for part in parts for node in part.nodes)),
            {name: _joined(each) for name, each in values.items()},
            next(known, parts[-1].location),
        )

    def attach(self, op: Operation, value_name: str = "", *later: str) -> None:
        set_origin(op, Origin(self.nodes, value_name, later if any(later) else ()))
        op.attributes.update(self.attributes)
        op.location = self.location


def _joined(values: Sequence[Attribute]) -> Attribute:
    """Values that differ become one flat array, so that merging again and again adds no depth."""
    if all(value == values[0] for value in values):
        return values[0]
    return ArrayAttr(dict.fromkeys(each for value in values for each in _elements(value)))


def _elements(value: Attribute) -> Iterable[Attribute]:
    return cast(ArrayAttr[Attribute], value) if isinstance(value, ArrayAttr) else (value,)
