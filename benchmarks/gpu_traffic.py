"""Simulates GPU schedules in Oclgrind, and prints the global bytes read for each multiply-add.

    python benchmarks/gpu_traffic.py [TARGET...]

The baseline has one output for each work-item. The counts are exact, and say nothing about caches.
The status is 1 unless every schedule reads at most a third of what the baseline does.
"""

import argparse
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from math import gcd, prod

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from clmlc import pipelines
from clmlc.dialects.compute import KernelAttr, KernelOp
from clmlc.dialects.compute.body import Body
from clmlc.dialects.compute.schedule import Schedule, Split
from clmlc.lowering.onnx.importer import import_model
from clmlc.runtime.execution.engine import Engine
from clmlc.target import NAMED_TARGETS
from clmlc.tools.tables import format_table

LEAST_SAVING = 3
UNTILED = "untiled"
LAYERS = {
    "conv 3x3": ("Conv", (1, 32, 16, 16), (32, 32, 3, 3), 32 * 14 * 14 * 32 * 9),
    "conv 1x1": ("Conv", (1, 64, 14, 14), (96, 64, 1, 1), 96 * 14 * 14 * 64),
    "matmul": ("MatMul", (96, 128), (128, 96), 96 * 128 * 96),
}
"""The op, the shapes of its input and weights, and its multiply-adds."""

# Oclgrind counts plain loads in bytes, and reads by built-in functions as calls.
_LOAD = re.compile(r"- load global \(([\d,]+) bytes\)")
_TEXEL = re.compile(r"([\d,]+) - call \w*read_imagef")
_VECTOR = re.compile(r"([\d,]+) - call _Z\d+vload(\d+)\w*AS1\w*f\(")


def model_of(layer):
    op_type, shape, weight_shape, _ = LAYERS[layer]
    weights = np.random.default_rng(0).random(weight_shape, np.float32)
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", "w"], ["y"])],
        layer,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def remove_tiles(module):
    for op in module.walk():
        if isinstance(op, KernelOp):
            (stage,) = op.kernel.body.stages
            *outer, inner = stage.axes
            splits = [Split(axis.name, groups=axis.extent) for axis in outer]
            splits.append(Split(inner.name, items=gcd(inner.extent, 32)))
            stage = replace(stage, schedule=Schedule(splits=tuple(splits)))
            op.body = KernelAttr(replace(op.kernel, body=Body((stage,))))


def run_layer(name, layer):
    """This part runs inside Oclgrind."""
    module = import_model(model_of(layer))
    options = pipelines.Options(NAMED_TARGETS["gpu" if name == UNTILED else name], clml_version=0)
    for each in pipelines.passes_for(module, "compute", options):
        if name == UNTILED and each.name == "compute-schedule":
            remove_tiles(module)
        pipelines.run(module, [each])
    executable = Engine("Oclgrind").load(pipelines.to_plan(module, options))
    executable.run([np.ones(LAYERS[layer][1], np.float32)])


def bytes_read(report):
    """By all kernels, so a copy into or out of a texture counts too."""

    def number(text):
        return int(text.replace(",", ""))

    texels = sum(map(number, _TEXEL.findall(report)))
    floats = sum(prod(map(number, call)) for call in _VECTOR.findall(report))
    return sum(map(number, _LOAD.findall(report))) + 16 * texels + 4 * floats


def bytes_per_multiply_add(name, layer):
    command = ["oclgrind", "--inst-counts", sys.executable, __file__, "--simulate", layer, name]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return bytes_read(report) / LAYERS[layer][3]


def main():
    gpus = [name for name, target in NAMED_TARGETS.items() if target.kind == "gpu"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=gpus, metavar="TARGET")
    parser.add_argument("--simulate", choices=LAYERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.simulate:
        return run_layer(*arguments.targets, arguments.simulate)
    if unknown := set(arguments.targets) - set(gpus):
        parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(gpus)}")
    if not shutil.which("oclgrind"):
        parser.error("install Oclgrind, such as with `apt-get install oclgrind`")
    untiled = {layer: bytes_per_multiply_add(UNTILED, layer) for layer in LAYERS}
    rows, savings = [[UNTILED, *(f"{count:.2f}" for count in untiled.values())]], []
    for name in arguments.targets:
        counts = {layer: bytes_per_multiply_add(name, layer) for layer in LAYERS}
        savings += [untiled[layer] / count for layer, count in counts.items()]
        rows.append([name, *(f"{n:.2f} ({untiled[x] / n:.1f}x)" for x, n in counts.items())])
    print("Global bytes read for each multiply-add, simulated in Oclgrind")
    print(format_table(["schedule", *LAYERS], rows))
    return int(min(savings) < LEAST_SAVING)


if __name__ == "__main__":
    sys.exit(main())
