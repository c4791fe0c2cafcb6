"""Writes a CMake project: the C runner for artifacts, with C++ that calls CLML for their regions.
For a profile dump, it is a program that reruns the CLML regions and compares their tensors."""

import argparse
import shlex
from pathlib import Path

from clmlc.errors import Error
from clmlc.tools.export.artifacts import export_artifacts
from clmlc.tools.export.dumps import export_dump

_PROJECT_FILES = (
    "CMakeLists.txt",
    "exported.cmake",
    "*/CMakeLists.txt",
    "*/*.[ch]",
    "*/*.cc",
    "data/*/*.npy",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        type=Path,
        nargs="+",
        metavar="SOURCE",
        help=".clmlc files, or one folder from `clmlc profile --dump`",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--region", help="only this region of a dump, by number or name")


def files_written(arguments: argparse.Namespace) -> list[Path]:
    return [file for pattern in _PROJECT_FILES for file in arguments.output.glob(pattern)]


def run(arguments: argparse.Namespace) -> None:
    sources: list[Path] = arguments.sources
    folder: Path = arguments.output
    if any(source.is_dir() for source in sources):
        if len(sources) > 1:
            raise Error("a dump is exported alone; give one folder, or only .clmlc files")
        count = export_dump(sources[0], folder, arguments.region)
        print(f"wrote {folder}, to rerun {_regions(count)}")
        _print_commands(folder, " -DCLML_SDK=SDK_DIR", "clml-rerun", "")
        return
    if arguments.region:
        raise Error("--region is for a dump; an artifact is exported whole")
    count = export_artifacts(sources, folder)
    print(f"wrote {folder}")
    artifact = shlex.quote(str(sources[0]))
    _print_commands(folder, "", "clmlc-run", f" {artifact} INPUT_DIR OUTPUT_DIR")
    if count:
        print(f"To run {_regions(count)} natively, add -DCLML_SDK=SDK_DIR to the first command.")


def _regions(count: int) -> str:
    return f"{count} CLML region{'' if count == 1 else 's'}"


def _print_commands(folder: Path, options: str, program: str, arguments: str) -> None:
    paths = (folder, folder / "build", folder / "build" / program)
    source, build, built = (shlex.quote(str(path)) for path in paths)
    print(f"  cmake -S {source} -B {build}{options}\n  cmake --build {build}\n  {built}{arguments}")
