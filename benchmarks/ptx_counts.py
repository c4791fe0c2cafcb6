"""Assembles models' kernels for an NVIDIA card, and prints their registers and spills.

    python benchmarks/ptx_counts.py MODEL.onnx... [--precision fp16]

It needs clang, Debian's libclc, and ptxas from the wheel nvidia-cuda-nvcc-cu12. Clang is not the
driver's front end, and nothing is run. The status is 1 if a kernel does not assemble.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from adreno_counts import kernels_of

from clmlc.errors import Error
from clmlc.runtime.devices.processor import usable_cores
from clmlc.runtime.instructions.table import INSTRUCTIONS, candidates
from clmlc.target import PRECISIONS
from clmlc.tools import options
from clmlc.tools.console import exit_status
from clmlc.tools.tables import format_table

OFFERS = {"cl_nv_device_attribute_query", "sm_80"}
CLANG = (
    "clang -x cl -cl-std=CL1.2 -w -O2 -target nvptx64-nvidia-nvcl -march=sm_80 -Xclang "
    "-finclude-default-header -Xclang -cl-ext=+all -Xclang -target-feature -Xclang +ptx70 "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc -S -o - -"
)


def run(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise Error(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done


def assembled(source):
    """Registers, spilled bytes, and whether it uses matrix units, and shuffles."""
    used = (each for each in INSTRUCTIONS if each.prefix in source)
    spellings = "".join(x.source for each in used for x in candidates(each, OFFERS)[:1])
    ptx = run(CLANG.split(), spellings + source).stdout
    report = run(["ptxas", "-v", "-arch=sm_80", "-o", os.devnull, "-"], ptx).stderr
    counts = (
        max(map(int, re.findall(rf"(\d+) {x}", report))) for x in ("registers", "bytes spill")
    )
    return *counts, "mma.sync" in ptx, "shfl.sync" in ptx


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    options.add_shape(parser)
    arguments, rows = parser.parse_args(), []
    for path in arguments.models:
        sources = [source for _, source in kernels_of(path, "nvidia-sm80", arguments)]
        with ThreadPoolExecutor(usable_cores()) as pool:
            registers, spills, *uses = zip(*pool.map(assembled, sources), strict=True)
        counts = (
            len(sources),
            *map(sum, uses),
            median(registers),
            max(registers),
            sum(map(bool, spills)),
        )
        rows.append([path.stem, *(f"{count:g}" for count in counts)])
    header = ["model", "kernels", "with mma", "with shfl", "median registers", "most", "that spill"]
    print(f"Static counts by ptxas, for nvidia-sm80 in {arguments.precision}")
    print(format_table(header, rows, right=header[1:]))


if __name__ == "__main__":
    sys.exit(exit_status("ptx_counts", main))
