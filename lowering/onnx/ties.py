"""Checks which outputs a user ties to inputs, and finds the axes along which they grow."""

import re
from collections.abc import Mapping
from typing import Any, cast

from onnx import ModelProto, NodeProto

from clmlc._common.spelling import respelled
from clmlc._common.ties import Tie
from clmlc.errors import Error
from clmlc.lowering.onnx.signature import ValueInfo, inputs_of, outputs_of

_NAMINGS = (
    (r"present(.*)", (r"past\1", r"past_key_values\1")),
    (r"(.+)present(.*)", (r"\1past\2",)),
    (r"(?:new|next)_(.+)", (r"\1", r"prev_\1")),
    (r"(.+?)_?[nN]", (r"\1",)),
)
"""An output's name, and those that exporters give its input."""
_ATTENTIONS = ("Attention", "GroupQueryAttention", "MultiHeadAttention")
_CACHE_RANK, _CACHE_AXIS = 4, 2


def ties_of(model: ModelProto, state: object) -> tuple[Tie, ...]:
    """`state` is None, "auto", or the input's name for each output's."""
    if state is None:
        return ()
    inputs = {each.name: each for each in inputs_of(model) if not each.has_default}
    outputs = {each.name: each for each in outputs_of(model)}
    if respelled(state, ["auto"]) == "auto":
        state = _by_name(inputs, outputs)
    if not isinstance(state, Mapping):
        raise Error(f"state must be \"auto\" or a dictionary such as {{'hn': 'h'}}, not {state!r}")
    pairs = cast(Mapping[Any, Any], state)
    producers = {name: node for node in model.graph.node for name in node.output}
    ties: list[Tie] = []
    for output, name in pairs.items():
        _require_pair(outputs, output, inputs, name)
        if any(tie.input == name for tie in ties):
            raise Error(f"state ties two outputs to the input {name!r}; keep one")
        ties.append(Tie(output, name, _growing_axis(producers, output, inputs[name])))
    return tuple(ties)


def _by_name(inputs: Mapping[str, ValueInfo], outputs: Mapping[str, ValueInfo]) -> dict[str, str]:
    pairs = {
        output: name
        for output in outputs
        for pattern, templates in _NAMINGS
        if (match := re.fullmatch(pattern, output))
        for name in map(match.expand, templates)
        if name in inputs
    }
    if not pairs:
        raise Error(
            "no output is named after an input, as 'present' is after 'past'; say which output "
            "goes to which input, with state={OUTPUT: INPUT} or --state OUTPUT=INPUT"
        )
    return pairs


def _require_pair(
    outputs: Mapping[str, ValueInfo], output: Any, inputs: Mapping[str, ValueInfo], name: Any
) -> None:
    for kind, known, given in (("output", outputs, output), ("required input", inputs, name)):
        if not isinstance(given, str) or given not in known:
            raise Error(
                f"state goes from outputs to inputs, and the model has no {kind} {given!r}; "
                f"it has {', '.join(map(repr, known))}"
            )
    source, target = outputs[output], inputs[name]
    if target.dtype is None or target.dtype.kind == "O" or target.shape is None:
        raise Error(f"the input {name!r} cannot be state: it is no numeric tensor of known rank")
    if source.type not in ("", target.type):
        raise Error(
            f"the output {output!r} is a {source.type}, so it cannot be tied to the input "
            f"{name!r}, which is a {target.type}"
        )


def _growing_axis(producers: Mapping[str, NodeProto], output: str, past: ValueInfo) -> int | None:
    def source(name: str) -> str:
        for _ in producers:
            if name not in producers or producers[name].op_type != "Identity":
                break
            name = next(iter(producers[name].input), "")
        return name

    node, shape = producers.get(source(output)), past.shape or ()
    operands = [] if node is None else list(map(source, node.input))
    axis = None
    if node is None or past.name not in operands:
        return None
    if node.op_type == "Concat" and operands[0] == past.name and shape:
        axis = next((each.i % len(shape) for each in node.attribute if each.name == "axis"), None)
    elif node.op_type in _ATTENTIONS and len(shape) == _CACHE_RANK:
        axis = _CACHE_AXIS
    return None if axis is None or isinstance(shape[axis], int) else axis
