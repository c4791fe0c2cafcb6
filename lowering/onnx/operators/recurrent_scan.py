"""A recurrent op that is too long to unroll, as a Scan whose body is that op on a short stretch."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper

from clmlc._common.rounding import ceil_div
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.tensor import Tensor

Activation = tuple[str, tuple[float, ...]]
"""A name, and the alpha and beta that go with it."""

QUANTISES_STATE = "_quantises_state"
"""Marks an LSTM that stands for a DynamicQuantizeLSTM, whose state enters the gates as bytes."""

_STRETCH = 32
_OPSET = 14
_KEPT_ATTRIBUTES = ("clip", "hidden_size", "input_forget", "linear_before_reset", QUANTISES_STATE)


def scan_in_stretches(
    node: Node,
    activations: Sequence[Activation],
    parameters: Sequence[Tensor | None],
    x: Tensor,
    lengths: Tensor | None,
    state: Sequence[Tensor],
) -> list[Tensor]:
    """The outputs of one forward direction, then its last state. `parameters` are W, R, B and P."""
    builder, (steps, batch, features) = node.builder, x.shape
    count = ceil_div(steps, _STRETCH)
    lengths = builder.full((batch,), steps, np.int32) if lengths is None else lengths
    remaining = (lengths - builder.iota((count, 1), 0) * _STRETCH).clip(0, _STRETCH)
    padded = x.pad_axis(0, 0, count * _STRETCH - steps)
    states = [f"state{index}" for index in range(len(state))]
    scanned = {
        "x": padded.reshape(count, _STRETCH, batch, features),
        "lengths": remaining,
        "running": (remaining > 0).unsqueeze(2),
    }
    weights = {name: p.unsqueeze(0) for name, p in zip("WRBP", parameters, strict=True) if p}
    body = helper.make_graph(
        [
            _stretch_node(node, activations, states, "P" in weights),
            *(
                helper.make_node("Where", ["running", f"{name}_new", name], [f"{name}_out"])
                for name in states
            ),
        ],
        "stretch",
        [ValueInfoProto(name=name) for name in (*states, *scanned)],
        [ValueInfoProto(name=name) for name in (*(f"{name}_out" for name in states), "y")],
    )
    carried = {name: each.unsqueeze(0) for name, each in zip(states, state, strict=True)}
    outer = {f"all_{name}": value for name, value in (carried | scanned).items()}
    results = [*(f"last_{name}" for name in states), "all_y"]
    scan = helper.make_node(
        "Scan", list(outer), results, node.name, body=body, num_scan_inputs=len(scanned)
    )
    *last, outputs = node.scope.expand([scan], {"": _OPSET}, outer | weights, results)
    outputs = outputs.reshape(count * _STRETCH, *state[0].shape).slice(0, 0, steps)
    return [outputs, *(each.squeeze(0) for each in last)]


def _stretch_node(
    node: Node, activations: Sequence[Activation], states: Sequence[str], has_peepholes: bool
) -> NodeProto:
    inputs = ["x", "W", "R", "B", "lengths", *states, *(["P"] if has_peepholes else [])]
    stretch = helper.make_node(
        node.op_type, inputs, ["y", *(f"{name}_new" for name in states)], node.name
    )
    stretch.attribute.extend(each for each in node.proto.attribute if each.name in _KEPT_ATTRIBUTES)
    stretch.attribute.append(
        helper.make_attribute("activations", [name for name, _ in activations])
    )
    for position, name in enumerate(("activation_alpha", "activation_beta")):
        if values := [given[position] for _, given in activations if len(given) > position]:
            stretch.attribute.append(helper.make_attribute(name, values))
    return stretch
