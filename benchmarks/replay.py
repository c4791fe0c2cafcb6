"""Times each way of replaying a model: the whole run, and the host's part of it.

    python benchmarks/replay.py MODEL.onnx... [--device NAME] [--shape NAME=1x128]

Host time is how long the calling thread takes to enqueue a run's launches. The modes take turns.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import clmlc
from clmlc.runtime.devices.selection import describe
from clmlc.runtime.execution.command_buffer import CommandBuffers
from clmlc.runtime.execution.replay import Replay
from clmlc.tools import options
from clmlc.tools.console import exit_status
from clmlc.tools.feeds import random_feeds
from clmlc.tools.tables import format_table

BURST = 10


class Timed:
    """A session whose recordings note how long they take to enqueue."""

    def __init__(self, module, device, mode):
        self.session = clmlc.InferenceSession(module, device=device, replay=mode)
        self.wall, self.host = [], []
        replay = self.session.extension(Replay)
        record = replay.record
        replay.record = lambda launches: self._timed(record(launches))

    def run(self, feeds):
        self.host.append(0.0)
        start = time.perf_counter()
        self.session.run(None, feeds)
        self.wall.append(time.perf_counter() - start)

    def _timed(self, recording):
        def enqueue():
            start = time.perf_counter()
            recording()
            self.host[-1] += time.perf_counter() - start

        return enqueue


def measure(path, arguments):
    module = clmlc.compile(path, device=arguments.device, shapes=options.shapes_of(arguments))
    modes = {"launch-list": Timed(module, arguments.device, "launch-list")}
    session = modes["launch-list"].session
    if CommandBuffers.of(session.queue):
        modes["command-buffer"] = Timed(module, arguments.device, "command-buffer")
    feeds = random_feeds(session.get_inputs(), {})
    for _ in range(arguments.rounds):
        for timed in modes.values():
            for _ in range(BURST):
                timed.run(feeds)
    steps = str(len(module.variants[0].plan.steps))
    for mode, timed in modes.items():
        host, wall = (f"{statistics.median(each) * 1e6:.0f}" for each in (timed.host, timed.wall))
        yield [path.stem, describe(session.device), steps, mode, host, wall]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL.onnx")
    options.add_device(parser)
    options.add_shape(parser)
    parser.add_argument("--rounds", type=options.positive, default=20, help="bursts per mode")
    arguments = parser.parse_args()
    rows = [row for path in arguments.models for row in measure(path, arguments)]
    header = ["model", "device", "steps", "replay", "host us", "run us"]
    print(format_table(header, rows, right={"steps", "host us", "run us"}))


if __name__ == "__main__":
    sys.exit(exit_status("replay", main))
