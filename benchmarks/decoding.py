"""Times a language model's prompt and tokens, from empty caches and beside ONNX Runtime.

python benchmarks/decoding.py smollm2_int4.onnx

Each engine has a process of its own, and they take turns on the same random token ids. `clmlc` and
`onnxruntime` run one loop, which feeds each present back as a past. `state` keeps the cache on the
device. Logits are compared with ONNX Runtime's for the model with no `accuracy_level`.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from engines import onnxruntime_session, use_caches

import clmlc
from clmlc.runtime.devices.processor import usable_cores
from clmlc.runtime.devices.selection import describe, select_device
from clmlc.runtime.dtypes import element_dtype
from clmlc.tools import options
from clmlc.tools.checking.reference import OnnxRuntime
from clmlc.tools.console import exit_status
from clmlc.tools.peak import measure_peak
from clmlc.tools.tables import format_table

ENGINES = ("clmlc", "state", "onnxruntime")
PAUSE_SECONDS = 0.1
"""For the other engines' idle threads to stop spinning."""
CHUNK = 256
"""A far position is reached in prompts of this length."""
VOCABULARY = 1000
TOLERANCE = 1e-4
CHAOTIC = 0.5

_sessions = {}


def generate(session, ids, lengths, head_size):
    """Feeds `ids` in pieces of these lengths. Gives each step's seconds and its last logits."""
    inputs = {each.name: each for each in session.get_inputs()}
    cache = {
        name: np.zeros(
            (1, each.shape[1], 0, each.shape[3] if type(each.shape[3]) is int else head_size),
            element_dtype(each.type),
        )
        for name, each in inputs.items()
        if name.startswith("past")
    }
    seconds, rows, position = [], [], 0
    for length in lengths:
        start, end = time.perf_counter(), position + length
        feeds = {"input_ids": ids[:, position:end], "attention_mask": np.ones((1, end), np.int64)}
        if "position_ids" in inputs:
            feeds["position_ids"] = np.arange(position, end)[None]
        logits, *presents = session.run(None, feeds | cache)
        cache, position = dict(zip(cache, presents, strict=True)), end
        seconds.append(time.perf_counter() - start)
        rows.append(logits[0, -1].copy())
    return seconds, np.array(rows)


def serve(engine, arguments, ids, lengths):
    """In the engine's process. The first step of all includes the opening of the model."""
    start = time.perf_counter()
    if not _sessions and engine == "onnxruntime":
        _sessions[engine] = onnxruntime_session(arguments.model, usable_cores())
    elif not _sessions:
        state = "auto" if engine == "state" else None
        _sessions[engine] = clmlc.InferenceSession(
            arguments.model, device=arguments.device, state=state
        )
    if engine == "state":
        _sessions[engine].state.reset()
    opening = time.perf_counter() - start
    seconds, logits = generate(_sessions[engine], ids, lengths, arguments.head_size)
    return [opening + seconds[0], *seconds[1:]], logits


def unquantised_reference(path):
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return OnnxRuntime(model)


class Job:
    def __init__(self, arguments, pools):
        self._arguments, self._pools = arguments, pools
        self._reference = unquantised_reference(arguments.model)
        self._expected = {}
        self.times = defaultdict(list)
        self.errors = dict.fromkeys(pools, 0.0)

    def run(self, label, lengths, summary):
        ids = np.random.default_rng(0).integers(VOCABULARY, size=(1, sum(lengths)))
        if lengths not in self._expected:
            head_size = self._arguments.head_size
            _, self._expected[lengths] = generate(self._reference, ids, lengths, head_size)
        expected = self._expected[lengths]
        for engine, pool in self._pools.items():
            time.sleep(PAUSE_SECONDS)
            seconds, logits = pool.submit(serve, engine, self._arguments, ids, lengths).result()
            self.times[label, engine].append(summary(seconds))
            error = np.abs(logits - expected).max() / np.abs(expected).max()
            self.errors[engine] = np.maximum(self.errors[engine], error)

    def rows(self):
        for label in dict.fromkeys(label for label, _ in self.times):
            times = [np.array(self.times[label, engine]) for engine in ENGINES]
            ratios = [np.median(each / times[-1]) for each in times[:-1]]
            yield [label, *(f"{x:.2f}" for x in (*map(np.median, times), *ratios))]
        yield ["Largest error", *(f"{self.errors[engine]:.1e}" for engine in ENGINES), "", ""]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    options.add_device(parser)
    for name, default, meaning in [
        ("--prompt", 21, "the usual prompt's length"),
        ("--tokens", 79, "how many tokens follow it"),
        ("--long-prompt", 256, "the long prompt's length"),
        ("--position", 2000, "where a late token is timed"),
        ("--head-size", 64, "if the model leaves it open"),
        ("--rounds", 5, "turns for each engine"),
    ]:
        parser.add_argument(name, type=options.positive, default=default, help=meaning)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    usual = (arguments.prompt, *[1] * arguments.tokens)
    chunks = np.diff([*range(0, arguments.position, CHUNK), arguments.position]).tolist()
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        caches = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pools = {
            engine: stack.enter_context(
                ProcessPoolExecutor(1, spawn, use_caches, [caches / engine])
            )
            for engine in ENGINES
        }
        job = Job(arguments, pools)
        job.run("First prompt and tokens, s", usual, sum)
        for _ in range(arguments.rounds):
            job.run("Token, ms", usual, lambda seconds: 1e3 * median(seconds[1:]))
        for _ in range(arguments.rounds):
            label = f"Prompt of {arguments.long_prompt}, ms"
            job.run(label, (arguments.long_prompt,), lambda seconds: 1e3 * seconds[0])
        label = f"Token at {arguments.position}, ms"
        job.run(label, (*chunks, *[1] * 20), lambda seconds: 1e3 * median(seconds[-20:]))
    header = ["", *ENGINES, "ratio", "with state"]
    device = select_device(arguments.device)
    print(describe(device), format_table(header, list(job.rows()), right=header[1:]), sep="\n")
    rate = 1e3 / median(job.times["Token, ms", "state"])
    streamed, peak = rate * arguments.model.stat().st_size / 1e9, measure_peak(device)
    print(
        f"With state: {rate:.0f} tokens/s. The file once a token is {streamed:.1f} GB/s, "
        f"{streamed / peak.gbytes_per_second:.0%} of {peak.gbytes_per_second:.1f} measured"
    )
    if job.errors["onnxruntime"] > CHAOTIC:
        print("This model magnifies rounding so much that its errors show nothing")
    bound = max(2 * job.errors["onnxruntime"], TOLERANCE)
    if not all(error <= bound for error in job.errors.values()):
        raise clmlc.Error("clmlc's logits are over twice as far off as ONNX Runtime's")


if __name__ == "__main__":
    sys.exit(exit_status("decoding", main))
