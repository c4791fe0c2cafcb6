"""Times a new process from its start to its first result, with empty and with warm caches.

python benchmarks/startup.py MODEL.onnx [--device NAME] [--shape NAME=1x128]

Shapes are those of the first run. The session is not told of them, so it may compile for any size.
Every result is checked against ONNX Runtime.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import clmlc
from clmlc.runtime.devices.selection import describe, select_device
from clmlc.tools import options
from clmlc.tools.checking.reference import OnnxRuntime
from clmlc.tools.console import exit_status
from clmlc.tools.difference import difference
from clmlc.tools.feeds import random_feeds
from clmlc.tools.tables import format_table

FIRST_RESULT = """
import json, os, sys, time
import numpy
engine, model, keywords, inputs, outputs = sys.argv[1:]
session = __import__(engine).InferenceSession(model, **json.loads(keywords))
results = session.run(None, dict(numpy.load(inputs)))
finished, processor = time.time(), sum(os.times()[:4])
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
numpy.savez(outputs, *results)
print(finished, processor, *peak)
"""
COLUMNS = ["from", "seconds", "CPU s", "peak MiB"]


def first_result(engine, model, keywords, folder, caches, expected):
    """Seconds, the processor's seconds with its helpers', and the peak resident memory in MiB."""
    environment = {
        **os.environ,
        "XDG_CACHE_HOME": str(caches),
        "CLMLC_CACHE_DIR": str(caches / "clmlc"),
        "POCL_CACHE_DIR": str(caches / "pocl"),
        "ORT_DISABLE_TELEMETRY": "1",
    }
    files = folder / "inputs.npz", folder / "outputs.npz"
    command = [sys.executable, "-c", FIRST_RESULT, engine, model, json.dumps(keywords), *files]
    start = time.time()
    finished, processor, peak = subprocess.check_output(command, env=environment).split()
    with np.load(files[1]) as outputs:
        found = difference(list(outputs.values()), expected)
    if not found.ok:
        raise clmlc.Error(f"{engine} is wrong on {model}: {found}")
    return float(finished) - start, float(processor), int(peak) >> 10


def row(label, starts):
    seconds, processor, peaks = zip(*starts, strict=True)
    return [label, f"{median(seconds):.2f}", f"{median(processor):.2f}", str(max(peaks))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    options.add_device(parser)
    options.add_shape(parser)
    parser.add_argument("--repeat", type=options.positive, default=3, help="starts of each kind")
    arguments = parser.parse_args()
    model, device, repeats = arguments.model, arguments.device, range(arguments.repeat)
    reference = OnnxRuntime(model)
    feeds = random_feeds(reference.get_inputs(), options.shapes_of(arguments))
    expected = reference.run(None, feeds)
    print(describe(select_device(device)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "inputs.npz", **feeds)
        artifact, shapes = folder / "model.clmlc", {name: x.shape for name, x in feeds.items()}
        clmlc.compile(model, device=device, shapes=shapes).save(artifact)

        def start(source, caches=0, engine="clmlc"):
            keywords = {"device": device} if engine == "clmlc" else {}
            return first_result(engine, source, keywords, folder, folder / str(caches), expected)

        rows = [row(".onnx, empty caches", [start(model, caches) for caches in repeats])]
        rows.append(row(".onnx, warm", [start(model) for _ in repeats]))
        start(artifact)  # Its sizes are fixed, so its kernels may be others.
        rows.append(row("artifact, warm", [start(artifact) for _ in repeats]))
        rows.append(row("ONNX Runtime", [start(model, engine="onnxruntime") for _ in repeats]))
    print(format_table(COLUMNS, rows, right=set(COLUMNS[1:])))


if __name__ == "__main__":
    sys.exit(exit_status("startup", main))
