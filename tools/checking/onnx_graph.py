"""What checking needs to know about, and change in, the ONNX graph."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto, helper

from clmlc.lowering.onnx.protos import read_names


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def with_outputs(model: ModelProto, names: Iterable[str]) -> ModelProto:
    """A copy of `model` that also returns those of the values `names` that its nodes compute."""
    exposed = copy_of(model)
    hidden = {name for node in model.graph.node for name in node.output if name}
    hidden -= {output.name for output in model.graph.output}
    for name in dict.fromkeys(names):
        if name in hidden:
            exposed.graph.output.add(name=name)
    return exposed


def cut_at(model: ModelProto, values: Mapping[str, NDArray[Any]]) -> ModelProto:
    """A copy in which these values are inputs. It returns what their nodes compute, in order."""
    cut = copy_of(model)
    computed = {name: f"{name} as computed" for name in values}
    for node in cut.graph.node:
        node.output[:] = [computed.get(name, name) for name in node.output]
    del cut.graph.output[:], cut.graph.value_info[:]
    for name, array in values.items():
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        cut.graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
        cut.graph.output.add(name=computed[name])
    return cut


def results_of(model: ModelProto, nodes: Collection[str]) -> dict[str, str]:
    """The node that computes each result of `nodes`, in the graph's order."""
    chosen = (node for node in model.graph.node if node.name in nodes)
    return {name: node.name for node in chosen for name in node.output if name}


def neighbours_in(model: ModelProto) -> dict[str, set[str]]:
    """The producers and consumers of each node."""
    producers = {name: node.name for node in model.graph.node for name in node.output if name}
    neighbours = defaultdict[str, set[str]](set)
    for node in model.graph.node:
        for producer in (producers[name] for name in read_names(node) if name in producers):
            neighbours[node.name].add(producer)
            neighbours[producer].add(node.name)
    return neighbours
