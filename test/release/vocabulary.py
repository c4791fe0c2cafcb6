"""A regular expression for each thing that a release's textual IR can say.

It is read from the release's own definitions, so this file follows their private paths.
"""

import re
from dataclasses import fields
from pathlib import Path

import clmlc
from clmlc.dialects import functions, tensors
from clmlc.dialects.clml.tensor_operators import BINARY_KINDS
from clmlc.dialects.compute.formula import REDUCTIONS
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.dialects.device import SCOPES
from clmlc.dialects.opencl.values import HALF_FORMATS, INDEX_OPERATORS
from clmlc.target import Target
from clmlc.universe import UNIVERSE

CHOICES = {
    "graph.elementwise": functions.FUNCTIONS,
    "graph.reduce": REDUCTIONS,
    "graph.scan": ("add", "mul"),
    "graph.scatter": ("replace", *REDUCTIONS),
    "graph.pad": ("constant", "reflect", "edge", "wrap"),
    "graph.pool": ("max", "average"),
    "graph.resize_bilinear": ("align_corners", "half_pixel", "asymmetric"),
    "clml.binary": BINARY_KINDS,
    "clml.pad": ("constant", "reflect"),
    "clml.pooling": ("max", "average"),
    "clml.resize_bilinear": ("align_corners", "half_pixel", "asymmetric"),
    "opencl.apply": functions.FUNCTIONS,
    "opencl.index": INDEX_OPERATORS,
    "opencl.encode": HALF_FORMATS,
    "opencl.decode": HALF_FORMATS,
    "opencl.id": ("global", "local", "group"),
}
SYNTAX = (
    *(rf"clml\.convolution\w* {mode} " for mode in ("convolution", "depthwise", "transposed")),
    *(rf"clml\.convolution\w* \w+ {activation} " for activation in ("none", "relu", "relu6")),
    *(rf"opencl\.allocate .*\b{place} \d" for place in ("offset", "pitch", "image")),
    *(rf"opencl\.{access} .* aligned\b" for access in ("load", "store")),
    *(rf"!opencl\.buffer<\w+, {space}>" for space in ("read", "write", "local", "private")),
    *(rf"!opencl\.image<\w+, {access}>" for access in ("read", "write")),
    *(rf"[ \[(]{name}\(" for name in ("floordiv", "mod", "clamp", "at", "position", "word")),
    *(r"  symbols \[", r"opencl\.read_image inside\b"),
    *(r"opencl\.barrier global", r"scf\.for\b", r"scf\.if\b", r"func\.call\b"),
    *(r"= cast<", r"= bitcast<", r"= where \[", r" if \[", r"  grid \[", r"  tmp0 : "),
)
# The parser reads the first two as parts of their ops, and the last is for later versions.
NEVER_WRITTEN = {"compute.body", "graph.source", "clmlc.version"}


def vocabulary():
    dialects = [load() for load in UNIVERSE.all_dialects.values()]
    names = {each.name for d in dialects for each in (*d.operations, *d.attributes)}
    for source in Path(clmlc.__file__).parent.glob("*/**/*.py"):
        constant = r'^\w+ = "((?:graph|device|opencl)\.\w+)"'
        names.update(re.findall(constant, source.read_text(), re.MULTILINE))
    names.update(f"{op} {choice}" for op, choices in CHOICES.items() for choice in choices)
    settings = {each.name for record in (Schedule, Split) for each in fields(record)}
    return sorted(
        [
            *(rf"{re.escape(name)}\b".replace(r"\ ", " ") for name in names - NEVER_WRITTEN),
            *(rf"= {name}\(" for name in functions.FUNCTIONS),
            *(rf"= reduce {kind} " for kind in REDUCTIONS),
            *(rf"schedule\(.*\b{name} = " for name in settings - {"axis", "splits"}),
            *(rf"#device\.target<.*\b{each.name}( = |\.)" for each in fields(Target)[1:]),
            *(rf'#device\.placement<\w+, "{re.escape(scope)}"' for scope in SCOPES[1:]),
            *(rf"tensor<(\d+x)*{element}\b" for element in tensors._ELEMENT_TYPES.values()),
            *SYNTAX,
        ]
    )
