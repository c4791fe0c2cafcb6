"""Operators on text. A tensor of strings is an array of `str` objects."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from clmlc.lowering.onnx.host.operators.invocation import Array, Invocation


def _map(function: Callable[[Any], Any], x: Array, dtype: Any) -> Array:
    return np.array([function(item) for item in x.reshape(-1).tolist()], dtype).reshape(x.shape)


def concat(_: Invocation, a: Array, b: Array) -> Array:
    return np.asarray(a + b, object)


def split(node: Invocation, x: Array) -> tuple[Array, Array]:
    delimiter, most = node.get("delimiter") or None, node.get("maxsplit", -1)
    rows: list[list[str]] = [
        text.split(delimiter, most) if text else [] for text in x.reshape(-1).tolist()
    ]
    width = max(map(len, rows), default=0)
    padded = np.array([row + [""] * (width - len(row)) for row in rows], object)
    counts = np.array([len(row) for row in rows], np.int64)
    return padded.reshape(*x.shape, width), counts.reshape(x.shape)


def full_match(node: Invocation, x: Array) -> Array:
    pattern = node["pattern"]
    if re.search(r"\[:\^?[a-z]+:\]", pattern):
        raise ValueError("POSIX character classes are not supported; spell out the range")
    try:
        compiled = re.compile(pattern, re.ASCII)  # As in RE2, \w and \d mean ASCII only.
    except re.error as error:
        raise ValueError(f"the pattern {pattern!r} is not supported: {error}") from None
    return _map(lambda text: compiled.fullmatch(text) is not None, x, np.bool_)


def normalize(node: Invocation, x: Array) -> Array:
    if x.shape[:-1] not in ((), (1,)):
        raise ValueError(f"expected the shape [C] or [1, C], not {list(x.shape)}")
    if re.match("(az|lt|tr)(?![a-z])", locale := node.get("locale", "")):
        raise ValueError(f"the locale {locale!r} has rules of case that are not supported")
    key: Callable[[str], str] = str if node.get("is_case_sensitive", 0) else str.lower
    changes: dict[str, Callable[[str], str]] = {"LOWER": str.lower, "UPPER": str.upper}
    change = changes.get(node.get("case_change_action"), str)
    stopwords = {key(word) for word in node.get("stopwords", [])}
    words = [change(word) for word in x.reshape(-1).tolist() if key(word) not in stopwords]
    return np.array(words or [""], object).reshape(*x.shape[:-1], -1)


def cast(node: Invocation, x: Array, like: Array | None = None) -> Array:
    """Cast and CastLike, to or from strings."""
    dtype = helper.tensor_dtype_to_np_dtype(node["to"]) if like is None else like.dtype
    if dtype == x.dtype:
        return x
    if dtype == helper.tensor_dtype_to_np_dtype(TensorProto.STRING):
        if x.dtype.kind in "biu":
            return _map(lambda number: str(int(number)), x, object)
        return _map(_float_text, x.astype(np.float64), object)
    if dtype.kind in "iu":
        return _map(_integer, x, dtype)
    return _map(float, x, np.float64).astype(dtype)


def _float_text(number: float) -> str:
    if math.isnan(number):
        return "NaN"
    return f"{number:.8g}".replace("inf", "INF")


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        return int(float(text))


def label_encoder(node: Invocation, x: Array) -> Array:
    def listed(role: str) -> tuple[Array, Any]:
        for kind, dtype, default in (
            ("string", object, "_Unused"),
            ("int64", np.int64, -1),
            ("float", np.float32, -0.0),
        ):
            if (items := node.get(f"{role}_{kind}s")) is not None:
                return np.array(items, dtype), node.get(f"default_{kind}", default)
        tensor = node[f"{role}_tensor"]
        return tensor, {"O": "_Unused", "f": -0.0}.get(tensor.dtype.kind, -1)

    def hashable(key: Any) -> Any:
        return None if isinstance(key, float) and math.isnan(key) else key

    (keys, _), (values, default) = listed("keys"), listed("values")
    if node.get("default_tensor") is not None:
        default = node["default_tensor"].item()
    table = dict(zip(map(hashable, keys.tolist()), values.tolist(), strict=True))
    return _map(lambda key: table.get(hashable(key), default), x, values.dtype)


def tf_idf(node: Invocation, x: Array) -> Array:
    pool = node.get("pool_strings") or node["pool_int64s"]
    starts, columns = [*node["ngram_counts"], len(pool)], node["ngram_indexes"]
    grams = [
        tuple(pool[start : start + size])
        for size in range(1, len(starts))
        for start in range(starts[size - 1], starts[size], size)
    ]
    column_of = dict(zip(grams, columns, strict=True))
    rows = np.atleast_2d(x).tolist()
    counts = np.zeros((len(rows), max(columns) + 1), np.float32)
    for row, tokens in zip(counts, rows, strict=True):
        for size in range(node["min_gram_length"], min(node["max_gram_length"], len(tokens)) + 1):
            skips = 0 if size == 1 else min(node["max_skip_count"], len(tokens))
            for step in range(1, skips + 2):
                span = (size - 1) * step + 1
                for start in range(len(tokens) - span + 1):
                    column = column_of.get(tuple(tokens[start : start + span : step]))
                    if column is not None:
                        row[column] += 1
    if node["mode"] == "IDF":
        counts = np.minimum(counts, 1)
    if node["mode"] != "TF" and node.get("weights"):
        counts *= np.array(node["weights"], np.float32)
    return counts.reshape(*x.shape[:-1], counts.shape[1])
