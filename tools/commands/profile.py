"""Times each kernel, call and transfer of one run, or reports on a profile saved earlier."""

import argparse
from pathlib import Path
from typing import Any

from clmlc.errors import Error
from clmlc.runtime.profiling.profile import Profile
from clmlc.session import InferenceSession
from clmlc.tools import options
from clmlc.tools.console import emit, progress
from clmlc.tools.dump.format import dump_files
from clmlc.tools.dump.writer import write_dump
from clmlc.tools.feeds import feeds_for
from clmlc.tools.peak import Peak, measure_peak
from clmlc.tools.reports.page import as_html
from clmlc.tools.reports.summary import GROUPS, ORDERS, View
from clmlc.tools.reports.text import as_csv, as_json, as_table, as_trace
from clmlc.tools.sessions import add_session_options, open_session
from clmlc.tools.state import refuse_state, restart

_FORMATS = ("table", "csv", "json", "trace", "html")
_WARMUP_RUNS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_options(parser, "an .onnx, .clmlc or .mlir file, or a saved .json profile")
    parser.add_argument(
        "--format", **options.one_of(_FORMATS), help="default: the suffix of -o, or else table"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE")
    parser.add_argument(
        "--sort",
        nargs="?",
        **options.one_of(ORDERS),
        const="time",
        default="start",
        help="the column to sort by: time if none is named, start without this option",
    )
    parser.add_argument(
        "--aggregate",
        nargs="?",
        **options.one_of(GROUPS),
        const="name",
        help="merge the rows that share this column: name if none is named",
    )
    parser.add_argument("--sum", action="store_true", help="end with the columns' totals")
    parser.add_argument(
        "--runs",
        type=options.positive,
        default=5,
        metavar="N",
        help="report the run with the median wall time of these",
    )
    parser.add_argument(
        "--peak",
        nargs=2,
        type=options.positive,
        metavar=("GFLOPS", "GBPS"),
        help="the roofs of the html report (default: measured, if the model runs here)",
    )
    parser.add_argument(
        "--dump",
        type=Path,
        metavar="DIR",
        help="also write each region's graph and tensors to this folder",
    )


def files_written(arguments: argparse.Namespace) -> list[Path | None]:
    return [arguments.output, *(dump_files(arguments.dump) if arguments.dump else ())]


def run(arguments: argparse.Namespace) -> None:
    suffix = arguments.output.suffix[1:].lower() if arguments.output else ""
    form = arguments.format or (suffix if suffix in _FORMATS else "table")
    peak = Peak(*arguments.peak) if arguments.peak else None
    if arguments.model.suffix.lower() == ".json":
        profile = _read_profile(arguments)
    else:
        with open_session(arguments, profile=True) as session:
            if arguments.dump:
                refuse_state(session, "dump")
            feeds = feeds_for(session.get_inputs(), arguments)
            profile = _median_profile(session, feeds, arguments.runs)
            if arguments.dump:
                count = write_dump(session, feeds, arguments.dump)
                progress(f"dumped {count} region{'s' * (count != 1)} to {arguments.dump}")
            if form == "html":
                peak = peak or measure_peak(session.device)
    if form == "html":
        report = as_html(profile, arguments.model.name, peak)
    elif form == "trace":
        report = as_trace(profile)
    else:
        view = View(arguments.sort, arguments.aggregate, arguments.sum)
        report = {"table": as_table, "csv": as_csv, "json": as_json}[form](profile, view)
    emit(report, arguments.output)


def _read_profile(arguments: argparse.Namespace) -> Profile:
    if arguments.dump:
        raise Error("--dump needs a model to run, and a saved profile holds no tensors")
    try:
        return Profile.from_json(arguments.model.read_bytes())
    except Error as error:
        raise Error(f"{arguments.model}: {error}") from error


def _median_profile(session: InferenceSession, feeds: dict[str, Any], runs: int) -> Profile:
    profiles: list[Profile] = []
    for _ in range(_WARMUP_RUNS + runs):
        session.run(None, restart(session, feeds))
        profiles.append(session.last_profile)
    return sorted(profiles[_WARMUP_RUNS:], key=lambda profile: profile.wall_ns)[runs // 2]
