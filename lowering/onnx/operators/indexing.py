"""Gathers and scatters."""

import numpy as np

from clmlc.dialects.primitives.base import require, require_shape
from clmlc.dialects.sizes.relations import must_match
from clmlc.lowering.onnx.node import Node
from clmlc.lowering.onnx.operators.arithmetic import floor_mod
from clmlc.lowering.onnx.operators.indices import checked_indices, scatter_rows, take, take_along
from clmlc.lowering.onnx.operators.movement import as_matrix
from clmlc.lowering.onnx.registry import Operators
from clmlc.lowering.onnx.tensor import Tensor

OPERATORS = Operators()


@OPERATORS.define("Gather")
def gather(node: Node, data: Tensor, indices: Tensor) -> Tensor:
    axis = data.axis(node.integer("axis", 0))
    return take(data, checked_indices(indices, data.shape[axis]), axis)


@OPERATORS.define("GatherElements")
def gather_elements(node: Node, data: Tensor, indices: Tensor) -> Tensor:
    axis = data.axis(node.integer("axis", 0))
    require(data.rank == indices.rank, "the data and the indices must have one rank")
    return take_along(data, checked_indices(indices, data.shape[axis]), axis)


@OPERATORS.define("GatherND")
def gather_nd(node: Node, data: Tensor, indices: Tensor) -> Tensor:
    batch = node.integer("batch_dims", 0)
    require(
        0 <= batch < indices.rank and must_match(data.shape[:batch], indices.shape[:batch]),
        f"the data and the indices must share their first {batch} axes",
    )
    columns = _index_columns(indices, data.shape[batch:])
    rest = data.shape[batch + len(columns) :]
    shape = (*indices.shape[:-1], *rest)
    loaded = (column.reshape(*column.shape, *(1,) * len(rest)) for column in columns)
    return data.gather(shape, *range(batch), *loaded, *range(indices.rank - 1, len(shape)))


def _index_columns(indices: Tensor, sizes: tuple[int, ...]) -> list[Tensor]:
    """The components of the index tuples that lie along the last axis."""
    require(indices.rank > 0 and indices.shape[-1] <= len(sizes), "the index tuples are too long")
    return [checked_indices(indices.at(-1, axis), sizes[axis]) for axis in range(indices.shape[-1])]


@OPERATORS.define("ScatterND", widen=True)
def scatter_nd(node: Node, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    columns = _index_columns(indices, data.shape)
    require_shape("the updates", updates.spec, (*indices.shape[:-1], *data.shape[len(columns) :]))
    rows = node.builder.full(indices.shape[:-1], 0, np.int32)
    for column, size in zip(columns, data.shape, strict=False):
        rows = rows * size + column
    table, changes = as_matrix(data, len(columns)), as_matrix(updates, rows.rank)
    return _scatter(node, table, rows.reshape(rows.size), changes).reshape(*data.shape)


@OPERATORS.define("ScatterElements", "Scatter", widen=True)
def scatter_elements(node: Node, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = data.axis(node.integer("axis", 0))
    require(data.rank == indices.rank, "the data and the indices must have one rank")
    require_shape("the updates", updates.spec, indices.shape)
    places = node.builder.constant(0, np.int32)
    for each, size in enumerate(data.shape):
        require(each == axis or indices.shape[each] <= size, f"the indices overrun axis {each}")
        own = node.builder.positions(indices.shape, each)
        places = places * size + (checked_indices(indices, size) if each == axis else own)
    table, changes = as_matrix(data, data.rank), as_matrix(updates, data.rank)
    return _scatter(node, table, places.reshape(places.size), changes).reshape(*data.shape)


def _scatter(node: Node, data: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    kind = node.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    if kind == "none":
        return scatter_rows(data, rows, updates, "replace")
    if kind == "mean":
        return _scatter_mean(data, rows, updates)
    if data.dtype == np.bool_:
        logic = "max" if kind in ("add", "max") else "min"
        return scatter_rows(data.cast(np.uint8), rows, updates.cast(np.uint8), logic).cast(bool)
    return scatter_rows(data, rows, updates, kind)


def _scatter_mean(data: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    """Divides before it sums, so that no sum can overflow. Integers round down."""
    wide = data.dtype if data.is_float or data.dtype == np.uint64 else np.dtype(np.int64)
    ones = (data.builder.full((count, 1), 1, np.int32) for count in (data.shape[0], rows.size))
    counts = scatter_rows(next(ones), rows, next(ones), "add").cast(wide)
    parts = (data.cast(wide), counts), (updates.cast(wide), take(counts, rows, 0))
    shares = [x / count for x, count in parts]
    mean = scatter_rows(shares[0], rows, shares[1], "add")
    if data.is_float:
        return mean
    rests = [x.apply("rem", count) for x, count in parts]
    rest = scatter_rows(rests[0], rows, rests[1], "add")
    return (mean + (rest - floor_mod(rest, counts)) / counts).cast(data.dtype)


@OPERATORS.define("TensorScatter")
def tensor_scatter(
    node: Node, cache: Tensor, update: Tensor, starts: Tensor | None = None
) -> Tensor:
    axis = cache.axis(node.integer("axis", -2))
    capacity, length = cache.shape[axis], update.shape[axis]
    require(axis > 0 and length <= capacity, "the update does not fit along a sequence axis")
    if length == 0:
        return cache
    offset = node.builder.positions(cache.shape, axis, np.int64)
    if starts is not None:
        offset -= starts.along(0, cache.rank)
    if node.choice("mode", "linear", "circular") == "circular":
        offset = floor_mod(offset, capacity)
    elif starts is not None:
        node.builder.check((starts < 0) | (starts > capacity - length), "it writes past the cache")
    index = offset.clip(0, length - 1).cast(np.int32)
    written = take_along(update, index.broadcast(cache.shape), axis)
    return ((offset >= 0) & (offset < length)).select(written, cache)


@OPERATORS.define("ReverseSequence")
def reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = x.axis(node.integer("time_axis", 0)), x.axis(node.integer("batch_axis", 1))
    require_shape("the lengths", lengths.spec, (x.shape[batch],))
    node.builder.check((lengths < 0) | (lengths > x.shape[time]), "a length is out of range")
    return reverse_prefixes(x, lengths.cast(np.int32).along(batch, x.rank), time)


def reverse_prefixes(x: Tensor, lengths: Tensor, axis: int) -> Tensor:
    """Reverses the first `lengths` elements along `axis`. The int32 lengths broadcast to `x`."""
    step = x.builder.positions(x.shape, axis)
    index = (step < lengths).select(lengths - 1 - step, step)
    return x.gather(x.shape, *(index if each == axis else each for each in range(x.rank)))
