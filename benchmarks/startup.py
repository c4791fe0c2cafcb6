"""Times a new process from its start to its first result, with empty and with warm caches.

python benchmarks/startup.py MODEL.onnx [--device NAME] [--shape NAME=1x128]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import clmlc
from clmlc.runtime.devices.selection import describe
from clmlc.tools import options
from clmlc.tools.console import exit_status
from clmlc.tools.feeds import random_feeds
from clmlc.tools.tables import format_table

FIRST_RESULT = """
import json, sys, time
import numpy, clmlc
model, inputs, device = sys.argv[1:]
clmlc.InferenceSession(model, device=json.loads(device)).run(None, dict(numpy.load(inputs)))
finished = time.time()
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(finished, *peak)
"""


def first_result(model, inputs, device, caches):
    """Seconds, and the peak resident memory in MiB of the process that runs the model."""
    environment = {
        **os.environ,
        "XDG_CACHE_HOME": str(caches),
        "CLMLC_CACHE_DIR": str(caches / "clmlc"),
        "POCL_CACHE_DIR": str(caches / "pocl"),
    }
    command = [sys.executable, "-c", FIRST_RESULT, model, inputs, json.dumps(device)]
    start = time.time()
    finished, peak = subprocess.check_output(command, env=environment).split()
    return float(finished) - start, int(peak) >> 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    options.add_device(parser)
    options.add_shape(parser)
    parser.add_argument("--repeat", type=options.positive, default=5, help="warm starts to time")
    arguments = parser.parse_args()
    module = clmlc.compile(
        arguments.model, device=arguments.device, shapes=options.shapes_of(arguments)
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        artifact, inputs = folder / "model.clmlc", folder / "inputs.npz"
        module.save(artifact)
        with clmlc.InferenceSession(module, device=arguments.device) as session:
            np.savez(inputs, **random_feeds(session.get_inputs(), {}))
            print(describe(session.device))
        rows = []
        for label, model, count in [
            (".onnx, empty caches", arguments.model, 1),
            (".onnx, warm", arguments.model, arguments.repeat),
            ("artifact, warm", artifact, arguments.repeat),
        ]:
            starts = [first_result(model, inputs, arguments.device, folder) for _ in range(count)]
            seconds, peaks = zip(*starts, strict=True)
            rows.append([label, f"{statistics.median(seconds):.2f}", str(max(peaks))])
    print(format_table(["from", "seconds", "peak MiB"], rows, right={"seconds", "peak MiB"}))


if __name__ == "__main__":
    sys.exit(exit_status("startup", main))
