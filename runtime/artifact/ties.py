"""A plan's ties as records, and back."""

from collections.abc import Iterable, Sequence

from clmlc._common.ties import Tie
from clmlc.runtime.artifact.layout import NONE, TieRecord
from clmlc.runtime.artifact.validation import require
from clmlc.runtime.plan import Plan


def tie_records(number: int, plan: Plan) -> list[TieRecord]:
    outputs, inputs = ([port.name for port in ports] for ports in (plan.outputs, plan.inputs))
    return [
        TieRecord(
            number,
            outputs.index(tie.output),
            inputs.index(tie.input),
            NONE if tie.axis is None else tie.axis,
            tie.in_place,
        )
        for tie in plan.ties
    ]


def read_ties(records: Iterable[TieRecord], plan: Plan) -> tuple[Tie, ...]:
    """Raises ValueError or LookupError unless the records suit `plan`."""
    ties: list[Tie] = []
    for _, output, input_, axis, in_place in records:
        ports = plan.outputs[output], plan.inputs[input_]
        present, past = (plan.tensors[port.tensor] for port in ports)
        is_alike = (present.dtype, len(present.shape)) == (past.dtype, len(past.shape))
        require(is_alike and past.storage == "input", "tied tensors differ")
        require(axis == NONE or axis < len(past.shape), "state grows along no axis")
        require(
            not in_place or (axis != NONE and present.storage == "output"), "a tie is malformed"
        )
        ties.append(
            Tie(ports[0].name, ports[1].name, None if axis == NONE else axis, bool(in_place))
        )
    require(len({tie.input for tie in ties}) == len(ties), "an input is tied twice")
    return tuple(ties)


def validate_same_state(plans: Sequence[Plan]) -> None:
    require(
        len({tuple(x[:3] for x in plan.ties) for plan in plans}) == 1, "variants differ in state"
    )
