"""What the writer and the reader of dumps agree on."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from clmlc.runtime.dtypes import dtype_named
from clmlc.tools.tensor_files import with_dtype

VERSION = 1
MANIFEST = "manifest.json"
MANIFEST_FORMAT, REGION_FORMAT = "clmlc-dump", "clmlc-region"
REGION_STEM = re.compile(r"[0-9]{3,}")
"""Files are numbered, because a region's name can come from the user."""
_REGION_SUFFIXES = (".json", ".npz", ".clmlc")


def dump_files(folder: Path) -> list[Path]:
    """The manifest, and the regions' files that `folder` has."""
    files = (file for suffix in _REGION_SUFFIXES for file in folder.glob(f"*{suffix}"))
    return [folder / MANIFEST, *sorted(file for file in files if REGION_STEM.fullmatch(file.stem))]


def store(key: str, value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    """Adds a tensor, sequence or map to `arrays`. Returns its form: a dtype, or a tree of them."""
    if isinstance(value, list):
        items = enumerate(cast(list[Any], value))
        return [store(f"{key}.{position}", item, arrays) for position, item in items]
    if isinstance(value, dict):
        entries = cast(dict[Any, Any], value)
        parts = {"keys": list(entries), "values": list(entries.values())}
        return {name: store(f"{key}.{name}", np.array(parts[name]), arrays) for name in parts}
    if value is None:
        return None
    arrays[key] = np.asarray(value)
    return "object" if arrays[key].dtype.kind == "U" else arrays[key].dtype.name


def restore(key: str, form: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """The value that `store` was given."""
    if isinstance(form, list):
        items = enumerate(cast(list[Any], form))
        return [restore(f"{key}.{position}", item, arrays) for position, item in items]
    if isinstance(form, dict):
        keys, values = (restore(f"{key}.{name}", form[name], arrays) for name in ("keys", "values"))
        return dict(zip(keys.tolist(), values.tolist(), strict=True))
    return None if form is None else with_dtype(arrays[key], dtype_named(form))
