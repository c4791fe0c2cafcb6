"""Checking the wiring of a model's graphs, and putting their nodes in an order that can run."""

import heapq
from collections import ChainMap, defaultdict
from collections.abc import Iterable, MutableSequence

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from clmlc.errors import Error
from clmlc.lowering.onnx.limits import MAX_NESTING, MAX_NODES
from clmlc.lowering.onnx.protos import all_nodes, describe, given_names, read_names, subgraphs

Scope = ChainMap[str, None]


def check_size(model: ModelProto) -> None:
    """Refuses too many nodes or too deep a nesting, without recursing into either."""
    count = 0
    level = [model.graph.node, *(function.node for function in model.functions)]
    for _ in range(MAX_NESTING + 1):
        count += sum(len(nodes) for nodes in level)
        if count > MAX_NODES:
            raise Error(f"the model has more than {MAX_NODES:,} nodes, which is the limit")
        level = [graph.node for nodes in level for node in nodes for graph in subgraphs(node)]
    if level:
        raise Error(f"subgraphs are nested more than {MAX_NESTING} deep, which is the limit")


def name_nodes(model: ModelProto) -> None:
    """Gives a unique name to each node whose name is empty or used by an earlier node."""
    nodes = list(all_nodes(model))
    taken = {node.name for node in nodes}
    seen: set[str] = set()
    for position, node in enumerate(nodes):
        _check_text([node.name, node.op_type, node.domain, *node.input, *node.output])
        _check_text(attribute.name for attribute in node.attribute)
        if not node.name or node.name in seen:
            name = f"{node.name or node.op_type}_{position}"
            while name in taken:
                name += "_"
            node.name = name
            taken.add(name)
        seen.add(node.name)


def check_wiring(model: ModelProto) -> None:
    """Sorts every graph, and refuses cycles and values that are undefined or defined twice."""
    _check_graph(model.graph, Scope())
    for function in model.functions:
        _check_function(function)


def _check_text(names: Iterable[str | bytes]) -> None:
    for name in names:
        if isinstance(name, bytes):  # What protobuf gives for text that does not decode.
            raise Error(f"the name {name!r} is not valid UTF-8; the model is damaged")


def _check_graph(graph: GraphProto, outer: Scope) -> None:
    _check_text(value.name for value in (*graph.input, *graph.initializer, *graph.output))
    for port in (*graph.input, *graph.output):
        _check_text(dimension.dim_param for dimension in port.type.tensor_type.shape.dim)
    seen: set[str] = set()
    for value in graph.input:
        if value.name in seen:
            raise Error(f"the input {value.name!r} is defined twice")
        seen.add(value.name)
    scope = outer.new_child(dict.fromkeys(given_names(graph)))
    _check_nodes(graph.node, scope)
    for output in graph.output:
        if output.name not in scope:
            raise Error(f"no node computes the output {output.name!r}")


def _check_function(function: FunctionProto) -> None:
    scope = Scope(dict.fromkeys(function.input))
    _check_nodes(function.node, scope)
    for name in function.output:
        if name not in scope:
            raise Error(f"no node of function {function.name!r} computes its output {name!r}")


def _check_nodes(nodes: MutableSequence[NodeProto], scope: Scope) -> None:
    """Adds the outputs of `nodes` to the innermost level of `scope`."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in scope.maps[0]:
                raise Error(f"{describe(node)} defines {name!r}, which is already defined")
            scope[name] = None
            producers[name] = position
    for node in nodes:
        for name in filter(None, node.input):
            if name not in scope:
                raise Error(f"{describe(node)} reads {name!r}, which is not defined")
        for graph in subgraphs(node):
            _check_graph(graph, scope)
    _sort(nodes, producers)


def _sort(nodes: MutableSequence[NodeProto], producers: dict[str, int]) -> None:
    """A topological sort that keeps the file's order wherever that is valid."""
    needs = [{producers[name] for name in read_names(node) if name in producers} for node in nodes]
    if all(max(needed, default=-1) < position for position, needed in enumerate(needs)):
        return
    users: defaultdict[int, list[int]] = defaultdict(list)
    for position, needed in enumerate(needs):
        for producer in needed:
            users[producer].append(position)
    ready = [position for position, needed in enumerate(needs) if not needed]
    order: list[NodeProto] = []
    while ready:
        position = heapq.heappop(ready)
        order.append(nodes[position])
        for user in users[position]:
            needs[user].remove(position)
            if not needs[user]:
                heapq.heappush(ready, user)
    if len(order) < len(nodes):
        raise Error(f"the graph has a cycle through {describe(nodes[_on_a_cycle(needs)])}")
    sorted_copy = GraphProto(node=order)
    del nodes[:]
    nodes.extend(sorted_copy.node)


def _on_a_cycle(unmet_needs: list[set[int]]) -> int:
    position = next(position for position, needed in enumerate(unmet_needs) if needed)
    visited: set[int] = set()
    while position not in visited:
        visited.add(position)
        position = min(unmet_needs[position])
    return position
