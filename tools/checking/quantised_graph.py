"""Changes to a quantised ONNX model that make it a fair reference."""

from collections.abc import Iterator

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from clmlc.lowering.onnx.protos import all_graphs
from clmlc.tools.checking.onnx_graph import copy_of

NUDGE = 2.0**-10
"""Far above the rounding errors of floats, and the least that a half scale can take."""

_RESULT_SCALES = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), 3),
    **dict.fromkeys(("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax"), 3),
    **dict.fromkeys(("QLinearAdd", "QLinearConv", "QLinearMatMul", "QLinearMul"), 6),
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
}
"""Which input is the scale that an op rounds its result by."""
_DYNAMIC = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
"""These round their first input, by a scale that they find."""
_PRODUCTS = {
    "ConvInteger": (2, 1, 3),
    "DynamicQuantizeMatMul": (None, 1, 3),
    "MatMulInteger": (2, 1, 3),
    "MatMulIntegerToFloat": (4, 1, 5),
    "QAttention": (6, 1, 7),
    **dict.fromkeys(("QGemm", "QLinearConv", "QLinearMatMul"), (2, 3, 5)),
}
"""Which inputs are the activations' zero point, the weights and their zero point."""
_FIRST_WITH_HALF_SCALES = 19


def is_quantised(model: ModelProto) -> bool:
    """Whether the model rounds activations, or multiplies codes."""
    constants = _constant_names(model)
    nodes = (node for graph in all_graphs(model) for node in graph.node)
    return any(x.op_type in _PRODUCTS or _nudged_input(x, constants) is not None for x in nodes)


def nudged(model: ModelProto, direction: int) -> ModelProto:
    """A copy in which activations move a little before they are rounded. One that lies at a
    boundary crosses it in one of the two directions."""
    model, constants = copy_of(model), _constant_names(model)
    opset = max((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=0)
    for number, graph in reversed(list(enumerate(all_graphs(model)))):
        nodes: list[NodeProto] = []
        for node in graph.node:
            if (position := _nudged_input(node, constants)) is not None:
                name = f"nudged {number}.{len(nodes)}"
                nodes += _nudge(node, node.input[position], name, direction * NUDGE, opset)
                node.input[position] = name
            nodes.append(node)
        _set_nodes(graph, nodes)
    return model


def with_unsigned_weights(model: ModelProto) -> ModelProto:
    """An equivalent copy. On x86 without VNNI, ONNX Runtime's products of unsigned by signed bytes
    saturate, and those of unsigned ones do not."""
    model = copy_of(model)
    graph = model.graph
    signed = {x.name: x for x in graph.initializer if x.data_type == TensorProto.INT8}
    unsigned = {x.name for x in graph.initializer if x.data_type == TensorProto.UINT8}
    unsigned |= {x.name for x in graph.input if x.type.tensor_type.elem_type == TensorProto.UINT8}
    unsigned.update(name for x in graph.node if x.op_type in _DYNAMIC for name in x.output)
    moved: dict[str, str] = {}
    for node in (node for node in graph.node if node.op_type in _PRODUCTS):
        left, weights, zero = _PRODUCTS[node.op_type]
        is_mixed = left is None or not unsigned.isdisjoint((node.input[0], _input(node, left)))
        if is_mixed and node.input[weights] in signed and _input(node, zero) in ("", *signed):
            node.input.extend([""] * (zero + 1 - len(node.input)))
            for position in (weights, zero):
                name = node.input[position]
                node.input[position] = moved.setdefault(name, f"unsigned {name}")
    for name, new_name in moved.items():
        codes = numpy_helper.to_array(signed[name]) if name else np.zeros((), np.int8)
        graph.initializer.append(numpy_helper.from_array(codes.view(np.uint8) ^ 128, new_name))
    return model


def _input(node: NodeProto, position: int) -> str:
    return node.input[position] if position < len(node.input) else ""


def _constant_names(model: ModelProto) -> set[str]:
    graphs = list(all_graphs(model))
    literals = {x.output[0] for graph in graphs for x in graph.node if x.op_type == "Constant"}
    return literals.union(x.name for graph in graphs for x in graph.initializer)


def _nudged_input(node: NodeProto, constants: set[str]) -> int | None:
    position = 0 if node.op_type in _DYNAMIC else _RESULT_SCALES.get(node.op_type)
    if position is None or not _input(node, position) or constants.issuperset(node.input):
        return None
    return position


def _nudge(node: NodeProto, x: str, name: str, share: float, opset: int) -> Iterator[NodeProto]:
    def step(op_type: str, inputs: list[str], result: str) -> NodeProto:
        return helper.make_node(op_type, inputs, [result])

    def number(value: float, result: str) -> NodeProto:
        tensor = numpy_helper.from_array(np.array(value, np.float32))
        return helper.make_node("Constant", [], [result], value=tensor)

    a, b, c, d, e, f = (f"{name}.{letter}" for letter in "abcdef")
    if node.op_type in _DYNAMIC:
        # Its own scale would cancel a common factor, so each element gets another.
        yield from (number(1 / NUDGE, a), step("Mul", [x, a], b), step("Sin", [b], c))
        yield from (number(share, d), step("Mul", [c, d], e), step("Mul", [x, e], f))
        yield step("Add", [x, f], name)
    elif opset >= _FIRST_WITH_HALF_SCALES:
        yield from (number(1 + share, a), step("CastLike", [a, x], b), step("Mul", [x, b], name))
    else:
        yield from (number(1 + share, a), step("Mul", [x, a], name))


def _set_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    rebuilt = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(rebuilt.node)
