"""Runs ONNX's node tests through `clmlc.backend`: python -m clmlc.tools.conformance.

Each test passes on the device alone, passes with the host's help, or is refused with a
`clmlc.Error`. The exit status is 1 if any gives a wrong result or crashes.
"""

import argparse
import json
import re
import sys
import traceback
import warnings
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import pyopencl as cl
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

from clmlc import backend
from clmlc.errors import Error, HostFallbackWarning
from clmlc.lowering.onnx.host.operators.table import draws_random_numbers
from clmlc.runtime.devices.selection import select_device
from clmlc.tools import options
from clmlc.tools.console import exit_status, progress
from clmlc.tools.difference import difference, is_float
from clmlc.tools.workers import Lost, run_isolated

Status = Literal["device", "host", "rounding", "random", "refused", "wrong", "crash"]

_MEANINGS: dict[Status, str] = {
    "device": "pass with host_fallback=False",
    "host": "pass with the host's help",
    "rounding": "miss the test's elementwise tolerance, but meet that of `clmlc check`",
    "random": "run, but draw other random numbers than the test expects",
    "refused": "are refused with a clmlc.Error",
    "wrong": "give a wrong result",
    "crash": "crash",
}
_TIMEOUT_SECONDS = 300
_BFLOAT16_TOLERANCE = 2**-6
"""Two units in the last place, as in ONNX's own runner."""


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    detail: str = ""


def node_tests() -> list[TestCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tests are built with overflows on purpose.
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def run_test(case: TestCase, **keywords: Any) -> Outcome:
    """Tries without the host first, and with it only if that is refused."""
    assert case.model is not None
    try:
        try:
            _check(case, host_fallback=False, **keywords)
            return Outcome(case.name, "device")
        except Error as error:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", HostFallbackWarning)
                _check(case, host_fallback=True, **keywords)
            return Outcome(case.name, "host", str(error))
    except Error as error:
        return Outcome(case.name, "refused", str(error))
    except _Mismatch as error:
        if draws_random_numbers(case.model.graph.node):
            return Outcome(case.name, "random", str(error))
        return Outcome(case.name, "rounding" if error.is_small else "wrong", str(error))
    except Exception:
        return Outcome(case.name, "crash", traceback.format_exc(limit=-3))


def _run_in_worker(case: TestCase, device: str | int | None, **keywords: Any) -> Outcome:
    return run_test(case, device=_context(device), **keywords)


@cache
def _context(device: str | int | None) -> cl.Context:
    """A GPU's driver takes longer to make one than to run a test."""
    return cl.Context([select_device(device)])


class _Mismatch(Exception):
    is_small = False
    """Whether the error is negligible beside the largest magnitude of each output."""


def _check(case: TestCase, **keywords: Any) -> None:
    assert case.model is not None and case.data_sets is not None
    prepared = backend.prepare(case.model, **keywords)
    with prepared.session:
        for inputs, outputs in case.data_sets:
            actual, expected = list(prepared.run(_plain(inputs))), _plain(outputs)
            try:
                _compare(actual, expected, case)
            except _Mismatch as mismatch:
                mismatch.is_small = difference(actual, expected).ok
                raise


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in cast(list[Any], value)]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def _compare(actual: Any, expected: Any, case: TestCase) -> None:
    if expected is None or actual is None:
        if actual is not expected:
            raise _Mismatch(f"got {actual!r}, expected {expected!r}")
    elif isinstance(expected, list):
        items = cast(list[Any], expected)
        if not isinstance(actual, list) or len(cast(list[Any], actual)) != len(items):
            raise _Mismatch(f"expected a sequence of {len(items)}")
        for found, wanted in zip(cast(list[Any], actual), items, strict=True):
            _compare(found, wanted, case)
    else:
        _compare_arrays(actual, np.asarray(expected), case)


def _compare_arrays(actual: Any, expected: Any, case: TestCase) -> None:
    dtype = np.dtype(object) if expected.dtype.kind == "U" else expected.dtype
    if (actual.dtype, actual.shape) != (dtype, expected.shape):
        raise _Mismatch(f"got {actual.dtype}{actual.shape}, expected {dtype}{expected.shape}")
    if is_float(dtype):
        rtol = max(case.rtol, _BFLOAT16_TOLERANCE) if dtype.name == "bfloat16" else case.rtol
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        close = np.isclose(actual, expected, rtol, case.atol, equal_nan=True)
    else:
        close = np.asarray(actual == expected)
    if not close.all():
        raise _Mismatch(
            f"{np.count_nonzero(~close)} of {close.size} values differ: "
            f"got {actual[~close][:4]}, expected {expected[~close][:4]}"
        )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m clmlc.tools.conformance", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the tests that this matches")
    options.add_device(parser)
    options.add_target(parser)
    parser.add_argument("--jobs", type=options.positive, default=1, help="worker processes")
    parser.add_argument(
        "--results",
        type=Path,
        metavar="FILE",
        help="append each outcome to this JSON Lines file, and skip the tests that it has",
    )
    parser.add_argument(
        "--retry", action="store_true", help="run again what did not pass in --results"
    )
    parser.add_argument("--refusals", action="store_true", help="list the refused tests too")
    return parser


def _earlier_outcomes(path: Path | None) -> dict[str, Outcome]:
    if path is None or not path.exists():
        return {}
    try:
        outcomes = [Outcome(**json.loads(line)) for line in path.read_bytes().splitlines()]
    except (ValueError, TypeError):
        raise Error(f"{path} does not hold conformance results; delete it") from None
    return {outcome.name: outcome for outcome in outcomes}


def _run(arguments: argparse.Namespace) -> int:
    try:
        cases = [case for case in node_tests() if re.search(arguments.pattern, case.name)]
    except re.error as error:
        raise Error(f"{arguments.pattern!r} is not a regular expression: {error}") from None
    if not cases:
        raise Error(f"no test matches {arguments.pattern!r}")
    outcomes = _earlier_outcomes(arguments.results)
    if arguments.retry:
        passed = ("device", "host")
        outcomes = {name: each for name, each in outcomes.items() if each.status in passed}
    pending = [case for case in cases if case.name not in outcomes]
    keywords = {name: getattr(arguments, name) for name in ("device", "target", "precision")}
    select_device(arguments.device)  # Refuses a wrong name once.
    work = partial(_run_in_worker, **keywords)
    results = run_isolated(work, pending, arguments.jobs, _TIMEOUT_SECONDS)
    for done, (case, result) in enumerate(results, 1):
        outcome = Outcome(case.name, "crash", result.reason) if isinstance(result, Lost) else result
        outcomes[case.name] = outcome
        if arguments.results:
            with arguments.results.open("a") as file:
                print(json.dumps(asdict(outcome)), file=file)
        if done % 100 == 0:
            progress(f"{done} of {len(pending)}")
    return _report([outcomes[case.name] for case in cases], arguments.refusals)


def _report(outcomes: list[Outcome], with_refusals: bool) -> int:
    listed = {"rounding", "wrong", "crash", *(["refused"] if with_refusals else [])}
    for outcome in outcomes:
        if outcome.status in listed:
            print(f"{outcome.status} {outcome.name}: {outcome.detail.rstrip()}")
    counts = Counter(outcome.status for outcome in outcomes)
    passed = counts["device"] + counts["host"]
    print(f"{passed} of {len(outcomes)} tests pass")
    for status, meaning in _MEANINGS.items():
        print(f"{counts[status]:6} {meaning}")
    return int(bool(counts["wrong"] or counts["crash"] or not passed))


if __name__ == "__main__":
    sys.exit(exit_status("conformance", lambda: _run(_parser().parse_args())))
