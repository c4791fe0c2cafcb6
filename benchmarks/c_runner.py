"""Checks the C runner against ONNX Runtime on any ONNX files, and times it against Python.

Both run the same artifact on the same device, and take turns in short bursts.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import clmlc
from clmlc.runtime.devices.selection import describe, select_device
from clmlc.tools import options
from clmlc.tools.checking.reference import OnnxRuntime
from clmlc.tools.console import exit_status, progress
from clmlc.tools.difference import HALF_TOLERANCE, difference
from clmlc.tools.export.project_files import write_project
from clmlc.tools.feeds import random_feeds
from clmlc.tools.tables import format_table

BURST_SECONDS = 0.5
WARM_UP_RUNS = 3
# Long enough for the thread pools of OpenCL drivers to stop spinning.
PAUSE_SECONDS = 0.05
DEFAULT_BATCH, DEFAULT_LENGTH = 1, 128


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL.onnx")
    options.add_device(parser)
    parser.add_argument("--target", action="append", help="default: cpu; may be repeated")
    parser.add_argument("--rounds", type=int, default=7, help="bursts each; 0 only checks")
    return parser.parse_args()


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise clmlc.Error(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def build_runner(folder):
    write_project(folder, [])
    output_of("cmake", "-S", folder, "-B", folder / "build")
    output_of("cmake", "--build", folder / "build")
    return folder / "build" / "clmlc-run"


def make_feeds(inputs):
    shapes = {}
    for each in inputs:
        defaults = [DEFAULT_BATCH, *[DEFAULT_LENGTH] * len(each.shape)]
        sizes = zip(each.shape, defaults, strict=False)
        shapes[each.name] = tuple(size if isinstance(size, int) else other for size, other in sizes)
    return random_feeds(inputs, shapes)


def python_ms(session, feeds, runs):
    times = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UP_RUNS:]) * 1e3


def latencies(command, artifact, feeds, device, rounds):
    """The medians over the bursts, in C and in Python."""
    in_c, in_python = [], []
    with clmlc.InferenceSession(artifact, device=device) as session:
        runs = max(3, round(BURST_SECONDS * 1e3 / python_ms(session, feeds, 1)))
        for _ in range(rounds):
            time.sleep(PAUSE_SECONDS)
            report = output_of(*command, "--runs", str(runs))
            in_c.append(float(re.search(r"latency: (\S+) ms", report)[1]))
            in_python.append(python_ms(session, feeds, runs))
    return statistics.median(in_c), statistics.median(in_python)


def measure(path, target, runner, device, rounds):
    """Whether the runner is correct, and the rest of its row."""
    reference = OnnxRuntime(path)
    feeds = make_feeds(reference.get_inputs())
    expected = reference.run(None, feeds)
    shapes = {name: array.shape for name, array in feeds.items()}
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder, "model.clmlc")
        clmlc.compile(path, target=target, shapes=shapes, device=device).save(artifact)
        for number, array in enumerate(feeds.values()):
            np.save(Path(folder, f"input_{number}.npy"), array)
        command = (runner, artifact, folder, folder, "--device", device.platform.name)
        output_of(*command)
        outputs = [np.load(Path(folder, f"output_{n}.npy")) for n in range(len(expected))]
        found = difference(outputs, expected, HALF_TOLERANCE if "fp16" in target else None)
        if not rounds:
            return found.ok, []
        in_c, in_python = latencies(command, artifact, feeds, device, rounds)
    return found.ok, [f"{in_c:.2f}", f"{in_python:.2f}", f"{in_c / in_python:.2f}"]


def main():
    arguments = parse_arguments()
    device = select_device(arguments.device)
    rows, all_correct = [], True
    with tempfile.TemporaryDirectory() as folder:
        runner = build_runner(Path(folder))
        for path in arguments.models:
            for target in arguments.target or ["cpu"]:
                correct, cells = measure(path, target, runner, device, arguments.rounds)
                rows.append([path.stem, target, "yes" if correct else "NO", *cells])
                progress(" ".join(rows[-1]))
                all_correct &= correct
    header = ["model", "target", "correct", "C ms", "Python ms", "ratio"][: len(rows[0])]
    print(describe(device))
    print(format_table(header, rows, right=header[3:]))
    return 0 if all_correct else 1


if __name__ == "__main__":
    sys.exit(exit_status("c_runner.py", main))
