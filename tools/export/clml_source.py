"""Turns the JSON graphs of CLML regions into C++, one call of clml/ops.h for each op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clmlc.errors import Error
from clmlc.runtime.native_clml import graph_text
from clmlc.tools.export import c_text

GRAPH_VERSION = 1
Graph = Mapping[str, Any]

_TYPES = {"float32": "Type::f32", "float16": "Type::f16", "uint32": "Type::packed_int4"}
_CHOICES = {
    "Mode": ("convolution", "depthwise", "transposed"),
    "Activation": ("none", "relu", "relu6"),
    "Pooling": ("max", "average"),
    "Binary": ("add", "sub", "mul", "div", "min", "max"),
    "Padding": ("constant", "reflect"),
}
_ABSENT = "std::nullopt"


@dataclass(frozen=True)
class _Op:
    """An op's parts as C++. Each is converted from its type, so none can carry code."""

    inputs: Mapping[str, Any]
    attributes: Mapping[str, Any]

    def operands(self, *roles: str) -> list[str]:
        return [_value(self.inputs[role]) for role in roles]

    def number(self, name: str) -> str:
        return f"/*{name}=*/{int(self.attributes[name])}"

    def real(self, name: str) -> str:
        return f"/*{name}=*/{c_text.single(float(self.attributes[name]))}"

    def flag(self, name: str) -> str:
        return f"/*{name}=*/{'true' if self.attributes[name] else 'false'}"

    def pair(self, name: str) -> str:
        height, width = map(int, self.attributes[name])
        return f"/*{name}=*/{c_text.braces((height, width))}"

    def choice(self, kind: str, name: str) -> str:
        chosen = self.attributes[name] or "none"
        if chosen not in _CHOICES[kind]:
            raise ValueError(f"unknown {name} {chosen!r}")
        return f"ops::{kind}::{chosen}"

    def window(self) -> str:
        return c_text.braces(map(self.pair, ("strides", "pads_before", "pads_after")))

    def batch_norm(self, prefix: str = "") -> str:
        roles = (prefix + role for role in ("scale", "bias", "mean", "variance"))
        return "ops::BatchNorm" + c_text.braces([*self.operands(*roles), self.real("epsilon")])


def _convolution(op: _Op) -> list[str]:
    return [
        *op.operands("input", "weights"),
        _value(op.inputs["bias"]) if "bias" in op.inputs else _ABSENT,
        op.choice("Mode", "mode"),
        op.window(),
        op.pair("dilations"),
        op.batch_norm("bn_") if "bn_scale" in op.inputs else _ABSENT,
        op.choice("Activation", "activation"),
    ]


def _concat(op: _Op) -> list[str]:
    parts = op.operands(*(f"input{position}" for position in range(len(op.inputs))))
    return [c_text.braces(parts), op.number("axis")]


def _pooling(op: _Op) -> list[str]:
    return [*op.operands("input"), op.choice("Pooling", "kind"), op.pair("window"), op.window()]


def _pad(op: _Op) -> list[str]:
    pads = op.pair("pads_before"), op.pair("pads_after")
    return [*op.operands("input"), op.choice("Padding", "mode"), *pads]


def _resize_bilinear(op: _Op) -> list[str]:
    return [*op.operands("input"), op.flag("align_corners"), op.flag("half_pixel")]


_ARGUMENTS: Mapping[str, Callable[[_Op], list[str]]] = {
    "convolution": _convolution,
    "batch_norm": lambda op: [*op.operands("input"), op.batch_norm()],
    "relu": lambda op: op.operands("input"),
    "clip": lambda op: [*op.operands("input"), op.real("min"), op.real("max")],
    "pooling": _pooling,
    "binary": lambda op: [*op.operands("lhs", "rhs"), op.choice("Binary", "kind")],
    "fully_connected": lambda op: op.operands("input", "weights", "bias"),
    "fully_connected_int4": lambda op: op.operands("input", "weights", "scales"),
    "gemm": lambda op: op.operands("lhs", "rhs"),
    "softmax": lambda op: [*op.operands("input"), op.number("axis")],
    "reshape": lambda op: op.operands("input"),
    "concat": _concat,
    "pad": _pad,
    "depth_to_space": lambda op: [*op.operands("input"), op.number("block")],
    "resize_bilinear": _resize_bilinear,
}


def regions_source(graphs: Sequence[Graph]) -> str:
    """clml/regions.cc, whose recipes are in the order of `graphs`."""
    try:
        functions = [_function(number, graph) for number, graph in enumerate(graphs)]
        recipes = [
            c_text.braces(
                (f"0x{fingerprint(graph):016x}", int(graph["min_version"]), f"region_{n}")
            )
            for n, graph in enumerate(graphs)
        ]
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise Error(f"a CLML region is malformed ({error!r}); compile the model again") from error
    table = "".join(f"      {recipe},\n" for recipe in recipes)
    lookup = (
        "const std::vector<Recipe> &recipes() {\n"
        f"  static const std::vector<Recipe> all = {{\n{table}  }};\n"
        "  return all;\n}"
    )
    includes = '#include "catalogue.h"\n#include "ops.h"'
    return c_text.source_file(includes, "\n\n".join([*functions, lookup]))


def fingerprint(graph: Graph) -> int:
    """64-bit FNV-1a, by which the library recognises a region."""
    digest = 0xCBF29CE484222325
    for byte in graph_text(graph):
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest


def _value(number: Any) -> str:
    return f"v{int(number)}"


def _function(number: int, graph: Graph) -> str:
    """Values are declared in the order of their numbers, each just before it is needed."""
    if graph["version"] != GRAPH_VERSION:
        raise Error(
            f"a CLML region has format version {graph['version']!r}, and this clmlc reads version "
            f"{GRAPH_VERSION}; upgrade clmlc"
        )
    declarations = _declarations(graph)
    lines: list[str] = []
    declared = 0
    for op in graph["ops"]:
        needed = max(declared, 1 + max(op["output"], *op["inputs"].values()))
        lines += declarations[declared:needed]
        declared = needed
        arguments = _ARGUMENTS[op["op"]](_Op(op["inputs"], op["attributes"]))
        lines.append(c_text.call(f"ops::{op['op']}", ["graph", _value(op["output"]), *arguments]))
    lines += declarations[declared:]
    for position, output in enumerate(graph["outputs"]):
        lines.append(c_text.call("graph.output", [str(position), _value(output)]))
    return "\n".join([f"static void region_{number}(Graph &graph) {{", *lines, "}"])


def _declarations(graph: Graph) -> list[str]:
    positions = {number: position for position, number in enumerate(graph["inputs"])}
    nodes = {op["output"]: op["nodes"] for op in graph["ops"]}
    used = {*nodes, *graph["outputs"], *(n for op in graph["ops"] for n in op["inputs"].values())}
    lines: list[str] = []
    for number, tensor in enumerate(graph["tensors"]):
        form = [_TYPES[tensor["dtype"]], c_text.braces(map(int, tensor["shape"]))]
        if number in positions:
            method, arguments = "input", [str(positions[number]), *form]
        elif tensor["constant"]:
            method, arguments = "constant", [c_text.string(str(tensor["constant"])), *form]
        else:
            names = c_text.braces(c_text.string(str(node)) for node in nodes[number])
            method, arguments = "result", [*form, names]
        variable = f"const Value {_value(number)} = " if number in used else ""
        lines.append(c_text.call(f"{variable}graph.{method}", arguments))
    return lines
