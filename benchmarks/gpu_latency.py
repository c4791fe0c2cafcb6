"""Checks ONNX models against ONNX Runtime, and times them and their kernels on one device.

    python benchmarks/gpu_latency.py MODEL.onnx... [--device NAME] [--precision fp16]

Latency is from NumPy inputs to NumPy outputs, with profiling off. Kernel time is the sum of the
device's own event timings, in a second session. Both are medians. The status is 1 if an output is
wrong.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from compare import DEFAULT_BATCH, make_feeds

import clmlc
from clmlc.runtime.devices.selection import describe, select_device
from clmlc.tools import options
from clmlc.tools.checking.reference import OnnxRuntime
from clmlc.tools.console import exit_status
from clmlc.tools.difference import HALF_TOLERANCE, difference
from clmlc.tools.tables import format_table


def median_ms(measure, runs):
    """After as many runs to warm up."""
    return 1e3 * statistics.median([measure() for _ in range(2 * runs)][runs:])


def measure_model(path, arguments):
    """Whether the model is right, and its row of the table."""
    keywords = options.compile_keywords(arguments)
    with clmlc.InferenceSession(path, **keywords) as session:
        feeds = make_feeds(session.get_inputs(), arguments)
        outputs = session.run(None, feeds)

        def latency():
            start = time.perf_counter()
            session.run(None, feeds)
            return time.perf_counter() - start

        whole = median_ms(latency, arguments.runs)
    with clmlc.InferenceSession(path, profile=True, **keywords) as session:

        def kernels():
            session.run(None, feeds)
            return [row for row in session.last_profile.rows if row.kind == "kernel"]

        busy = median_ms(lambda: sum(row.duration_ns for row in kernels()) / 1e9, arguments.runs)
        launches = kernels()
    tolerance = HALF_TOLERANCE if arguments.precision == "fp16" else None
    right = difference(outputs, OnnxRuntime(path).run(None, feeds), tolerance).ok
    rate = sum(row.flops for row in launches) / busy / 1e9
    cells = [f"{whole:.2f}", f"{busy:.2f}", str(len(launches)), f"{rate:.1f}"]
    return right, [path.stem, "yes" if right else "NO", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL.onnx")
    options.add_compile_options(parser)
    parser.add_argument("--batch", type=options.positive, default=DEFAULT_BATCH)
    parser.add_argument("--runs", type=options.positive, default=100)
    arguments = parser.parse_args()
    device = select_device(arguments.device)
    right, rows = zip(*(measure_model(path, arguments) for path in arguments.models), strict=True)
    header = ["model", "correct", "latency ms", "kernels ms", "launches", "TFLOP/s in kernels"]
    print(f"{describe(device)}, driver {device.driver_version}")
    print(format_table(header, rows, right=header[2:]))
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(exit_status("gpu_latency.py", main))
