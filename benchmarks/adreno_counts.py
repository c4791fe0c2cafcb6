"""Compiles models' kernels with Mesa's Adreno compiler, and prints static counts of the code.

    python benchmarks/adreno_counts.py MODEL.onnx... [--target adreno-740] [--precision fp16]

This is not Qualcomm's compiler, and nothing is run. For each kernel it counts the instructions in
the innermost loop that has the most multiply-adds, if that has 32 or more. `(rptN)` counts as
N + 1. At most 16 waves fit a core. The first use sets Mesa up in `--root`, which needs root.
"""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import mesa_root
from compare import DEFAULT_LENGTH

import clmlc
from clmlc.runtime.devices.processor import usable_cores
from clmlc.runtime.instructions.half_arithmetic import HALF_ARITHMETIC
from clmlc.runtime.instructions.half_conversions import HALF_CONVERSIONS
from clmlc.runtime.plan import Launch
from clmlc.target import NAMED_TARGETS, PRECISIONS
from clmlc.tools import options
from clmlc.tools.checking.reference import OnnxRuntime
from clmlc.tools.console import exit_status, progress
from clmlc.tools.tables import format_table

LEAST_MULTIPLY_ADDS = 32
PREFIX = "MESA: info: "
SPELLINGS = "".join(each.spellings[0].source for each in (HALF_CONVERSIONS, HALF_ARITHMETIC))
"""What a runtime puts before a program, once the device has passed the self-tests."""
_INSTRUCTION = re.compile(r"((?:\([^)]*\) ?)*)([a-z][\w.]*)(.*)")


@dataclass(frozen=True)
class Counts:
    instructions: int
    multiply_adds: int
    registers: int
    """Of four floats."""
    waves: int
    spills: int
    """Instructions anywhere in the kernel that use private memory."""

    @property
    def ratio(self):
        return self.instructions / self.multiply_adds


def counts_of(printed):
    """Of the last native code in what Mesa printed."""
    code = printed.rpartition("Native code for")[2]
    lines = [line.removeprefix(PREFIX) for line in code.splitlines()[1:]]
    labels, instructions, loops = {}, [], []
    for line in lines:
        if label := re.fullmatch(r"(l\d+):", line):
            labels[label[1]] = len(instructions)
        elif found := _INSTRUCTION.fullmatch(line):
            repeat, target = re.search(r"\(rpt(\d)\)", found[1]), re.search(r"#(l\d+)", found[3])
            instructions.append((found[2], 1 + int(repeat[1]) if repeat else 1))
            if target and target[1] in labels:
                loops.append(range(labels[target[1]], len(instructions)))

    def count(span, *names):
        return sum(n for name, n in map(instructions.__getitem__, span) if name.startswith(names))

    def is_innermost(loop):
        return not any(x != loop and x.start in loop and x.stop <= loop.stop for x in loops)

    hottest = max(filter(is_innermost, loops), key=lambda x: count(x, "mad.f"), default=range(0))
    return Counts(
        instructions=count(hottest, ""),
        multiply_adds=count(hottest, "mad.f"),
        registers=int(re.search(r"(\d+) full", code)[1]),
        waves=int(re.search(r"(\d+) max_waves", code)[1]),
        spills=count(range(len(instructions)), "stp", "ldp"),
    )


def kernels_of(path, target, arguments):
    """A launch of each distinct kernel, with its source."""
    shapes = {
        each.name: [x if type(x) is int else DEFAULT_LENGTH if at else 1 for at, x in sizes]
        for each in OnnxRuntime(path).get_inputs()
        for sizes in [enumerate(each.shape)]
    }
    target = replace(NAMED_TARGETS[target], one_kernel_per_program=True)
    shapes |= options.shapes_of(arguments) or {}
    module = clmlc.compile(
        path, target, precision=arguments.precision, clml_version=0, shapes=shapes
    )
    plan = module.variants[0].plan
    launches = {step.kernel: step for step in plan.steps if isinstance(step, Launch)}
    return [(launch, plan.programs[launch.program]) for launch in launches.values()]


def measure(path, arguments):
    def counted(kernel):
        launch, source = kernel
        gpu = arguments.target.removeprefix("adreno-")
        source = SPELLINGS + source
        return launch, counts_of(mesa_root.disassembly(arguments.root, source, launch.kernel, gpu))

    progress(f"compiling {path}")
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(counted, kernels_of(path, arguments.target, arguments)))


def kernel_row(launch, counts):
    ratio = f"{counts.ratio:.2f}" if counts.multiply_adds >= LEAST_MULTIPLY_ADDS else ""
    numbers = launch.local_size[0], counts.multiply_adds, ratio, counts.registers, counts.waves
    return [launch.kernel, *map(str, (*numbers, counts.spills))]


def model_row(path, kernels):
    hot = [counts for _, counts in kernels if counts.multiply_adds >= LEAST_MULTIPLY_ADDS]
    ratios, waves = [each.ratio for each in hot], [each.waves for each in hot]
    figures = [""] * 4
    if hot:
        figures = [f"{median(ratios):.2f}", f"{max(ratios):.2f}", f"{median(waves):g}", min(waves)]
    spilling = sum(counts.spills > 0 for _, counts in kernels)
    return [path.stem, *map(str, (len(hot), *figures, spilling))]


def main():
    adrenos = [name for name in NAMED_TARGETS if name.startswith("adreno-")]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--target", choices=adrenos, default="adreno-740")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    options.add_shape(parser)
    parser.add_argument("--kernels", action="store_true", help="list every kernel")
    parser.add_argument("--root", type=Path, default=Path("build/mesa"))
    parser.add_argument("--mirror", help="of Debian, if not debootstrap's own")
    arguments = parser.parse_args()
    mesa_root.set_up(arguments.root, arguments.mirror)
    measured = {path: measure(path, arguments) for path in arguments.models}
    for kernels in measured.values() if arguments.kernels else ():
        header = ["kernel", "work-group", "multiply-adds", "ratio", "registers", "waves", "spills"]
        print(format_table(header, [kernel_row(*each) for each in kernels], right=header[1:]))
    print(f"Static counts by Mesa, for {arguments.target} in {arguments.precision}")
    header = ["model", "kernels", "median ratio", "worst", "median waves", "fewest", "that spill"]
    print(format_table(header, [model_row(*each) for each in measured.items()], right=header[1:]))


if __name__ == "__main__":
    sys.exit(exit_status("adreno_counts", main))
