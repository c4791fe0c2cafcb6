"""Measures a model's latency, from NumPy inputs to NumPy outputs."""

import argparse
import json
import math
import time

import numpy as np

from clmlc.runtime.devices.selection import describe
from clmlc.tools import options
from clmlc.tools.console import emit
from clmlc.tools.feeds import feeds_for
from clmlc.tools.sessions import add_session_options, open_session
from clmlc.tools.state import restart

_DEFAULT_SECONDS = 2.0
_FEWEST_RUNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_options(parser)
    parser.add_argument(
        "--runs",
        type=options.positive,
        metavar="N",
        help=f"timed runs (default: as many as take {_DEFAULT_SECONDS:g} s)",
    )
    parser.add_argument("--warmup", type=options.natural, default=3, metavar="N")
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    with open_session(arguments) as session:
        feeds = feeds_for(session.get_inputs(), arguments)
        session.run(None, restart(session, feeds))
        first_result = time.perf_counter() - start
        session.latencies(feeds, arguments.warmup)
        end = time.perf_counter() + (0 if arguments.runs else _DEFAULT_SECONDS)
        seconds = session.latencies(feeds, arguments.runs or _FEWEST_RUNS)
        while (left := end - time.perf_counter()) > 0:
            # In batches, so that a remote device does not idle between runs.
            seconds += session.latencies(feeds, math.ceil(left / 2 / np.mean(seconds)))
        milliseconds = np.multiply(seconds, 1e3)
        device = describe(session.device)
    least, median, slow = map(float, np.percentile(milliseconds, [0, 50, 90]))
    if arguments.format == "json":
        result = {
            "device": device,
            "first_result_s": first_result,
            "runs": len(milliseconds),
            "median_ms": median,
            "min_ms": least,
            "p90_ms": slow,
        }
        text = json.dumps(result, indent=1)
    else:
        text = (
            f"device        {device}\n"
            f"first result  {first_result:.2f} s\n"
            f"latency       {median:.3f} ms, the median of {len(milliseconds)} runs\n"
            f"spread        {least:.3f} ms at best, {slow:.3f} ms at the 90th percentile"
        )
    emit(f"{text}\n", arguments.output)
