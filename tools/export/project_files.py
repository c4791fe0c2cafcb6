"""Writes the project's fixed sources, and the files that are generated for it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from clmlc._common.files import atomic_write
from clmlc.errors import Error
from clmlc.tools.export import c_text
from clmlc.tools.export.clml_source import Graph, regions_source
from clmlc.tools.export.device_rules import device_rules_header
from clmlc.tools.export.host_drivers import working_drivers

_SOURCES = Path(__file__).parents[2] / "runtime" / "c"
_MARKER = "exported.cmake"
_HEADER = "src/exported.h"


def write_project(
    folder: Path, graphs: Sequence[Graph], rerun_files: Mapping[str, bytes] | None = None
) -> None:
    """The runner, the CLML library if there are `graphs`, and the program that reruns a dump."""
    files = _sources("CMakeLists.txt") | runner_sources()
    if graphs:
        files |= _sources("clml/*") | {"clml/regions.cc": regions_source(graphs).encode()}
    if rerun_files:
        files |= _sources("rerun/*") | dict(rerun_files)
    _refuse_to_overwrite(folder, list(files))
    switches = {"CLMLC_HAS_REGIONS": graphs, "CLMLC_HAS_DUMP": rerun_files}
    settings = [f"set({name} {'ON' if value else 'OFF'})\n" for name, value in switches.items()]
    generated = {
        _MARKER: "".join([f"# {c_text.NOTICE}\n", *settings]).encode(),
        _HEADER: _header(working_drivers(), folder if rerun_files else None),
    }
    del files[_HEADER]
    for name, contents in (generated | files).items():
        _write(folder / name, contents)


def runner_sources() -> dict[str, bytes]:
    """All that `clmlc-run` is built from, but for Khronos's headers. It suits any machine."""
    generated = {"src/device_rules.h": device_rules_header().encode(), _HEADER: _header([], None)}
    return _sources("include/*", "src/*", "cli/*") | generated


def _sources(*patterns: str) -> dict[str, bytes]:
    paths = sorted(path for pattern in patterns for path in _SOURCES.glob(pattern))
    return {path.relative_to(_SOURCES).as_posix(): path.read_bytes() for path in paths}


def _refuse_to_overwrite(folder: Path, names: Sequence[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise Error(f"{folder} is a file; give a folder to -o")
    if (folder / _MARKER).exists():
        return
    if taken := next((name for name in names if (folder / name).exists()), None):
        raise Error(f"{folder / taken} exists, and an export did not write it; use another folder")


def _header(libraries: Sequence[str], with_dump: Path | None) -> bytes:
    drivers = c_text.string(os.pathsep.join(libraries))
    lines = [
        f"/* {c_text.NOTICE} */",
        "",
        "/* The drivers that worked where this was exported. They are tried after the system's. */",
        f"#define CLMLC_HOST_DRIVERS {drivers}",
    ]
    if with_dump:
        lines.append(f"#define CLMLC_DUMP_DATA {c_text.string(str(with_dump.resolve() / 'data'))}")
    return "".join(f"{line}\n" for line in lines).encode()


def _write(path: Path, contents: bytes) -> None:
    """A file that has not changed keeps its date, so that it is not compiled again."""
    if path.is_file() and path.read_bytes() == contents:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, durable=False) as file:
        file.write(contents)
