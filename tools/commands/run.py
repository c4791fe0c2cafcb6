"""Runs a model once, and prints its outputs or saves them."""

import argparse
import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clmlc._common.files import atomic_write
from clmlc.errors import Error
from clmlc.tools import options
from clmlc.tools.difference import is_float
from clmlc.tools.feeds import feeds_for
from clmlc.tools.output_folder import outputs_in, write_outputs
from clmlc.tools.sessions import add_session_options, open_session
from clmlc.tools.shapes import shape_text
from clmlc.tools.state import restart
from clmlc.tools.tables import printable
from clmlc.tools.tensor_files import arrays_of, write_npy, write_npz, write_pb

_MOST_VALUES_SHOWN = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="an .npz file for all outputs by name, an .npy or .pb file for the only one, "
        "or a folder for output_0.npy and so on",
    )
    parser.add_argument("--format", **options.one_of(("text", "json")), default="text")


def files_written(arguments: argparse.Namespace) -> list[Path]:
    if not arguments.output:
        return []
    path = Path(arguments.output)
    return outputs_in(path) if _is_folder(arguments.output) else [path]


def run(arguments: argparse.Namespace) -> None:
    with open_session(arguments) as session:
        names = [output.name for output in session.get_outputs()]
        feeds = feeds_for(session.get_inputs(), arguments)
        values = session.run(None, restart(session, feeds))
    arrays = arrays_of(dict(zip(names, values, strict=True)))
    if arguments.output:
        _save(arguments.output, arrays, values)
    if arguments.format == "json":
        print(json.dumps({name: _json_data(array) for name, array in arrays.items()}))
        return
    for name, array in arrays.items():
        print(f"{printable(name)}: {array.dtype} {shape_text(array.shape)}")
        if not arguments.output:
            print(np.array2string(array, threshold=_MOST_VALUES_SHOWN, precision=5))


def _is_folder(destination: str) -> bool:
    path = Path(destination)
    return (
        destination.endswith(("/", os.sep)) or path.is_dir() or not (path.suffix or path.exists())
    )


def _save(destination: str, arrays: Mapping[str, NDArray[Any]], values: Sequence[Any]) -> None:
    path = Path(destination)
    suffix = path.suffix.lower()
    if _is_folder(destination):
        write_outputs(path, values)
        return
    if suffix not in (".npz", ".npy", ".pb"):
        raise Error(f"cannot write {path}: use .npz, .npy, .pb, or a folder's name ending in /")
    if suffix != ".npz" and len(arrays) != 1:
        raise Error(f"{path} can hold one output, and there are {len(arrays)}; use .npz")
    with atomic_write(path) as file:
        if suffix == ".npz":
            write_npz(file, arrays)
        elif suffix == ".npy":
            write_npy(file, *arrays.values())
        else:
            write_pb(file, *next(iter(arrays.items())))


def _json_data(array: NDArray[Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity, so they become the strings "nan", "inf" and "-inf"."""
    values = array.reshape(-1)
    flat: list[Any] = values.tolist()
    if is_float(array.dtype):
        flat = [each if math.isfinite(each) else str(each) for each in map(float, values)]
    return {"dtype": array.dtype.name, "shape": array.shape, "values": flat}
