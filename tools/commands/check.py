"""Compares a model's outputs with a reference's, and names the first node that diverges.

Given the folder of a dump, reruns each region alone, or compares it with another dump.
"""

import argparse
from pathlib import Path

from clmlc.errors import Error
from clmlc.tools import options, profiles
from clmlc.tools.checking.checker import check_model
from clmlc.tools.checking.divergence import Feeds
from clmlc.tools.checking.dumps import compare_dumps, rerun_dump
from clmlc.tools.checking.findings import Findings, as_json, as_text
from clmlc.tools.console import emit, progress
from clmlc.tools.reports.summary import View
from clmlc.tools.sessions import add_session_options, open_session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_options(parser, "an .onnx, .clmlc or .mlir file, or the folder of a dump")
    parser.add_argument(
        "--against",
        metavar="REFERENCE",
        help="onnxruntime (the default), fp32, or another device; for a dump, another dump",
    )
    parser.add_argument(
        "--onnx", type=Path, metavar="FILE", help="what a .clmlc or .mlir model was compiled from"
    )
    parser.add_argument("--region", help="check only this region of a dump, by name or number")
    options.add_tolerance(parser)
    parser.add_argument("--all", action="store_true", help="list every intermediate tensor too")
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FILE",
        help="then profile the model, and write that as the suffix says: .html, .json or .csv",
    )
    options.add_report(parser)


def files_written(arguments: argparse.Namespace) -> list[Path | None]:
    return [arguments.output, arguments.profile]


def run(arguments: argparse.Namespace) -> int:
    if arguments.model.is_dir():
        return _report(_check_dump(arguments), arguments)
    if arguments.region is not None:
        raise Error("--region is for a dump; make one with `clmlc profile MODEL --dump DIR`")
    findings, feeds = check_model(arguments)
    status = _report(findings, arguments)
    if arguments.profile:
        _profile(arguments, feeds)
    return status


def _report(findings: Findings, arguments: argparse.Namespace) -> int:
    text = as_json(findings) if arguments.format == "json" else as_text(findings, arguments.all)
    emit(f"{text}\n", arguments.output)
    return 0 if findings.ok else 1


def _profile(arguments: argparse.Namespace, feeds: Feeds) -> None:
    form = profiles.format_for(arguments.profile)
    with open_session(arguments, profile=True) as session:
        profile = profiles.median_profile(session, feeds, profiles.DEFAULT_RUNS)
        peak = profiles.peak_for(session, form)
    emit(profiles.report(profile, form, View(), arguments.model.name, peak), arguments.profile)
    progress(f"wrote the profile to {arguments.profile}")


def _check_dump(arguments: argparse.Namespace) -> Findings:
    if arguments.profile:
        raise Error("--profile needs a model, and not a dump")
    if arguments.inputs or arguments.more_inputs:
        raise Error("a dump holds its own inputs; to compare two dumps, use --against DIR")
    if arguments.against is None:
        return rerun_dump(arguments.model, arguments.device, arguments.region, arguments.tolerance)
    reference = Path(arguments.against)
    return compare_dumps(arguments.model, reference, arguments.region, arguments.tolerance)
