"""A folder of output_0.npy and so on, which holds the outputs of one run only."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clmlc._common.files import atomic_write
from clmlc.tools.console import progress
from clmlc.tools.tables import abridged
from clmlc.tools.tensor_files import arrays_of, write_npy

_OUTPUT_NAME = re.compile(r"output_(0|[1-9][0-9]*)(\.([0-9]+|keys|values))*\.npy")


def outputs_in(folder: Path) -> list[Path]:
    """The files that a run may have written, and that the next one replaces or removes."""
    files = sorted(folder.glob("output_*"))
    return [file for file in files if _OUTPUT_NAME.fullmatch(file.name) and not file.is_dir()]


def write_outputs(folder: Path, values: Sequence[Any]) -> None:
    """Changes no file until all the new ones are written."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays = arrays_of({f"output_{position}": value for position, value in enumerate(values)})
    with contextlib.ExitStack() as renames:
        for stem, array in arrays.items():
            with renames.enter_context(atomic_write(folder / f"{stem}.npy", durable=False)) as file:
                write_npy(file, array)
    if stale := [file for file in outputs_in(folder) if file.stem not in arrays]:
        for file in stale:
            file.unlink()
        names = abridged([file.name for file in stale], 5)
        progress(f"removed what an earlier run left in {folder}: {names}")
