"""Checks which outputs a user ties to inputs, and finds the axes along which they grow."""

import re
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from onnx import GraphProto, ModelProto
from onnx.helper import np_dtype_to_tensor_dtype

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
    empty = _empty_constants(model.graph)
    ties: list[Tie] = []
    for output, name in pairs.items():
        _require_pair(outputs, output, inputs, name)
        if any(tie.input == name for tie in ties):
            raise Error(f"state ties two outputs to the input {name!r}; keep one")
        ties.append(Tie(output, name, _growing_axis(model.graph, empty, output, inputs[name])))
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


def _growing_axis(graph: GraphProto, empty: set[str], output: str, past: ValueInfo) -> int | None:
    """The axis along which `output` is `past` and then more, if there is one."""
    shape, element = past.shape or (), np_dtype_to_tensor_dtype(np.dtype(past.dtype))
    # Each value that starts with `past`, and the axis of what follows, if anything does.
    grown: dict[str, int | None] = {past.name: None}
    for node in graph.node if shape else ():
        if grown.keys().isdisjoint(node.input) or not node.output:
            continue
        first, *rest = (name for name in node.input if name not in empty)
        settings = {each.name: each.i for each in node.attribute}
        if node.op_type in _ATTENTIONS and len(shape) == _CACHE_RANK:
            if any(grown.get(name, 0) is None for name in rest):
                grown |= dict.fromkeys(filter(None, node.output[1:3]), _CACHE_AXIS)
        elif first not in grown:
            continue
        elif node.op_type == "Concat" and rest:
            if grown[first] is None:
                grown[node.output[0]] = settings.get("axis", 0) % len(shape)
        elif node.op_type in ("Concat", "Identity") or (
            node.op_type == "Cast" and settings.get("to") == element
        ):
            grown[node.output[0]] = grown[first]
    axis = grown.get(output)
    return None if axis is None or isinstance(shape[axis], int) else axis


def _empty_constants(graph: GraphProto) -> set[str]:
    """PyTorch starts a cache as an empty tensor, and joins the past to that."""
    constants = (node for node in graph.node if node.op_type == "Constant")
    in_nodes = (
        x for node in constants for each in node.attribute if 0 in each.t.dims for x in node.output
    )
    overridable = {each.name for each in graph.input}
    return {*in_nodes, *(each.name for each in graph.initializer if 0 in each.dims)} - overridable
