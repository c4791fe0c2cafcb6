"""A plan's ties as records, and back."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from clmlc._common.ties import Tie
from clmlc.runtime.artifact.contents import Signature
from clmlc.runtime.artifact.layout import NONE, StartRecord, TieRecord
from clmlc.runtime.artifact.validation import require
from clmlc.runtime.plan import Plan


class Start(NamedTuple):
    """The size of one axis of state that nothing has set yet."""

    size: int
    is_open: bool
    namesake: tuple[str, int] | None = None
    """The input and axis whose size it takes instead, in a run."""


def starts_of(signature: Signature, tie: Tie, given: Container[str]) -> list[Start]:
    """An open size is that of its namesake among the `given` inputs. Failing that it is 0 if the
    output has another name for it, as for a cache's length, and else 1, as for a batch."""
    namesakes = {
        label: (each.name, axis)
        for each in signature.inputs
        if each.name in given
        for axis, label in enumerate(each.shape or ())
        if isinstance(label, str)
    }
    past = next((each.shape for each in signature.inputs if each.name == tie.input), None)
    present = next((each.shape for each in signature.outputs if each.name == tie.output), None)
    later = dict(enumerate(present or ()))

    def start(axis: int, label: int | str | None) -> Start:
        if isinstance(label, int):
            return Start(label, False)
        if axis == tie.axis:
            return Start(0, True)
        is_renamed = label and isinstance(later.get(axis), str) and later[axis] != label
        return Start(0 if is_renamed and tie.axis is None else 1, True, namesakes.get(label or ""))

    return [start(axis, label) for axis, label in enumerate(past or ())]


def tie_records(number: int, plan: Plan, signature: Signature) -> list[TieRecord]:
    outputs, inputs = ([port.name for port in ports] for ports in (plan.outputs, plan.inputs))
    tensors = {port.name for port in plan.inputs if plan.tensors[port.tensor].storage != "host"}
    given = tensors - {tie.input for tie in plan.ties}

    def start_record(start: Start) -> StartRecord:
        name, axis = start.namesake or (None, 0)
        return StartRecord(start.size, start.is_open, inputs.index(name) if name else NONE, axis)

    return [
        TieRecord(
            number,
            outputs.index(tie.output),
            inputs.index(tie.input),
            NONE if tie.axis is None else tie.axis,
            tie.in_place,
            tuple(map(start_record, starts_of(signature, tie, given))),
        )
        for tie in plan.ties
    ]


def read_ties(records: Iterable[TieRecord], plan: Plan) -> tuple[Tie, ...]:
    """Raises ValueError or LookupError unless the records suit `plan`."""
    ties: list[Tie] = []
    for _, output, input_, axis, in_place, _ in records:
        ports = plan.outputs[output], plan.inputs[input_]
        present, past = (plan.tensors[port.tensor] for port in ports)
        is_alike = (present.dtype, len(present.shape)) == (past.dtype, len(past.shape))
        require(is_alike and past.storage == "input", "tied tensors differ")
        require(axis == NONE or axis < len(past.shape), "state grows along no axis")
        appends = axis != NONE and present.storage == "output"
        extends = present.shape[1:] == past.shape[1:] and present.shape >= past.shape
        require(not in_place or (appends and extends), "a tie is malformed")
        ties.append(
            Tie(ports[0].name, ports[1].name, None if axis == NONE else axis, bool(in_place))
        )
    require(len({tie.input for tie in ties}) == len(ties), "an input is tied twice")
    require(len({tie.output for tie in ties}) == len(ties), "an output is tied twice")
    return tuple(ties)


def validate_state(
    records: Iterable[TieRecord], plans: Mapping[int, Plan], signature: Signature
) -> None:
    """`plans` are those of the variants, by number."""
    require(len({_state(plan) for plan in plans.values()}) == 1, "variants differ in state")
    expected = {x for number, plan in plans.items() for x in tie_records(number, plan, signature)}
    require(set(records) == expected, "its state contradicts its signature")


def _state(plan: Plan) -> Sequence[object]:
    dtypes = {port.name: plan.tensors[port.tensor].dtype for port in plan.inputs}
    return tuple((tie.output, tie.input, tie.axis, dtypes[tie.input]) for tie in plan.ties)
